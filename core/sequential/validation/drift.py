"""Measurements of how a local cohort's inputs differ from a model's training inputs."""

import math

import numpy as np

from core.sequential.model.two_stage import TwoStageModel
from core.sequential.training.cohort import find_available_fields
from core.sequential.validation.local_validation import LocalCohort
from core.system.arrays import FloatArray


def compute_missing_proportions(model: TwoStageModel, cohort: LocalCohort) -> dict[str, float]:
    missing = model.encode_table(cohort.table).find_missing(model.stage2_fields)
    return dict(zip(model.stage2_fields, missing.mean(axis=0).tolist(), strict=True))


def find_dropped_fields(model: TwoStageModel, cohort: LocalCohort) -> dict[str, float]:
    """Return the known proportion of each field that the cohort records, but too rarely to recalibrate with."""
    available_fields = find_available_fields(model.encode_table(cohort.table))
    return {
        # Rounding down keeps 49.6% from reading as half.
        name: math.floor(round(100 * (1 - missing), 6)) / 100
        for name, missing in compute_missing_proportions(model, cohort).items()
        if missing < 1 and name not in available_fields
    }


def standardize_features(model: TwoStageModel, cohort: LocalCohort) -> dict[str, FloatArray]:
    """Return the local values of each stage 1 feature that has any, in training scales from the training center."""
    if (preprocessor := model.stage1.feature_preprocessor) is None:
        return {}
    values = cohort.table.get_feature_matrix(model.feature_names)[:, preprocessor.feature_indices]
    standardized = (values - preprocessor.feature_scaler.center) / preprocessor.feature_scaler.scale
    return {
        model.feature_names[index]: column
        for index, column in zip(preprocessor.feature_indices, standardized.T, strict=True)
        if not np.isnan(column).all()
    }
