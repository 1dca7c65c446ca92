"""Non-conformity scores. Each maps probabilities of shape (..., patients, classes) to scores of the same shape."""

from collections.abc import Callable

import numpy as np

from core.system.arrays import FloatArray, IntArray


def inverse_probability(probabilities: FloatArray) -> FloatArray:
    return 1.0 - probabilities


def margin(probabilities: FloatArray) -> FloatArray:
    """Return 0.5 - (probability - highest other probability) / 2, which is in [0, 1] and is 0.5 for a tie."""
    top_two = np.sort(probabilities, axis=-1)[..., -2:]
    second_highest, highest = top_two[..., :1], top_two[..., 1:]
    highest_other = np.where(probabilities == highest, second_highest, highest)
    return 0.5 - (probabilities - highest_other) / 2


SCORE_FUNCTIONS: dict[str, Callable[[FloatArray], FloatArray]] = {
    "margin": margin,
    "inverse-probability": inverse_probability,
}


def true_class_scores(scores: FloatArray, labels: IntArray) -> FloatArray:
    """Return each patient's score for the class index in `labels`, with shape (..., patients)."""
    return scores[..., np.arange(len(labels)), labels]
