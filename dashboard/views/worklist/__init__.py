"""The Worklist view."""
