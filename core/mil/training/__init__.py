"""Nested cross-validation, model selection and the summaries of a run."""
