"""Converts ensemble outputs to a calibrated probability and conformal p-values, using out-of-fold predictions."""

from typing import Annotated

import numpy as np
from pydantic import Field, FiniteFloat

from core.conformal import cross_conformal_p_values, inverse_probability
from core.metrics.probability_calibration import apply_platt_scaling, fit_platt_scaling
from core.mil.serialization import StoredRecord

# The distance limit is this quantile of the held-out slides' distances, times a margin for borderline slides.
_DISTANCE_QUANTILE = 0.99
_DISTANCE_MARGIN = 1.25
_MIN_TILE_COUNT = 20


class Calibration(StoredRecord):
    # [fold][class]: each held-out patient's score for their true class, sorted to discard the patient order.
    scores: Annotated[list[tuple[list[FiniteFloat], list[FiniteFloat]]], Field(alias="scores")]
    slope: Annotated[FiniteFloat, Field(alias="slope")]
    intercept: Annotated[FiniteFloat, Field(alias="intercept")]
    max_distances: Annotated[tuple[FiniteFloat, FiniteFloat], Field(alias="distance_limits")]
    min_tile_count: Annotated[int, Field(alias="fewest_tiles")]

    def compute_probability(self, fold_probabilities: np.ndarray) -> float:
        """`fold_probabilities` [folds] are the ensembles' uncalibrated probabilities of the target class."""
        return float(apply_platt_scaling(fold_probabilities, self.slope, self.intercept).mean())

    def compute_p_values(self, fold_probabilities: np.ndarray) -> np.ndarray:
        """Return the class-conditional cross-conformal p-values [2], indexed by label."""
        test_scores = compute_class_scores(fold_probabilities)
        p_values = [
            cross_conformal_p_values([np.array(fold[label]) for fold in self.scores], list(test_scores[:, [label]]))
            for label in (0, 1)
        ]
        return np.concatenate(p_values)

    def count_patients(self, label: int) -> int:
        return sum(len(fold[label]) for fold in self.scores)


def fit_calibration(
    labels: np.ndarray,
    probabilities: np.ndarray,
    fold_numbers: np.ndarray,
    distances: np.ndarray,
    tile_counts: np.ndarray,
) -> Calibration:
    """Every argument has one row per patient. `probabilities` and `distances` [patients, 2] are out of fold."""
    scores = compute_class_scores(probabilities)
    slope, intercept = fit_platt_scaling(labels, probabilities)

    def select_scores(fold_number: int, label: int) -> list[float]:
        return sorted(scores[(fold_numbers == fold_number) & (labels == label), label].tolist())

    return Calibration(
        scores=[(select_scores(number, 0), select_scores(number, 1)) for number in np.unique(fold_numbers)],
        slope=slope,
        intercept=intercept,
        max_distances=tuple(_DISTANCE_MARGIN * np.quantile(distances, _DISTANCE_QUANTILE, axis=0)),
        min_tile_count=min(_MIN_TILE_COUNT, int(tile_counts.min()) // 2),
    )


def compute_class_scores(probabilities: np.ndarray) -> np.ndarray:
    """Return nonconformity scores [N, 2] from probabilities [N] of the target class."""
    return inverse_probability(np.column_stack([1 - probabilities, probabilities]))
