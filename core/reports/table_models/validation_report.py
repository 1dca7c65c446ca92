"""The sections of a validation, shared by the dashboard, report.html and the model card."""

from typing import Any

import numpy as np

from core.reports.charts import compute_reliability_curve, plot_reliability
from core.reports.document import Section, build_table
from core.reports.html import render_html_report
from core.reports.table_models.drift_tables import (
    build_feature_drift_blocks,
    build_population_drift_table,
    describe_missing_fields,
)
from core.reports.table_models.on_treatment import build_scan_coverage_table, build_scan_table, sort_tests
from core.reports.table_models.validation_findings import describe_findings
from core.reports.table_models.validation_tables import (
    build_coverage_table,
    build_retention_table,
    list_headline_tables,
)
from core.sequential.inference.summary import format_field_label
from core.sequential.training.leakage import find_outcome_warnings
from core.sequential.validation.drift import find_dropped_fields
from core.sequential.validation.local_validation import Validation
from core.sequential.validation.overlap import OverlapEvidence
from core.system.percentages import format_percent

_MAX_LISTED_EXCLUSIONS = 50
_OVERLAP_TEMPLATES = {
    OverlapEvidence.COHORT_COLUMN: "the cohort column puts {count} of the {total} in its training cohorts",
    OverlapEvidence.PATIENT_VALUES: "about {count} or more of the {total} match its own training patients",
    OverlapEvidence.OUTCOME_COUNTS: "the counts by subtype and outcome match those of its own training patients",
}


def render_validation_report(validation: Validation, recalibrated_validation: Validation | None = None) -> str:
    """Return the content of report.html."""
    sections = build_validation_sections(validation)
    if overlap_text := describe_overlap(validation):
        sections.insert(0, Section("Overlap with training", [overlap_text]))
    if recalibrated_validation:
        sections += [
            Section(f"After recalibration: {section.title.lower()}", section.blocks)
            for section in build_validation_sections(recalibrated_validation)
        ]
    patients = "patients that it has seen: not an external validation" if validation.overlap else "local patients"
    return render_html_report(f"The model {validation.model.name} on {patients}", sections)


def build_validation_sections(validation: Validation) -> list[Section]:
    """Drift and excluded rows are omitted after recalibration, which changes neither."""
    labels = validation.cohort.labels
    majority_accuracy = np.bincount(labels).max() / len(labels)
    curves = [
        compute_reliability_curve(
            f"Stage {stage}", predictions.probabilities[:, 0], predictions.labels == 0, is_independent=True
        )
        # Stage 2 comes first, which gives it the same colour as in the model card.
        for stage, predictions in sorted(validation.stages.items(), key=lambda item: item[0] != 2)
    ]
    sections = [
        Section(
            "Summary",
            [
                describe_validation(validation),
                *describe_findings(validation),
                *list_headline_tables(validation),
                *_describe_baseline(validation),
            ],
        ),
        Section(
            "Calibration",
            [
                f"The probability of {validation.positive_class_label} shown, against what happened. Bars are 95% "
                "intervals. Points above the diagonal mean that the model understates it.",
                plot_reliability(curves),
            ],
        ),
        Section(
            "Coverage",
            [
                "How often the set held the outcome. The target is an average over patients, so it can be met while "
                "the rarer outcome is missed more often.",
                build_coverage_table(validation),
            ],
        ),
        Section(
            "Kept patients",
            [
                f"Always giving the commonest outcome would be right for {format_percent(majority_accuracy)}.",
                build_retention_table(validation),
            ],
        ),
    ]
    if tested := sort_tests(validation.scan_tests):
        introduction = "Each row has every patient with that scan. The summary uses each patient's latest one."
        tables = build_scan_table(tested), build_scan_coverage_table(tested, validation.epsilon)
        sections.append(Section("By scan", [introduction, *tables]))
    return sections if validation.recalibrated else sections + _build_cohort_sections(validation)


def describe_validation(validation: Validation) -> str:
    model, cohort = validation.model, validation.cohort
    sentences = [f"Model {model.name} on {len(cohort.labels)} patients, at ε = {validation.epsilon:g}."]
    if validation.recalibrated:
        sentences.append("Each patient was scored by a copy recalibrated on four fifths of the cohort, without them.")
        sentences += _describe_dropped_fields(validation)
    elif validation.overlap:
        sentences.insert(0, "Not an external validation.")
    else:
        sentences.append("No overlap with its training patients was detected.")
    if cohort.classes != model.classes:
        sentences.append("The outcome is yes or no, so every figure is of pCR against the rest.")
    return " ".join([*sentences, *find_outcome_warnings(cohort.table)])


def describe_overlap(validation: Validation) -> str | None:
    if not (overlap := validation.overlap):
        return None
    evidence = _OVERLAP_TEMPLATES[overlap.evidence].format(
        count=overlap.patient_count, total=len(validation.cohort.labels)
    )
    return (
        f"Model {validation.model.name} has seen some of these patients: {evidence}. "
        "The figures flatter it. Check it on other patients."
    )


def build_card_check(validation: Validation, title: str) -> dict[str, Any]:
    """Return an entry for the "checks" list that a model stores for its card. It holds aggregates only."""
    tables = (*list_headline_tables(validation), build_coverage_table(validation), build_retention_table(validation))
    return {
        "title": title,
        "text": describe_validation(validation),
        "tables": [table.to_dict("records") for table in tables],
    }


def _describe_dropped_fields(validation: Validation) -> list[str]:
    entries = [
        f"{format_field_label(name)} ({format_percent(proportion)})"
        for name, proportion in find_dropped_fields(validation.model, validation.cohort).items()
    ]
    return [f"Known for under half of the patients, and so ignored: {', '.join(entries)}."] if entries else []


def _describe_baseline(validation: Validation) -> list[str]:
    if validation.subtype_baseline is None:
        return []
    patients = "the other local patients" if validation.recalibrated else "the model's training patients"
    return [
        f"Subtype alone gives each patient the rate of {validation.positive_class_label} in that subtype among "
        f"{patients}. Its sets are of {validation.positive_class_label} or not."
    ]


def _build_cohort_sections(validation: Validation) -> list[Section]:
    model, cohort = validation.model, validation.cohort
    drift_section = Section(
        "Drift from training",
        [
            build_population_drift_table(model, cohort),
            describe_missing_fields(model, cohort),
            *build_feature_drift_blocks(model, cohort),
        ],
    )
    notes = cohort.exclusion_notes
    if not notes:
        return [drift_section]
    reasons = build_table({"Reason": note} for note in notes[:_MAX_LISTED_EXCLUSIONS])
    return [drift_section, Section("Left out", [f"{len(notes)} rows are in none of the figures.", reasons])]
