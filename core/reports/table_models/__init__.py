"""Cards, evaluation reports and validation reports of table models."""
