"""Classification metrics. Labels and predictions are class indices, one a row.

A metric takes optional row `weights` of shape (..., rows) and returns one value per leading index, so a bootstrap
computes all its resamples in one call, which scikit-learn's metrics cannot. A metric over no rows is NaN.
"""

import numpy as np

from core.system.arrays import BoolArray, FloatArray, IntArray


def compute_proportion(
    is_success: BoolArray, mask: BoolArray | None = None, weights: FloatArray | None = None
) -> FloatArray:
    """Return the proportion of rows with `is_success`, among all rows or those in `mask`."""
    weights = _resolve_weights(weights, len(is_success))
    mask = np.ones(len(is_success), dtype=bool) if mask is None else mask
    return _divide(weights @ (is_success & mask), weights @ mask)


def compute_macro_f1(
    labels: IntArray, predictions: IntArray, class_count: int, weights: FloatArray | None = None
) -> FloatArray:
    """Return the mean F1 score over classes. A class that neither occurs nor is predicted scores 0."""
    weights = _resolve_weights(weights, len(labels))
    one_hot_labels, one_hot_predictions = np.eye(class_count)[labels], np.eye(class_count)[predictions]
    f1 = _divide(2 * weights @ (one_hot_labels * one_hot_predictions), weights @ (one_hot_labels + one_hot_predictions))
    return np.nan_to_num(f1).mean(axis=-1)


def compute_confusion_matrix(labels: IntArray, predictions: IntArray, class_count: int) -> IntArray:
    """Return counts with the true class in rows and the predicted class in columns."""
    return np.bincount(labels * class_count + predictions, minlength=class_count**2).reshape(class_count, class_count)


def compute_auc(is_positive: BoolArray, scores: FloatArray, weights: FloatArray | None = None) -> FloatArray:
    """Return the area under the ROC curve, with ties counted as half."""
    weights = _resolve_weights(weights, len(scores))
    negative_indices = np.flatnonzero(~is_positive)
    negative_indices = negative_indices[np.argsort(scores[negative_indices])]
    cumulative_weights = np.insert(np.cumsum(weights[..., negative_indices], axis=-1), 0, 0, axis=-1)
    left = np.searchsorted(scores[negative_indices], scores[is_positive], side="left")
    right = np.searchsorted(scores[negative_indices], scores[is_positive], side="right")
    positive_weights = weights[..., is_positive]
    u_statistic = (positive_weights * (cumulative_weights[..., left] + cumulative_weights[..., right]) / 2).sum(axis=-1)
    return _divide(u_statistic, positive_weights.sum(axis=-1) * cumulative_weights[..., -1])


def _divide(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    with np.errstate(invalid="ignore", divide="ignore"):
        return numerator / denominator


def _resolve_weights(weights: FloatArray | None, row_count: int) -> FloatArray:
    return np.ones(row_count) if weights is None else weights
