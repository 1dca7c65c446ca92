"""95% bootstrap intervals that resample patients, since repeated splits give several rows a patient.

`patient_indices` has each row's patient, numbered from 0.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from core.system.arrays import BoolArray, FloatArray, IntArray
from core.system.percentages import format_percent, format_percent_range

RESAMPLE_COUNT = 1000
Z_95 = 1.959964


@dataclass(frozen=True)
class Estimate:
    """A point estimate and its 95% interval. All three are NaN if there was no data."""

    value: float
    low: float
    high: float

    def format_percent(self) -> str:
        if np.isnan(self.value):
            return "none"
        return f"{format_percent(self.value)} ({format_percent_range(self.low, self.high)})"

    def format_decimal(self, decimals: int) -> str:
        """The interval is omitted if it has no width at `decimals`."""
        if np.isnan(self.value):
            return "none"
        value, low, high = (f"{number:.{decimals}f}" for number in (self.value, self.low, self.high))
        return value if low == high else f"{value} ({low} to {high})"

    def __str__(self) -> str:
        return self.format_decimal(3)


def compute_bootstrap_weights(patient_indices: IntArray, cohort_size: int | None = None) -> FloatArray:
    """Return row weights of shape (1 + RESAMPLE_COUNT, rows): the original sample, then each resample."""
    return _draw_resample_counts(cohort_size or int(patient_indices.max()) + 1)[:, patient_indices]


def summarize_bootstrap(values: FloatArray) -> Estimate:
    """Return the percentile interval of a metric computed with `compute_bootstrap_weights`."""
    resampled_values = values[1:][~np.isnan(values[1:])]
    low, high = np.quantile(resampled_values, [0.025, 0.975]) if len(resampled_values) else (np.nan, np.nan)
    return Estimate(float(values[0]), float(low), float(high))


def bootstrap_metric(metric: Callable[[FloatArray], FloatArray], patient_indices: IntArray) -> Estimate:
    """Return the value and interval of `metric(weights)`."""
    return summarize_bootstrap(metric(compute_bootstrap_weights(patient_indices)))


def estimate_proportion(is_success: BoolArray, mask: BoolArray, patient_indices: IntArray) -> Estimate:
    """Estimate the proportion of rows with `is_success` among those in `mask`.

    A bootstrap of a sample with no failure has zero variance, so the interval is widened to contain
    Wilson's for the number of distinct patients.
    """
    if not mask.any():
        return Estimate(np.nan, np.nan, np.nan)
    patient_count = int(patient_indices.max()) + 1
    resample_counts = _draw_resample_counts(patient_count)
    success_counts = np.bincount(patient_indices[is_success & mask], minlength=patient_count)
    row_counts = np.bincount(patient_indices[mask], minlength=patient_count)
    with np.errstate(invalid="ignore"):
        estimate = summarize_bootstrap((resample_counts @ success_counts) / (resample_counts @ row_counts))
    low, high = compute_wilson_interval(estimate.value, int(np.count_nonzero(row_counts)))
    return Estimate(estimate.value, min(estimate.low, float(low)), max(estimate.high, float(high)))


@lru_cache(maxsize=4)
def _draw_resample_counts(patient_count: int) -> FloatArray:
    """Return each patient's multiplicity: all ones in row 0, then one bootstrap resample a row."""
    probabilities = np.full(patient_count, 1 / patient_count)
    counts = np.random.default_rng(0).multinomial(patient_count, probabilities, RESAMPLE_COUNT)
    return np.vstack([np.ones(patient_count), counts])


def compute_wilson_interval(proportion: FloatArray | float, count: FloatArray | int) -> tuple[FloatArray, FloatArray]:
    denominator = 1 + Z_95**2 / count
    centre = (proportion + Z_95**2 / (2 * count)) / denominator
    half_width = Z_95 * (proportion * (1 - proportion) / count + Z_95**2 / (4 * count**2)) ** 0.5 / denominator
    return np.maximum(centre - half_width, 0.0), np.minimum(centre + half_width, 1.0)


def estimate_wilson_proportion(is_success: BoolArray) -> Estimate:
    """Estimate a proportion of independent rows, without resampling."""
    if not len(is_success):
        return Estimate(np.nan, np.nan, np.nan)
    proportion = float(is_success.mean())
    return Estimate(proportion, *map(float, compute_wilson_interval(proportion, len(is_success))))


def estimate_delong_auc(is_positive: BoolArray, scores: FloatArray) -> Estimate:
    """Estimate the AUC of independent rows with DeLong's variance, on the logit scale. Memory is linear in the rows."""
    positives, negatives = np.sort(scores[is_positive]), np.sort(scores[~is_positive])
    if min(len(positives), len(negatives)) < 2:
        return Estimate(np.nan, np.nan, np.nan)
    placements = [
        (np.searchsorted(others, own, "left") + np.searchsorted(others, own, "right")) / (2 * len(others))
        for own, others in ((positives, negatives), (negatives, positives))
    ]
    auc, variance = float(placements[0].mean()), sum(values.var(ddof=1) / len(values) for values in placements)
    if not variance:  # Separated or constant scores: the smaller class bounds the precision.
        return Estimate(auc, *map(float, compute_wilson_interval(auc, min(len(positives), len(negatives)))))
    odds = auc / (1 - auc) * np.exp(np.array([-1, 1]) * Z_95 * variance**0.5 / (auc * (1 - auc)))
    return Estimate(auc, *map(float, odds / (1 + odds)))
