"""Commands: each parses its options, calls `core.application` and prints the result."""
