"""The what-if view."""
