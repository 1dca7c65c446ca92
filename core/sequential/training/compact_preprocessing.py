"""Preprocessing for the radiomics and routine recipes: field terms, and a low-dimensional summary of the features."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from core.sequential.model.inputs import Sample
from core.sequential.model.learners import Hyperparameters
from core.sequential.model.preprocessing import (
    Preprocessor,
    Scaler,
    Term,
    compute_column_quantiles,
    compute_column_scales,
    compute_term_values,
)
from core.system.arrays import FloatArray, IntArray

COMPONENT_COUNT = 8
SELECTED_FEATURE_COUNT = 5
_IQR_PER_STANDARD_DEVIATION = 1.349

# The first entry of each list is the default of the one-standard-error rule.
_LEARNER_GRIDS: dict[str, list[dict[str, Any]]] = {
    "logistic": [{"C": 0.2}, {"C": 0.05}, {"C": 1.0}],
    "forest": [{"trees": 100, "max_depth": None, "min_samples_leaf": 4}],
    "xgboost": [{"trees": trees, "max_depth": 2, "learning_rate": 0.1} for trees in (30, 80)],
}
_SUMMARIES: list[dict[str, Any]] = [
    {"summary": "pca", "weight": 0.15},
    {"summary": "f_test", "weight": 1.0},
    {"summary": "pca", "weight": 1.0},
]


def list_candidates(learner: str, *, uses_features: bool) -> list[Hyperparameters]:
    # Trees ignore a column's scale, so for them the last summary repeats the first.
    summaries = _SUMMARIES if learner == "logistic" else _SUMMARIES[:2]
    summaries = summaries if uses_features else summaries[:1]
    return [summary | parameters for summary in summaries for parameters in _LEARNER_GRIDS[learner]]


def fit_preprocessing(sample: Sample, terms: tuple[Term, ...]) -> Callable[[Hyperparameters], Preprocessor]:
    """Fit the scalers once. The returned function adds a candidate's feature summary; equal ones share an object."""
    term_scaler = _fit_mean_scaler(terms, compute_term_values(terms, sample.inputs))
    feature_scaler, scaled = _fit_robust_scaler(sample.inputs.features)
    nonconstant = np.flatnonzero(np.ptp(scaled, axis=0) > 0)
    standardized = scaled[:, nonconstant]
    scales = compute_column_scales(standardized)
    standardized /= scales

    @cache
    def fit_summary(summary: str) -> tuple[IntArray, FloatArray]:
        """Return feature indices and their projection."""
        if not len(nonconstant):
            return nonconstant, np.empty((0, 0))
        if summary == "pca":
            return nonconstant, _fit_whitened_pca(standardized) / scales[:, None]
        selected = _select_by_f_test(standardized, sample.labels)
        return nonconstant[selected], np.diag(1 / scales[selected])

    @cache
    def build_preprocessor(summary: str, weight: float) -> Preprocessor:
        indices, projection = fit_summary(summary)
        return Preprocessor(indices, feature_scaler[indices], projection * weight, terms, term_scaler)

    return lambda hyperparameters: build_preprocessor(hyperparameters["summary"], hyperparameters["weight"])


def _fit_mean_scaler(terms: tuple[Term, ...], values: FloatArray) -> Scaler:
    """Impute the mean, so that an unknown field favors no class."""
    mean = np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)
    scale = compute_column_scales(np.where(np.isnan(values), mean, values))
    # Standardizing a rare level would let a few patients determine a large effect.
    scale[[term.kind in ("one_hot", "regimen") for term in terms]] = 1
    return Scaler(mean, scale, np.zeros(len(terms)))


def _fit_robust_scaler(features: FloatArray) -> tuple[Scaler, FloatArray]:
    """Return the scaler, and `features` scaled by it."""
    lower, median, upper = compute_column_quantiles(features, [0.25, 0.5, 0.75])
    standard_deviation = compute_column_scales(np.where(np.isnan(features), median, features))
    scale = np.where(upper > lower, (upper - lower) / _IQR_PER_STANDARD_DEVIATION, standard_deviation)
    # With an odd row count the median is one patient's value, so it is stored in single precision.
    scaler = Scaler(median.astype(np.float32).astype(float), scale, np.zeros(len(median)), compress_tails=True)
    scaled = scaler.transform(features)
    shift = scaled.mean(axis=0)
    scaled -= shift
    return replace(scaler, shift=shift), scaled


def _fit_whitened_pca(standardized: FloatArray) -> FloatArray:
    """Return the projection onto the leading principal components, each with unit variance.

    An evaluation runs this over 1,000 times. On 120 x 529 values, scikit-learn's PCA takes 2 to 5 times as long,
    because none of its solvers uses the smaller Gram matrix.
    """
    row_count, column_count = standardized.shape
    is_wide = row_count < column_count
    variances, axes = np.linalg.eigh(standardized @ standardized.T if is_wide else standardized.T @ standardized)
    leading = np.flatnonzero(variances > 1e-8 * variances[-1])[::-1][:COMPONENT_COUNT]
    singular_values, axes = np.sqrt(variances[leading]), axes[:, leading]
    return (standardized.T @ axes / singular_values if is_wide else axes) * np.sqrt(row_count) / singular_values


def _select_by_f_test(features: FloatArray, labels: IntArray) -> IntArray:
    from sklearn.feature_selection import f_classif

    with np.errstate(divide="ignore"):
        f_statistics, _ = f_classif(features, labels)
    return np.sort(np.argsort(f_statistics)[-SELECTED_FEATURE_COUNT:])
