"""Short summaries of the shipped models: the headlines of the pooled one, and all three side by side."""

from collections.abc import Mapping
from html import escape
from typing import NamedTuple

import pandas as pd

from core.conformal import DEFAULT_EPSILON
from core.reports.document import build_table
from core.reports.forest_plot import render_forest_html
from core.reports.html import render_table_html
from core.reports.table_models.external.sections import describe_stage1_results
from core.reports.table_models.external.summary import ExternalSummary
from core.reports.table_models.external.tables import build_auc_forest, build_calibration_forest
from core.reports.table_models.group_table import build_group_table
from core.reports.table_models.on_treatment import describe_scan_results
from core.sequential.evaluation.results import Evaluation
from core.sequential.evaluation.variant import Variant
from core.sequential.model.on_treatment.stage import ScanStage
from core.sequential.training.groups import GROUP_COLUMN
from core.system.percentages import format_percent

INTENDED_USES = {
    "routine": "You have the clinical stage, the biopsy report and the regimen.",
    "radiomics": (
        "You also have Duke's MRI features, which other software does not produce. They showed no gain at Duke, and "
        "the AUC here is without them."
    ),
    "paper": "Research only: it reproduces the published method, on one hospital's patients.",
}
"""By the name of each shipped model."""


class _Headline(NamedTuple):
    label: str
    value: str
    note: str


def render_overview_html(summary: ExternalSummary, stage3: ScanStage) -> str:
    """Return the results on the dashboard's home page. Their layout is in the dashboard's style sheet."""
    headlines = [
        f"<div><dt>{escape(label)}</dt><dd><b>{escape(value)}</b>{escape(note)}</dd></div>"
        for label, value, note in _build_headlines(summary)
    ]
    subtype_table = build_group_table("Subtype", summary.subtypes, summary.positive_label)
    parts = [
        f"<p>{summary.overall.patient_count:,} patients of {summary.cohort_count} public cohorts, each cohort tested "
        "by a model fitted without it. Lines and brackets are 95% intervals.</p>",
        '<dl class="nr-headlines">',
        *headlines,
        "</dl>",
        f"<p>{escape(describe_stage1_results(summary))}</p>",
        f"<p>{escape(describe_scan_results(stage3))}</p>",
        '<div class="nr-figures">',
        render_forest_html(build_auc_forest(summary)),
        render_forest_html(build_calibration_forest(summary)),
        "</div>",
        render_table_html(subtype_table),
    ]
    return "\n".join(parts) + "\n"


def _build_headlines(summary: ExternalSummary) -> list[_Headline]:
    """`summary` must have a baseline and known subtypes, as the shipped models' do."""
    overall, baseline, worst = summary.overall, summary.baseline, summary.worst_subtype
    assert baseline and worst
    return [
        _Headline(
            "Mean probability of pCR",
            format_percent(overall.mean_probability, 1),
            f"{format_percent(overall.observed.value, 1)} had pCR. Single cohorts differ by more: see below.",
        ),
        _Headline(
            "AUC, with the biopsy",
            f"{overall.auc.value:.2f}",
            f"Subtype alone scores {baseline.auc.value:.2f}. Chance is 0.5, and perfect ranking is 1.",
        ),
        _Headline(
            "Sets that hold the outcome",
            format_percent(overall.coverage.value),
            f"The aim is {1 - DEFAULT_EPSILON:.0%}. It is {format_percent(worst.coverage.value)} in the worst "
            f"subtype, and {format_percent(summary.positive_coverage.value)} among patients who had pCR.",
        ),
        _Headline(
            "Sets that settle pCR or not",
            format_percent(overall.settled.value),
            "For the other patients, both stay open.",
        ),
    ]


def build_model_comparison_table(evaluations: Mapping[str, Evaluation]) -> pd.DataFrame:
    """`evaluations` is keyed by the names in INTENDED_USES."""
    return build_table(
        {
            "Model": name,
            "Choose it when": INTENDED_USES[name],
            "Tested on": describe_test_patients(evaluation.get_variant()),
            "pCR AUC, with the biopsy": evaluation.get_variant().estimate_auc(2),
        }
        for name, evaluation in evaluations.items()
    )


def describe_test_patients(variant: Variant) -> str:
    patients = f"{variant.rows['patient_id'].nunique():,} patients"
    if variant.is_grouped:
        return f"{patients} of {variant.rows[GROUP_COLUMN].nunique()} cohorts, each left out"
    return f"{patients} of one cohort, in random splits"
