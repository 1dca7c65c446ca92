"""Conformal p-values. They are not smoothed, so a patient gets the same values alone or in a batch.

`calibration` holds true-class non-conformity scores, with shape (calibration patients,).
`scores` and the results have shape (patients, classes).
"""

import math
from collections.abc import Sequence

import numpy as np

from core.system.arrays import FloatArray, IntArray


def p_values(calibration: FloatArray, scores: FloatArray) -> FloatArray:
    """Return (1 + count of calibration scores >= score) / (n + 1) for each of `scores`.

    For exchangeable patients, the set at ε contains the true class with probability at least 1 - ε.
    """
    return (1 + _count_at_least(calibration, scores)) / (len(calibration) + 1)


def class_conditional_p_values(calibration: FloatArray, labels: IntArray, scores: FloatArray) -> FloatArray:
    """Compare each class with the calibration patients of that class, so coverage holds within every class.

    `labels` are the calibration patients' class indices. A class with no calibration patient gets p = 1.
    """
    class_indices = range(scores.shape[1])
    return np.column_stack([p_values(calibration[labels == index], scores[:, index]) for index in class_indices])


def cross_conformal_p_values(calibrations: Sequence[FloatArray], scores: Sequence[FloatArray]) -> FloatArray:
    """Pool the counts of several folds. Element i of each argument comes from the model fitted without fold i.

    Coverage is usually near 1 - ε; the proved bound is 1 - 2ε - sqrt(2/n).
    """
    counts = [_count_at_least(*fold) for fold in zip(calibrations, scores, strict=True)]
    return (1 + np.sum(counts, axis=0)) / (sum(map(len, calibrations)) + 1)


def ordinal_p_values(p: FloatArray) -> FloatArray:
    """Return the smallest unimodal p-values >= `p`, so that every set is a contiguous range of ordered classes.

    Sets only grow, so coverage holds.
    """
    prefix_max = np.maximum.accumulate(p, axis=1)
    suffix_max = np.maximum.accumulate(p[:, ::-1], axis=1)[:, ::-1]
    return np.minimum(prefix_max, suffix_max)


def compute_min_calibration_size(epsilon: float) -> int:
    """Return the smallest calibration size at which a p-value can be at most `epsilon`."""
    return math.ceil(round(1 / epsilon, 9)) - 1


def describe_calibration_shortfall(calibration_size: int, epsilon: float, class_name: str = "") -> str | None:
    """Return a notice if `calibration_size` is too small to exclude `class_name`, or any class, at `epsilon`."""
    min_size = compute_min_calibration_size(epsilon)
    if calibration_size >= min_size:
        return None
    effect = f"Every set holds {class_name}" if class_name else "Every set holds all outcomes"
    population = "calibration patients with that outcome" if class_name else "calibration patients"
    return f"{effect}: ε = {epsilon:g} needs {min_size} {population}, and there are {calibration_size}."


def _count_at_least(calibration: FloatArray, scores: FloatArray) -> IntArray:
    return len(calibration) - np.searchsorted(np.sort(calibration), scores, side="left")
