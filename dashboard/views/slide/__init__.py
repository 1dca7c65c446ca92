"""The Slide view."""
