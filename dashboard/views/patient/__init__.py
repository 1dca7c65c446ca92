"""The Patient view."""
