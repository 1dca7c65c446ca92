"""Learn-then-Test: a bound on the error rate among retained patients, which coverage does not give."""

import math

import numpy as np

from core.system.arrays import BoolArray, FloatArray

# Fixed before any data is seen. FAILURE_PROBABILITY is split equally between them (Bonferroni).
THRESHOLDS = np.array([0.5, 0.6, 0.7, 0.8])
FAILURE_PROBABILITY = 0.1


def certified_error(
    calibration_top_probabilities: FloatArray, calibration_is_correct: BoolArray, top_probabilities: FloatArray
) -> FloatArray:
    """Return the lowest error target at which each new patient may be retained, or 1 if there is none.

    All arguments have one element a patient; a top probability is the learner's highest class probability.
    Retain the patients whose result is at most α. Then, except with probability FAILURE_PROBABILITY over
    calibration sets, the error rate among retained patients is at most α.
    """
    from scipy.special import betaincinv

    is_selected = calibration_top_probabilities >= THRESHOLDS[:, None]
    correct_counts = (is_selected & calibration_is_correct).sum(axis=1)
    error_counts = (is_selected & ~calibration_is_correct).sum(axis=1)
    level = 1 - FAILURE_PROBABILITY / len(THRESHOLDS)
    clopper_pearson_bounds = betaincinv(error_counts + 1, np.maximum(correct_counts, 1), level)
    error_bounds = np.where(correct_counts > 0, clopper_pearson_bounds, 1.0)
    return np.where(top_probabilities[:, None] >= THRESHOLDS, error_bounds, 1.0).min(axis=1)


def compute_min_certification_size(error_target: float) -> int:
    """Return the number of retained calibration patients, all predicted correctly, that certifies `error_target`."""
    return math.ceil(math.log(FAILURE_PROBABILITY / len(THRESHOLDS)) / math.log(1 - error_target))
