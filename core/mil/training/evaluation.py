"""Metrics and tables computed from out-of-fold predictions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from core.conformal import class_conditional_p_values
from core.conformal.set_metrics import evaluate_p_values
from core.metrics.classification import compute_auc
from core.metrics.intervals import Estimate, bootstrap_metric, estimate_proportion
from core.metrics.probability_calibration import apply_platt_scaling, fit_platt_scaling
from core.mil.calibration import compute_class_scores
from core.mil.data.cohort import Cohort
from core.mil.training.config import CrossValidationConfig
from core.mil.training.nested_cv import OuterFold, collect_backends
from core.mil.training.summaries import CohortCounts, FoldResult, ReliabilityBin, TrainingSummary

_REPORTED_EPSILONS = (0.05, 0.1, 0.2)


def summarize_training(
    cohort: Cohort,
    architecture: str,
    config: CrossValidationConfig,
    folds: Sequence[OuterFold],
    probabilities: np.ndarray,
) -> TrainingSummary:
    """Evaluate each fold's `probabilities` with a calibration fitted on the other folds."""
    labels = cohort.labels
    scores = compute_class_scores(probabilities)
    calibrated, base_rates, p_values = np.empty(len(labels)), np.empty(len(labels)), np.empty((len(labels), 2))
    fold_results = []
    for fold, auc in zip(folds, compute_fold_aucs(cohort, folds, probabilities), strict=True):
        test, training = fold.data.split.test_indices, fold.data.split.training_indices
        slope, intercept = fit_platt_scaling(labels[training], probabilities[training])
        calibrated[test] = apply_platt_scaling(probabilities[test], slope, intercept)
        base_rates[test] = labels[training].mean()
        p_values[test] = class_conditional_p_values(scores[training, labels[training]], labels[training], scores[test])
        fold_results.append(
            FoldResult(
                patient_count=len(test),
                auc=auc,
                validation_auc=fold.compute_validation_metrics(architecture)[0],
                hyperparameters=fold.get_selected_hyperparameters(architecture)[0],
            )
        )
    return TrainingSummary(
        cohort=count_cohort(cohort),
        source=str(cohort.source),
        architecture=architecture,
        config=replace(config, sample_size=folds[0].data.sample_size),
        auc=estimate_auc(labels, probabilities, cohort.groups),
        roc_points=compute_roc_points(labels, probabilities),
        folds=fold_results,
        brier_score=np.square(calibrated - labels).mean(),
        base_rate_brier_score=np.square(base_rates - labels).mean(),
        reliability=_compute_reliability_bins(labels, calibrated),
        set_metrics={f"{epsilon:g}": evaluate_p_values(p_values, labels, epsilon) for epsilon in _REPORTED_EPSILONS},
        backends=tuple(sorted(collect_backends(folds, architecture))),
    )


def build_prediction_table(cohort: Cohort, fold_numbers: np.ndarray, probabilities: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "patient_id": cohort.patient_ids,
            "label": cohort.labels,
            "fold": fold_numbers,
            "probability": probabilities,
            "class": np.where(cohort.labels == 1, cohort.target_class, cohort.other_class),
        }
    )


def count_cohort(cohort: Cohort) -> CohortCounts:
    return CohortCounts(
        target_class=cohort.target_class,
        other_class=cohort.other_class,
        patient_count=len(cohort.labels),
        target_count=cohort.labels.sum(),
        slide_count=sum(map(len, cohort.feature_paths)),
        group_count=cohort.groups.max() + 1 if cohort.is_grouped else None,
        excluded_count=len(cohort.excluded_slides),
    )


def compute_fold_aucs(cohort: Cohort, folds: Sequence[OuterFold], probabilities: np.ndarray) -> list[float]:
    test_folds = [fold.data.split.test_indices for fold in folds]
    return [float(compute_auc(cohort.labels[indices] == 1, probabilities[indices])) for indices in test_folds]


def estimate_auc(labels: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> Estimate:
    """Return the AUC with an interval that spans a bootstrap of `groups` (codes from 0) and one of patients.

    The first alone is too narrow with few groups: three groups all exceed 0.5 by chance one time in eight.
    """
    by_group, by_patient = (
        bootstrap_metric(lambda weights: compute_auc(labels == 1, scores, weights), clusters)
        for clusters in (groups, np.arange(len(labels)))
    )
    bounds = [by_group.low, by_group.high, by_patient.low, by_patient.high]
    return Estimate(by_group.value, float(np.min(bounds)), float(np.max(bounds)))


def compute_roc_points(labels: np.ndarray, scores: np.ndarray) -> list[tuple[float, float]]:
    """Return (false positive rate, true positive rate) pairs."""
    from sklearn.metrics import roc_curve

    false_positive_rates, true_positive_rates, _ = roc_curve(labels, scores)
    return list(zip(false_positive_rates.round(4), true_positive_rates.round(4), strict=True))


def _compute_reliability_bins(labels: np.ndarray, probabilities: np.ndarray) -> list[ReliabilityBin]:
    patient_indices = np.arange(len(labels))
    return [
        ReliabilityBin(
            patient_count=len(indices),
            predicted=probabilities[indices].mean(),
            observed=estimate_proportion(labels == 1, np.isin(patient_indices, indices), patient_indices),
        )
        for indices in np.array_split(probabilities.argsort(), min(5, len(labels) // 5))
    ]
