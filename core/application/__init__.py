"""Use cases: the only entry to `core` for views and commands. Each takes a `Context` as its first argument."""
