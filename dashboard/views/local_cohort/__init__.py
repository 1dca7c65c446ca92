"""The local cohort view."""
