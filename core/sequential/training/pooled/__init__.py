"""Fitting and calibrating the pooled model."""
