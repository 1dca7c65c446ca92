"""The Slide models view."""
