"""The deficiencies that a validation shows. One is reported only if the whole 95% interval supports it."""

import math
from enum import Enum, auto

from core.metrics.intervals import Estimate
from core.reports.table_models.validation_tables import estimate_group_coverage, list_groups
from core.sequential.validation.local_validation import Validation
from core.system.percentages import format_percent


class Finding(Enum):
    ALL_POSITIVE = auto()
    ALL_NEGATIVE = auto()
    DISCRIMINATION_NOT_SHOWN = auto()
    UNDERCOVERAGE = auto()
    GROUP_UNDERCOVERAGE = auto()
    OVERESTIMATION = auto()
    UNDERESTIMATION = auto()


_TEMPLATES = {
    Finding.ALL_POSITIVE: "Every patient had {positive_class}, so there is no AUC.",
    Finding.ALL_NEGATIVE: "No patient had {positive_class}, so there is no AUC.",
    Finding.DISCRIMINATION_NOT_SHOWN: "It is not shown to rank {positive_class} better than chance.",
    Finding.UNDERCOVERAGE: "Its sets miss the outcome more often than the {epsilon:.0%} allowed.",
    Finding.GROUP_UNDERCOVERAGE: "Coverage falls short for {groups}.",
    Finding.OVERESTIMATION: "It overstates {positive_class}: {predicted} predicted, {observed} observed.",
    Finding.UNDERESTIMATION: "It understates {positive_class}: {predicted} predicted, {observed} observed.",
}


def detect_findings(validation: Validation, stage: int) -> list[Finding]:
    metrics = validation.metrics[stage]
    auc, observed, mean_probability = metrics["auc"], metrics["observed"], metrics["mean_probability"].value
    findings = []
    if math.isnan(auc.value):
        findings.append(Finding.ALL_POSITIVE if observed.value else Finding.ALL_NEGATIVE)
    elif not auc.low > 0.5:
        findings.append(Finding.DISCRIMINATION_NOT_SHOWN)
    if metrics["coverage"].high < 1 - validation.epsilon:
        findings.append(Finding.UNDERCOVERAGE)
    if _find_undercovered_groups(validation, stage):
        findings.append(Finding.GROUP_UNDERCOVERAGE)
    if mean_probability > observed.high:
        findings.append(Finding.OVERESTIMATION)
    if mean_probability < observed.low:
        findings.append(Finding.UNDERESTIMATION)
    return findings


def describe_findings(validation: Validation) -> list[str]:
    """Return one paragraph for each stage."""
    return [_describe_stage(validation, stage) for stage in validation.stages]


def _describe_stage(validation: Validation, stage: int) -> str:
    metrics, positive_class = validation.metrics[stage], validation.positive_class_label
    auc, groups = metrics["auc"].value, _find_undercovered_groups(validation, stage)
    auc_text = "" if math.isnan(auc) else f"{positive_class} AUC {auc:.2f}, "
    sentences = [
        _TEMPLATES[finding].format(
            positive_class=positive_class,
            epsilon=validation.epsilon,
            groups=", ".join(f"{label} ({format_percent(coverage.value)})" for label, coverage in groups),
            predicted=format_percent(metrics["mean_probability"].value),
            observed=format_percent(metrics["observed"].value),
        )
        for finding in detect_findings(validation, stage)
    ]
    return " ".join([f"Stage {stage}: {auc_text}coverage {format_percent(metrics['coverage'].value)}.", *sentences])


def _find_undercovered_groups(validation: Validation, stage: int) -> list[tuple[str, Estimate]]:
    predictions = validation.stages[stage]
    coverages = [(label, estimate_group_coverage(predictions, mask)) for label, mask in list_groups(validation)]
    return [(label, coverage) for label, coverage in coverages if coverage.high < 1 - validation.epsilon]
