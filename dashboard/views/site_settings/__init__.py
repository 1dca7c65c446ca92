"""The Site settings view."""
