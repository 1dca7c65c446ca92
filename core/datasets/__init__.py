"""Readers of the public cohorts, their provenance, the pooled table, and the example patients."""
