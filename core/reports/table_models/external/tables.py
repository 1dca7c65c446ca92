"""The tables and forest plots of an ExternalSummary."""

import math

import pandas as pd

from core.reports.document import build_table
from core.reports.forest_plot import ForestPlot, ForestRow
from core.reports.table_models.external.summary import ExternalSummary
from core.sequential.evaluation.group_metrics import GroupMetrics
from core.system.percentages import format_percent

TOTAL_LABEL = "All patients"
_CHANCE_AUC = 0.5


def build_baseline_table(summary: ExternalSummary) -> pd.DataFrame:
    """Set both stages beside subtype alone."""
    groups = {
        "Stage 2, with the biopsy": summary.overall,
        "Subtype alone": summary.baseline,
        "Stage 1, before the biopsy": summary.stage1,
    }
    return build_table(
        {
            "Model": name,
            "AUC": group.auc,
            "Brier score": f"{group.brier:.3f}",
            "Predicted minus observed": format_bias(group),
            "Coverage": format_percent(group.coverage.value, 1),
            "Settled": format_percent(group.settled.value),
        }
        for name, group in groups.items()
        if group
    )


def build_auc_forest(summary: ExternalSummary) -> ForestPlot:
    rows = [
        ForestRow(group.name, group.auc, summary.baseline_auc_by_cohort.get(group.name, math.nan))
        for group in summary.cohorts
    ]
    baseline_auc = summary.baseline.auc.value if summary.baseline else math.nan
    return ForestPlot(
        rows=[*rows, ForestRow(TOTAL_LABEL, summary.overall.auc, baseline_auc, is_total=True)],
        title=f"AUC for {summary.positive_label}",
        estimate_name="The model",
        comparison_name="Subtype alone",
        reference=_CHANCE_AUC,
        is_percentage=False,
    )


def build_calibration_forest(summary: ExternalSummary) -> ForestPlot:
    rows = [ForestRow(group.name, group.observed, group.mean_probability) for group in summary.cohorts]
    total = ForestRow(TOTAL_LABEL, summary.overall.observed, summary.overall.mean_probability, is_total=True)
    return ForestPlot(
        rows=[*rows, total],
        title=f"Patients with {summary.positive_label}",
        estimate_name="Observed",
        comparison_name="Predicted",
    )


def format_bias(group: GroupMetrics) -> str:
    return f"{100 * (group.mean_probability - group.observed.value):+.1f} points"
