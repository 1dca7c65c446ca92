"""Selects and orders the sections of a card: evidence first, then inputs, limits and terms."""

import pandas as pd

from core.clinical import RESEARCH_USE
from core.datasets.provenance import DUKE
from core.reports.document import Section
from core.reports.markdown import render_markdown
from core.reports.table_models.card import inputs, provenance
from core.reports.table_models.card.within_cohort_checks import build_within_cohort_blocks
from core.reports.table_models.evaluation_report import (
    build_calibration_section,
    build_internal_sections,
    build_subgroup_section,
)
from core.reports.table_models.external.sections import (
    build_external_sections,
    describe_external_results,
    describe_stage1_results,
)
from core.reports.table_models.external.summary import summarize_external_results
from core.reports.table_models.on_treatment import build_scan_section, describe_scan_results
from core.sequential.evaluation.group_metrics import summarize_groups
from core.sequential.evaluation.results import Evaluation, load_evaluation
from core.sequential.evaluation.variant import RetentionRule
from core.sequential.inference.result import get_class_label, join_words
from core.sequential.model.two_stage import TwoStageModel
from core.sequential.training.groups import GROUP_COLUMN
from core.system.directories import SHIPPED_MODELS_DIRECTORY
from core.system.percentages import format_percent


def render_card(model: TwoStageModel) -> str:
    """Return the content of card.md."""
    return render_markdown(f"Model card: {model.name}", build_card_sections(model, include_charts=False))


def build_card_sections(model: TwoStageModel, *, include_charts: bool = True) -> list[Section]:
    check_sections = [
        Section(check["title"], [check["text"], *map(pd.DataFrame, check["tables"])])
        for check in model.metadata.get("checks", [])
    ]
    evidence_sections: list[Section] = []
    if provenance.is_recalibrated(model):
        summary = [provenance.describe_recalibration(model)]
    else:
        summary, evidence_sections = _build_evidence(model, include_charts)
    if model.stage3 and (scan_results := describe_scan_results(model.stage3)):
        summary.append(scan_results)
    outcomes = join_words(map(get_class_label, model.classes), "or")
    intended_use = (
        f"Predicts the outcome of neoadjuvant therapy ({outcomes}) in invasive, untreated, non-metastatic breast "
        f"cancer. {RESEARCH_USE}"
    )
    return [
        Section("Summary", [*summary, intended_use]),
        *evidence_sections,
        *check_sections,
        *([build_scan_section(model.stage3)] if model.stage3 else []),
        Section("Inputs", inputs.describe_inputs(model)),
        *([] if provenance.has_parent_metadata(model) else [inputs.build_driver_section(model, include_charts)]),
        Section("Population", provenance.build_population_blocks(model)),
        Section("Limits", provenance.list_limits(model)),
        Section("Data and terms", provenance.build_terms_blocks(model)),
    ]


def _build_evidence(model: TwoStageModel, include_charts: bool) -> tuple[list[str], list[Section]]:
    """Return the opening paragraphs and the sections for the model's own evaluation."""
    if not model.directory or not (model.directory / "evaluation").is_dir():
        return ["No evaluation is stored with this model."], []
    evaluation = load_evaluation(model.directory)
    if not evaluation.is_grouped:
        paragraphs = [_describe_internal_results(model, evaluation), _describe_public_stage1_results()]
        return paragraphs, build_internal_sections(evaluation, include_charts=include_charts)

    summary = summarize_external_results(evaluation)
    paragraphs = [describe_external_results(summary), describe_stage1_results(summary)]
    if model.is_pooled and model.feature_names:
        paragraphs.append("These figures are without the MRI features, which were tested inside one cohort only.")
    sections = build_external_sections(summary, include_charts=include_charts)
    if check_blocks := build_within_cohort_blocks(model.metadata):
        sections.append(Section("Tested in one cohort only", check_blocks))
    if include_charts:
        sections.append(build_calibration_section(evaluation.get_variant()))
    if evaluation.subgroups:
        sections.append(build_subgroup_section(evaluation))
    return paragraphs, sections


def _describe_internal_results(model: TwoStageModel, evaluation: Evaluation) -> str:
    variant, source = evaluation.get_variant(), "one cohort"
    if provenance.is_from_one_hospital(model):
        source = f"one hospital ({DUKE.description})"
    return (
        f"This model rests on {provenance.count_patients(model):,} patients of {source}, and was not tested on any "
        f"other. In random splits of those patients, the AUC for {get_class_label(model.classes[0])} was "
        f"{variant.estimate_auc(2)} with the biopsy and {variant.estimate_auc(1)} before it. Such figures tend to "
        "overstate how a model does at another hospital."
    )


def _describe_public_stage1_results() -> str:
    variant = load_evaluation(SHIPPED_MODELS_DIRECTORY / "routine").get_variant()
    [stage1] = summarize_groups(variant, None, stage=1)
    retention_rate = variant.get_retained_mask(RetentionRule(gate=True)).mean()
    retention = f"{format_percent(retention_rate, 1)} of answers were" if retention_rate else "no answer was"
    return (
        f"Do not assume that its stage 1 answers hold elsewhere. On {stage1.patient_count:,} patients of "
        f"{variant.rows[GROUP_COLUMN].nunique()} public cohorts, each left out in turn, age, size and clinical stage "
        f"gave a pCR AUC of {stage1.auc} before the biopsy, where 0.5 is chance, and {retention} reliable enough "
        "to stand alone."
    )
