"""Fitting and calibrating the two stages on a cohort."""
