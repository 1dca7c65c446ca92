"""The sections that open the card and the report of a grouped evaluation."""

from core.conformal import DEFAULT_EPSILON
from core.reports.document import Block, Preformatted, Section
from core.reports.forest_plot import draw_forest_as_text
from core.reports.table_models.external.summary import ExternalSummary
from core.reports.table_models.external.tables import build_auc_forest, build_baseline_table, build_calibration_forest
from core.reports.table_models.group_table import build_group_table
from core.sequential.training.cohort import MIN_GROUP_SIZE
from core.system.percentages import format_percent


def describe_external_results(summary: ExternalSummary) -> str:
    overall, label = summary.overall, summary.positive_label
    baseline = f", against {summary.baseline.auc.value:.3f} for subtype alone" if summary.baseline else ""
    worst = summary.worst_subtype
    worst_coverage = f", and for {format_percent(worst.coverage.value)} in the worst subtype" if worst else ""
    return (
        f"Tested on {overall.patient_count:,} patients of {summary.cohort_count} cohorts, each cohort by a model "
        f"fitted without it. With the biopsy, the AUC for {label} was {overall.auc}{baseline}. The mean probability "
        f"was {format_percent(overall.mean_probability, 1)}, and {format_percent(overall.observed.value, 1)} had "
        f"{label}. At ε = {DEFAULT_EPSILON}, the set held the outcome for {format_percent(overall.coverage.value)} of "
        f"patients{worst_coverage}."
    )


def describe_stage1_results(summary: ExternalSummary) -> str:
    if summary.retention_rate:
        retention = f"{format_percent(summary.retention_rate, 1)} of patients were kept at stage 1, with the gate"
    else:
        retention = "no answer was reliable enough to stand alone, so every patient was referred"
    return f"Before the biopsy the AUC was {summary.stage1.auc}, where 0.5 is chance, and {retention}."


def describe_set_limits(summary: ExternalSummary) -> str:
    label, outside_rate = summary.positive_label, summary.positive_rate_outside_set
    text = f"Coverage averages over outcomes. Of patients who had {label}, {summary.positive_coverage.format_percent()}"
    if outside_rate.value >= 0:  # NaN if every set holds the first class.
        return f"{text} had it in their set. Where it was not in the set, {outside_rate.format_percent()} still had it."
    return f"{text} had it in their set."


def build_external_sections(summary: ExternalSummary, *, include_charts: bool = True) -> list[Section]:
    label, auc_forest = summary.positive_label, build_auc_forest(summary)
    forest_plots: list[Block] = (
        [auc_forest, build_calibration_forest(summary)]
        if include_charts
        else [Preformatted(draw_forest_as_text(auc_forest))]
    )
    legend = (
        f"Coverage is the share of sets that hold the outcome. A settled set holds {label} or the rest, but not both. "
        "A lower Brier score is better. Intervals are 95% and resample patients, not cohorts."
    )
    if summary.baseline:
        legend += " Subtype alone gives all patients of a subtype one set, which makes its sets wide."
    cohort_blocks: list[Block] = [*forest_plots, build_group_table("Cohort", summary.cohorts, label)]
    if omitted_count := summary.cohort_count - len(summary.cohorts):
        cohort_blocks.append(f"Not listed, having under {MIN_GROUP_SIZE} patients: {omitted_count} of the cohorts.")
    return [
        Section("Beside subtype alone" if summary.baseline else "By stage", [build_baseline_table(summary), legend]),
        Section("Each cohort left out", cohort_blocks),
        Section("By subtype", [build_group_table("Subtype", summary.subtypes, label), describe_set_limits(summary)]),
    ]
