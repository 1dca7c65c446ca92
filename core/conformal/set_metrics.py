"""Metrics of prediction sets. `sets` is a mask of shape (patients, classes), and `labels` are class indices."""

import numpy as np

from core.conformal.sets import prediction_sets
from core.metrics.classification import compute_proportion
from core.system.arrays import BoolArray, FloatArray, IntArray


def is_covered(sets: BoolArray, labels: IntArray) -> BoolArray:
    """Return True for each patient whose set contains the true class."""
    return sets[np.arange(len(labels)), labels]


def compute_set_metrics(sets: BoolArray, labels: IntArray, weights: FloatArray | None = None) -> dict[str, FloatArray]:
    """Return the validity and efficiency metrics of García-Galindo et al., Table 3."""
    sizes, covered = sets.sum(axis=1), is_covered(sets, labels)
    return {
        "coverage": compute_proportion(covered, weights=weights),
        "empty_rate": compute_proportion(sizes == 0, weights=weights),
        "multiple_rate": compute_proportion(sizes > 1, weights=weights),
        "single_rate": compute_proportion(sizes == 1, weights=weights),
        "single_coverage": compute_proportion(covered, sizes == 1, weights),
        "true_single_rate": compute_proportion(covered & (sizes == 1), weights=weights),
    }


def evaluate_p_values(p_values: FloatArray, labels: IntArray, epsilon: float) -> dict[str, float]:
    """Return the unweighted metrics of the prediction sets at `epsilon`."""
    metrics = compute_set_metrics(prediction_sets(p_values, epsilon), labels)
    return {name: float(value) for name, value in metrics.items()}
