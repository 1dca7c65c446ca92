"""The headline metrics of an evaluation, which open its report, its card and the command's output."""

from enum import Enum, auto

from core.metrics.intervals import Estimate
from core.reports.table_models.external.summary import find_worst_subtype, summarize_reportable_groups
from core.sequential.evaluation.group_metrics import summarize_groups
from core.sequential.evaluation.variant import RetentionRule, Variant
from core.sequential.inference.result import get_class_label


class HeadlineMetric(Enum):
    STAGE1_MACRO_F1 = auto()
    STAGE1_AUC = auto()
    STAGE2_MACRO_F1 = auto()
    STAGE2_AUC = auto()
    STAGE1_COVERAGE = auto()
    STAGE2_COVERAGE = auto()
    SEQUENTIAL_MACRO_F1 = auto()
    RETENTION_RATE = auto()
    RETAINED_ACCURACY = auto()
    GATED_SEQUENTIAL_MACRO_F1 = auto()
    GATED_RETENTION_RATE = auto()
    GATED_RETAINED_ACCURACY = auto()


_LABELS = {
    HeadlineMetric.STAGE1_MACRO_F1: "Stage 1 macro-F1",
    HeadlineMetric.STAGE1_AUC: "Stage 1 {positive_class} AUC",
    HeadlineMetric.STAGE2_MACRO_F1: "Stage 2 macro-F1",
    HeadlineMetric.STAGE2_AUC: "Stage 2 {positive_class} AUC",
    HeadlineMetric.STAGE1_COVERAGE: "Stage 1 coverage",
    HeadlineMetric.STAGE2_COVERAGE: "Stage 2 coverage",
    HeadlineMetric.SEQUENTIAL_MACRO_F1: "Sequential macro-F1",
    HeadlineMetric.RETENTION_RATE: "Kept at stage 1",
    HeadlineMetric.RETAINED_ACCURACY: "Right among kept",
    HeadlineMetric.GATED_SEQUENTIAL_MACRO_F1: "Sequential macro-F1, with the gate",
    HeadlineMetric.GATED_RETENTION_RATE: "Kept at stage 1, with the gate",
    HeadlineMetric.GATED_RETAINED_ACCURACY: "Right among kept, with the gate",
}


def compute_headline_metrics(variant: Variant) -> dict[HeadlineMetric, Estimate]:
    """Return the metrics at the default ε and τ, in display order. The gated ones need a stored gate."""
    rule, gated_rule = RetentionRule(), RetentionRule(gate=True)
    metrics = {
        HeadlineMetric.STAGE1_MACRO_F1: variant.estimate_macro_f1(variant.stage1_predictions),
        HeadlineMetric.STAGE1_AUC: variant.estimate_auc(1),
        HeadlineMetric.STAGE2_MACRO_F1: variant.estimate_macro_f1(variant.stage2_predictions),
        HeadlineMetric.STAGE2_AUC: variant.estimate_auc(2),
        HeadlineMetric.STAGE1_COVERAGE: variant.estimate_proportion(variant.get_covered_mask(1, rule.epsilon)),
        HeadlineMetric.STAGE2_COVERAGE: variant.estimate_proportion(variant.get_covered_mask(2, rule.epsilon)),
        HeadlineMetric.SEQUENTIAL_MACRO_F1: variant.estimate_macro_f1(variant.get_final_predictions(rule)),
        HeadlineMetric.RETENTION_RATE: variant.estimate_proportion(variant.get_retained_mask(rule)),
        HeadlineMetric.RETAINED_ACCURACY: estimate_retained_accuracy(variant, rule),
    }
    if not variant.has_gate:
        return metrics
    return metrics | {
        HeadlineMetric.GATED_SEQUENTIAL_MACRO_F1: variant.estimate_macro_f1(variant.get_final_predictions(gated_rule)),
        HeadlineMetric.GATED_RETENTION_RATE: variant.estimate_proportion(variant.get_retained_mask(gated_rule)),
        HeadlineMetric.GATED_RETAINED_ACCURACY: estimate_retained_accuracy(variant, gated_rule),
    }


def list_headline_metrics(variant: Variant) -> list[tuple[str, str]]:
    """Return (label, value) pairs in display order. A grouped evaluation leads with stage 2's probability and sets."""
    positive_class = get_class_label(variant.classes[0])
    values = {
        _LABELS[metric].format(positive_class=positive_class): str(estimate)
        for metric, estimate in compute_headline_metrics(variant).items()
    }
    if variant.is_grouped:
        values = _format_external_metrics(variant, positive_class) | values
    return list(values.items())


def _format_external_metrics(variant: Variant, positive_class: str) -> dict[str, str]:
    [overall] = summarize_groups(variant, None)
    worst_subtype = find_worst_subtype(summarize_reportable_groups(variant, "subtype"))
    return {
        _LABELS[HeadlineMetric.STAGE2_AUC].format(positive_class=positive_class): str(overall.auc),
        "Stage 2 mean probability": f"{overall.mean_probability:.3f}",
        "Observed rate": str(overall.observed),
        "Stage 2 Brier score": f"{overall.brier:.3f}",
        _LABELS[HeadlineMetric.STAGE2_COVERAGE]: str(overall.coverage),
        **({"Stage 2 coverage, worst subtype": str(worst_subtype.coverage)} if worst_subtype else {}),
        "Stage 2 settled sets": str(overall.settled),
    }


def estimate_retained_accuracy(variant: Variant, rule: RetentionRule) -> Estimate:
    """Return the accuracy of stage 1 among the patients that `rule` retains."""
    return variant.estimate_proportion(variant.stage1_predictions == variant.labels, variant.get_retained_mask(rule))
