"""Fits the slide score on top of the clinical probability, and tests whether it adds anything."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from core import conformal as cp
from core.conformal.set_metrics import evaluate_p_values
from core.fusion.model import FusionFold, build_design
from core.metrics.classification import compute_auc
from core.metrics.intervals import Z_95, Estimate, compute_bootstrap_weights, summarize_bootstrap
from core.metrics.probability_calibration import compute_sigmoid
from core.mil.training.selection import compute_log_loss
from core.mil.training.summaries import AddedValue
from core.sequential.model.pooled.regression import LogisticProblem, Posterior, Prior
from core.system.arrays import FloatArray, IntArray

# For the intercept, the clinical logit and the standardized slide logit. The clinical slope is shrunk toward 1, so
# that a small cohort cannot erase effects that were estimated on a large one.
_PRIOR = Prior(np.array([0.0, 1.0, 0.0]), np.array([2.0, 0.3, 1.0]))
# The test frees that slope and every stratum's intercept, so that a slide gets no credit for predicting a stratum.
_TEST_PRIOR_DEVIATIONS, _STRATUM_DEVIATION = np.array([2.0, 2.0, 1.0]), 2.0


@dataclass(frozen=True, eq=False)
class FusionSample:
    """One entry per patient. Neither probability comes from a model that has seen the patient."""

    labels: IntArray
    """1 for pCR."""
    clinical_probabilities: FloatArray
    slide_probabilities: FloatArray
    fold_numbers: IntArray
    strata: pd.DataFrame
    """Categorical columns that the test adjusts for, such as subtype and site."""

    @property
    def design(self) -> FloatArray:
        return build_design(self.clinical_probabilities, self.slide_probabilities)


def fit_fusion(sample: FusionSample, fold_count: int) -> tuple[tuple[FusionFold, ...], FloatArray]:
    """Return the regression without each of folds 1 to `fold_count`, and the held-out probabilities of pCR."""
    coefficients, probabilities = _cross_fit(sample, sample.design, fold_count)
    scores = np.abs(sample.labels - probabilities)
    folds = tuple(
        FusionFold(tuple(values), tuple(sorted(scores[sample.fold_numbers == number].round(6).tolist())))
        for number, values in enumerate(coefficients.tolist(), 1)
    )
    return folds, probabilities


def measure_added_value(sample: FusionSample, probabilities: FloatArray) -> AddedValue:
    """`probabilities` are the held-out ones from `fit_fusion`."""
    labels, design = sample.labels, sample.design
    _, recalibrated = _cross_fit(sample, design * [1, 1, 0], int(sample.fold_numbers.max()))
    slope, deviation = _estimate_adjusted_slope(sample)
    weights = compute_bootstrap_weights(np.arange(len(labels)))
    clinical_aucs = compute_auc(labels == 1, sample.clinical_probabilities, weights)
    combined_aucs = compute_auc(labels == 1, probabilities, weights)
    return AddedValue(
        clinical_auc=summarize_bootstrap(clinical_aucs),
        combined_auc=summarize_bootstrap(combined_aucs),
        auc_gain=summarize_bootstrap(combined_aucs - clinical_aucs),
        clinical_log_loss=compute_log_loss(labels, recalibrated),
        combined_log_loss=compute_log_loss(labels, probabilities),
        odds_ratio=Estimate(*np.exp(slope + Z_95 * deviation * np.array([0, -1, 1])).tolist()),
        p_value=math.erfc(slope / deviation / math.sqrt(2)) / 2,
        set_metrics=evaluate_p_values(_compute_p_values(sample, probabilities), sample.labels, cp.DEFAULT_EPSILON),
    )


def _cross_fit(sample: FusionSample, design: FloatArray, fold_count: int) -> tuple[FloatArray, FloatArray]:
    """Return [folds, 3] coefficients of `design`, and each patient's probability under those of their fold."""
    coefficients = np.empty((fold_count, design.shape[1]))
    for index in range(fold_count):
        is_training = sample.fold_numbers != index + 1
        transform = _build_standardization(design[is_training])
        posterior = _fit_regression(design[is_training] @ transform, sample.labels[is_training], _PRIOR)
        coefficients[index] = transform @ posterior.means
    return coefficients, compute_sigmoid(np.vecdot(design, coefficients[sample.fold_numbers - 1]))


def _estimate_adjusted_slope(sample: FusionSample) -> tuple[float, float]:
    """Return the log odds ratio per standard deviation of the slide logit, and its standard error."""
    indicators = pd.get_dummies(sample.strata.astype("str")).to_numpy(float)
    design = np.hstack([sample.design @ _build_standardization(sample.design), indicators])
    prior = Prior(
        np.append(_PRIOR.means, np.zeros(indicators.shape[1])),
        np.append(_TEST_PRIOR_DEVIATIONS, np.full(indicators.shape[1], _STRATUM_DEVIATION)),
    )
    posterior = _fit_regression(design, sample.labels, prior)
    return float(posterior.means[2]), math.sqrt(posterior.covariance[2, 2])


def _build_standardization(design: FloatArray) -> FloatArray:
    """Return the matrix that standardizes the slide column of `design`. A constant column becomes 0."""
    slide_logits = design[:, 2]
    scale = 1 / slide_logits.std() if np.ptp(slide_logits) else 0.0
    return np.array([[1, 0, -slide_logits.mean() * scale], [0, 1, 0], [0, 0, scale]])


def _fit_regression(design: FloatArray, labels: IntArray, prior: Prior) -> Posterior:
    return LogisticProblem(design, labels == 1, np.ones(len(labels))).fit(prior)


def _compute_p_values(sample: FusionSample, probabilities: FloatArray) -> FloatArray:
    """Rank each patient among the other folds' patients."""
    scores = np.column_stack([probabilities, 1 - probabilities])
    true_scores, p_values = np.abs(sample.labels - probabilities), np.empty_like(scores)
    for is_test in sample.fold_numbers == np.unique(sample.fold_numbers)[:, None]:
        p_values[is_test] = cp.p_values(true_scores[~is_test], scores[is_test])
    return p_values
