"""Discrimination, calibration and coverage within each cohort, subtype or other group of patients."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from core.conformal import DEFAULT_EPSILON
from core.metrics.classification import compute_auc
from core.metrics.intervals import Estimate, compute_bootstrap_weights, summarize_bootstrap
from core.sequential.evaluation.variant import Variant
from core.sequential.model.two_stage import ALL_PATIENTS
from core.system.arrays import BoolArray


@dataclass(frozen=True, kw_only=True)
class GroupMetrics:
    """Rates and probabilities are for the first class (pCR, if present) against the others."""

    name: str
    patient_count: int
    observed: Estimate
    mean_probability: float
    auc: Estimate
    """NaN if the group has one outcome only."""
    brier: float
    coverage: Estimate
    settled: Estimate
    """The proportion of sets that hold the first class or others, but not both."""


def summarize_groups(
    variant: Variant, column: str | None, epsilon: float = DEFAULT_EPSILON, stage: int = 2
) -> list[GroupMetrics]:
    """Return the metrics for each value of `column`, largest group first; for None, those of all patients."""
    if column is None:
        return [_summarize_rows(variant, ALL_PATIENTS, np.ones(len(variant.labels), dtype=bool), epsilon, stage)]
    values = variant.rows[column]
    metrics = [
        _summarize_rows(variant, name, (values == name).to_numpy(), epsilon, stage)
        for name in sorted(values.dropna().unique())
    ]
    return sorted(metrics, key=lambda group: -group.patient_count)


def _summarize_rows(variant: Variant, name: str, rows: BoolArray, epsilon: float, stage: int) -> GroupMetrics:
    y_true, probabilities = variant.labels[rows] == 0, variant.probabilities[stage][rows, 0]
    sets = variant.get_prediction_sets(stage, epsilon)
    weights = compute_bootstrap_weights(variant.patient_codes[rows], int(variant.patient_codes.max()) + 1)
    return GroupMetrics(
        name=name,
        patient_count=len(np.unique(variant.patient_codes[rows])),
        observed=variant.estimate_proportion(variant.labels == 0, rows),
        mean_probability=float(probabilities.mean()),
        auc=summarize_bootstrap(compute_auc(y_true, probabilities, weights)),
        brier=float(np.mean((probabilities - y_true) ** 2)),
        coverage=variant.estimate_proportion(variant.get_covered_mask(stage, epsilon), rows),
        settled=variant.estimate_proportion(sets[:, 0] != sets[:, 1:].any(axis=1), rows),
    )


def encode_group_metrics(metrics: GroupMetrics) -> dict[str, Any]:
    """Return the stored form. JSON has no NaN, so that becomes null."""

    def encode_estimate(estimate: Estimate) -> list[float | None]:
        return [None if np.isnan(value) else round(value, 4) for value in (estimate.value, estimate.low, estimate.high)]

    return {
        "name": metrics.name,
        "patients": metrics.patient_count,
        "observed": encode_estimate(metrics.observed),
        "mean_probability": round(metrics.mean_probability, 4),
        "auc": encode_estimate(metrics.auc),
        "brier": round(metrics.brier, 4),
        "coverage": encode_estimate(metrics.coverage),
        "settled": encode_estimate(metrics.settled),
    }


def decode_group_metrics(stored: Mapping[str, Any]) -> GroupMetrics:
    def decode_estimate(key: str) -> Estimate:
        return Estimate(*(np.nan if value is None else value for value in stored[key]))

    return GroupMetrics(
        name=stored["name"],
        patient_count=stored["patients"],
        observed=decode_estimate("observed"),
        mean_probability=stored["mean_probability"],
        auc=decode_estimate("auc"),
        brier=stored["brier"],
        coverage=decode_estimate("coverage"),
        settled=decode_estimate("settled"),
    )
