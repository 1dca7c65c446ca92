"""The metrics of a grouped evaluation at the default ε, computed once for all of its tables and charts."""

from dataclasses import dataclass

import numpy as np

from core.clinical import SUBTYPES
from core.conformal import DEFAULT_EPSILON
from core.metrics.classification import compute_auc
from core.metrics.intervals import Estimate
from core.sequential.evaluation.group_metrics import GroupMetrics, summarize_groups
from core.sequential.evaluation.result_frames import SUBTYPE_ALONE
from core.sequential.evaluation.results import Evaluation
from core.sequential.evaluation.variant import RetentionRule, Variant
from core.sequential.inference.result import get_class_label
from core.sequential.training.cohort import MIN_GROUP_SIZE
from core.sequential.training.groups import GROUP_COLUMN


@dataclass(frozen=True, kw_only=True)
class ExternalSummary:
    """Metrics are stage 2's unless named otherwise. `cohorts` and `subtypes` omit groups below MIN_GROUP_SIZE."""

    positive_label: str
    cohort_count: int
    overall: GroupMetrics
    stage1: GroupMetrics
    cohorts: list[GroupMetrics]
    subtypes: list[GroupMetrics]
    baseline: GroupMetrics | None
    """Subtype alone, if the evaluation ran it."""
    baseline_auc_by_cohort: dict[str, float]
    retention_rate: float
    """Under the default rule with the gate."""
    positive_coverage: Estimate
    """Coverage among the patients whose outcome was the first class."""
    positive_rate_outside_set: Estimate
    """The rate of the first class among the patients whose set lacks it."""

    @property
    def worst_subtype(self) -> GroupMetrics | None:
        return find_worst_subtype(self.subtypes)


def find_worst_subtype(groups: list[GroupMetrics]) -> GroupMetrics | None:
    """Return the known subtype with the lowest coverage."""
    known = (group for group in groups if group.name in SUBTYPES)
    return min(known, key=lambda group: group.coverage.value, default=None)


def summarize_external_results(evaluation: Evaluation) -> ExternalSummary:
    """`evaluation` must be grouped."""
    variant = evaluation.get_variant()
    has_baseline = SUBTYPE_ALONE in set(evaluation.variant_keys["inputs"])
    baseline = evaluation.get_variant(SUBTYPE_ALONE) if has_baseline else None
    is_positive = variant.labels == 0
    return ExternalSummary(
        positive_label=get_class_label(evaluation.classes[0]),
        cohort_count=variant.rows[GROUP_COLUMN].nunique(),
        overall=summarize_groups(variant, None)[0],
        stage1=summarize_groups(variant, None, stage=1)[0],
        cohorts=summarize_reportable_groups(variant, GROUP_COLUMN),
        subtypes=summarize_reportable_groups(variant, "subtype"),
        baseline=summarize_groups(baseline, None)[0] if baseline else None,
        baseline_auc_by_cohort=_compute_auc_by_cohort(baseline) if baseline else {},
        retention_rate=float(variant.get_retained_mask(RetentionRule(gate=True)).mean()),
        positive_coverage=variant.estimate_proportion(variant.get_covered_mask(2, DEFAULT_EPSILON), is_positive),
        positive_rate_outside_set=variant.estimate_proportion(
            is_positive, ~variant.get_prediction_sets(2, DEFAULT_EPSILON)[:, 0]
        ),
    )


def summarize_reportable_groups(variant: Variant, column: str) -> list[GroupMetrics]:
    return [group for group in summarize_groups(variant, column) if group.patient_count >= MIN_GROUP_SIZE]


def _compute_auc_by_cohort(variant: Variant) -> dict[str, float]:
    y_true, probabilities = variant.labels == 0, variant.probabilities[2][:, 0]
    return {
        str(name): float(compute_auc(y_true[rows], probabilities[rows]))
        for name, rows in variant.rows.groupby(GROUP_COLUMN).indices.items()
        if len(np.unique(y_true[rows])) == 2
    }
