"""The sections of an evaluation report, some of which a model card repeats."""

from dataclasses import replace

import numpy as np

from core.conformal import DEFAULT_EPSILON, DEFAULT_TAU, FAILURE_PROBABILITY, compute_min_certification_size
from core.metrics.classification import compute_auc
from core.reports.charts import compute_reliability_curve, plot_decision_curve, plot_reliability
from core.reports.document import Section
from core.reports.html import render_html_report
from core.reports.table_models import evaluation_charts, evaluation_tables
from core.reports.table_models.external.sections import (
    build_external_sections,
    describe_external_results,
    describe_stage1_results,
)
from core.reports.table_models.external.summary import summarize_external_results, summarize_reportable_groups
from core.reports.table_models.group_table import build_group_table, label_subgroups
from core.reports.table_models.on_treatment import build_scan_section
from core.reports.table_models.paper_tables import compute_paper_tables, format_paper_table
from core.reports.table_models.set_charts import plot_coverage_by_epsilon, plot_settled_by_epsilon
from core.sequential.evaluation.result_frames import ALL_INPUTS, SUBTYPE_ALONE
from core.sequential.evaluation.results import Evaluation
from core.sequential.evaluation.variant import RetentionRule, Variant
from core.sequential.inference.result import get_class_label
from core.sequential.model.on_treatment.stage import ScanStage
from core.sequential.model.recipes import RECIPES
from core.sequential.training.cohort import MIN_GROUP_SIZE
from core.system.percentages import format_percent

_COVERAGE_GUARANTEES = {
    "split": "The set holds the true outcome for at least 1 - ε of patients, on average over all of them.",
    "class-conditional": "The set holds the true outcome for at least 1 - ε of the patients with each outcome.",
    "ordinal": "As for split calibration, and no set holds the first and last outcomes without the middle one.",
    "cross": "All training patients calibrate. Coverage is usually near 1 - ε; about 1 - 2ε is what is proved.",
}
_GROUPED_COVERAGE_NOTE = (
    "Sets are calibrated on other cohorts and aim at 1 - ε. Nothing guarantees that for a cohort that differs from "
    "them, which is why coverage is measured here."
)
_CALIBRATION_TITLE = "Calibration of the probabilities"
_PAPER_TABLE_TITLES = {4: "one model for everyone", 5: "stage 1 sets", 6: "the sequential model"}
_ERROR_TARGETS = (0.2, 0.3, 0.4)


def describe_coverage_guarantee(variant: Variant, calibration: str) -> str:
    return _GROUPED_COVERAGE_NOTE if variant.is_grouped else _COVERAGE_GUARANTEES[calibration]


def render_evaluation_report(evaluation: Evaluation, stage3: ScanStage | None = None) -> str:
    """Return the content of report.html."""
    title = f"Evaluation of the {evaluation.config.recipe} recipe"
    return render_html_report(
        title, [*build_evaluation_sections(evaluation), *([build_scan_section(stage3)] if stage3 else [])]
    )


def build_evaluation_sections(evaluation: Evaluation) -> list[Section]:
    variant, rule = evaluation.get_variant(), RetentionRule()
    split_variant = evaluation.get_variant(calibration="split")
    sections = [
        *(_build_grouped_sections(evaluation) if evaluation.is_grouped else build_internal_sections(evaluation)),
        Section(
            "What ε does",
            [plot_coverage_by_epsilon(variant, rule.epsilon), plot_settled_by_epsilon(variant, rule.epsilon)],
        ),
        Section(
            "Patient flow, before the gate",
            [
                evaluation_charts.plot_patient_flow(variant, rule),
                evaluation_charts.plot_referral_trade_off(variant, rule),
                evaluation_charts.plot_set_sizes(variant, rule),
                evaluation_charts.plot_confusion_matrix(variant, rule),
            ],
        ),
        Section(
            "Coverage",
            [
                evaluation_charts.plot_coverage(variant, rule, column, stage=2 if variant.is_grouped else 1)
                for column in ("outcome", "subtype")
            ],
        ),
    ]
    if len(alternatives := evaluation_tables.build_alternatives_table(evaluation)) > 1:
        sections.append(Section("Other learners, scores and calibrations", [alternatives]))
    if split_variant.has_column("certified_error"):
        certifications = [describe_certification(split_variant, target) for target in _ERROR_TARGETS]
        sections.append(Section("Learn-then-Test", certifications))
    if RECIPES[evaluation.config.recipe].as_published:
        sections += [
            Section(f"The paper's Table {number}: {_PAPER_TABLE_TITLES[number]}", [format_paper_table(table)])
            for number, table in compute_paper_tables(evaluation).items()
        ]
    return sections


def build_internal_sections(evaluation: Evaluation, *, include_charts: bool = True) -> list[Section]:
    """Return the sections that the card and the report of a random-split evaluation have in common."""
    variant = evaluation.get_variant()
    calibration_blocks = build_calibration_section(variant).blocks if include_charts else []
    return [
        _build_headline_section(evaluation),
        _build_ablation_section(evaluation),
        Section(_CALIBRATION_TITLE, [evaluation_tables.build_calibration_table(variant), *calibration_blocks]),
        build_subgroup_section(evaluation),
    ]


def build_calibration_section(variant: Variant) -> Section:
    """Return the reliability curves and the decision curve."""
    series = [(f"Stage {stage}", variant.probabilities[stage][:, 0]) for stage in (2, 1)]
    is_positive = variant.labels == 0
    if len(variant.classes) == 2:
        curves = [
            compute_reliability_curve(name, values, is_positive, is_independent=variant.is_grouped)
            for name, values in series
        ]
        charts = [plot_reliability(curves)]
    else:
        charts = [evaluation_charts.plot_stage_reliability(variant, stage) for stage in (1, 2)]
    note = (
        "Points on the diagonal mean that the probabilities came true as often as they said. The last chart is the "
        f"net benefit of acting on the probability of {get_class_label(variant.classes[0])}: higher is better, and "
        "acting for no one scores 0."
    )
    return Section(_CALIBRATION_TITLE, [note, *charts, plot_decision_curve(series, is_positive)])


def build_subgroup_section(evaluation: Evaluation) -> Section:
    """A grouped evaluation has its subtypes in a section of their own."""
    groups = evaluation.subgroups
    if not evaluation.is_grouped:
        groups = {"subtype": summarize_reportable_groups(evaluation.get_variant(), "subtype")} | groups
    table = build_group_table("Subgroup", label_subgroups(groups), get_class_label(evaluation.classes[0]))
    note = f"Stage 2, in groups of {MIN_GROUP_SIZE} or more. Coverage is not promised by age, race or scanner."
    return Section("Subgroups", [note] if table.empty else [note, table])


def describe_certification(variant: Variant, error_target: float) -> str:
    """Describe what Learn-then-Test certifies for `error_target`, the maximum error rate among retained patients."""
    is_retained = variant.get_retained_mask(RetentionRule(error_target=error_target))
    if not is_retained.any():
        return (
            f"This cohort is too small, or stage 1 too weak, to certify at most {error_target:.0%} wrong among "
            f"kept patients, so everyone is referred. It would take {compute_min_certification_size(error_target)} "
            "kept calibration patients with no error, and more with any."
        )
    certified_split_count = sum(bool(is_retained[indices].any()) for indices in variant.split_indices)
    error_rate = (variant.stage1_predictions != variant.labels)[is_retained].mean()
    return (
        f"At most {error_target:.0%} wrong among kept patients was certified in {certified_split_count} of "
        f"{len(variant.split_indices)} splits; the promise may fail in {FAILURE_PROBABILITY:.0%} of all splits. "
        f"Overall {format_percent(is_retained.mean(), 1)} of patients were kept, and "
        f"{format_percent(error_rate)} of their answers were wrong."
    )


def describe_full_referral(variant: Variant, rule: RetentionRule) -> str:
    """Explain why `rule`, which has no error target, retains no patient."""
    if variant.get_retained_mask(replace(rule, gate=False)).any():
        reason = "stage 1's answers did not beat always giving the commonest outcome"
    else:
        reason = f"at ε = {rule.epsilon:g} no stage 1 set is small enough"
    # `estimate_auc` would bootstrap an interval, which is not shown, at each move of a slider.
    is_positive, probabilities = variant.labels == 0, variant.probabilities[1][:, 0]
    auc = np.nanmean([compute_auc(is_positive[rows], probabilities[rows]) for rows in variant.split_indices])
    return (
        f"Everyone is referred: {reason}. Before the biopsy the AUC is {auc:.2f}, where 0.5 is chance. "
        "ε still decides how often stage 2's sets settle the outcome, and how often they miss it."
    )


def _build_headline_section(evaluation: Evaluation) -> Section:
    variant = evaluation.get_variant()
    seeds = variant.rows["split"]
    return Section(
        "Performance",
        [
            f"Measured on test patients in {seeds.nunique()} stratified splits (seeds {seeds.min()} to "
            f"{seeds.max()}): 50% to fit, 20% to calibrate, 30% to test, with ε = {DEFAULT_EPSILON} and "
            f"τ = {DEFAULT_TAU}. Intervals resample patients. {_COVERAGE_GUARANTEES[evaluation.config.calibration]} "
            "That is not the accuracy of kept answers, which has its own rows. "
            "The gate was decided inside each training fold.",
            evaluation_tables.build_headline_table(variant),
            "Stage 1's kept answers, before the gate:",
            evaluation_tables.build_retention_table(variant, RetentionRule()),
        ],
    )


def _build_ablation_section(evaluation: Evaluation) -> Section:
    return Section(
        "What each input adds",
        [
            "The same fitted models with inputs hidden, except routine fields alone and subtype alone, which are "
            "refitted. Stage 2 always adds the pathology.",
            evaluation_tables.build_ablation_table(evaluation),
        ],
    )


def _build_grouped_sections(evaluation: Evaluation) -> list[Section]:
    summary, variant = summarize_external_results(evaluation), evaluation.get_variant()
    has_ablations = not set(evaluation.variant_keys["inputs"]) <= {ALL_INPUTS, SUBTYPE_ALONE}
    return [
        Section("Summary", [describe_external_results(summary), describe_stage1_results(summary)]),
        *build_external_sections(summary),
        build_calibration_section(variant),
        *([build_subgroup_section(evaluation)] if evaluation.subgroups else []),
        Section("All figures", [_GROUPED_COVERAGE_NOTE, evaluation_tables.build_headline_table(variant)]),
        *([_build_ablation_section(evaluation)] if has_ablations else []),
    ]
