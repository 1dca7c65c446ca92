"""Target-leakage checks that decide which of a cohort's columns may be predictors."""

from core.sequential.training.leakage.review import (
    ColumnReview,
    PredictorSelection,
    find_outcome_warnings,
    review_columns,
)
