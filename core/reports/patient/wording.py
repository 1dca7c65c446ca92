"""The text for a case's state, answer, inputs and changes, shared by views, commands and reports."""

from collections.abc import Iterable

from core.cases import (
    INPUT_AVAILABILITIES,
    Case,
    CaseState,
    Change,
    ChangeKind,
    Setting,
    format_local_time,
)
from core.cases.scoring_rules import SCORING_REVISION
from core.clinical import FIELD_SPECS, Availability, format_reported_value, list_field_specs
from core.clinical.merging import Record
from core.clinical.visits import STAGE3_FIELDS
from core.reports.percent_rounding import round_to_percentages
from core.sequential import PatientResult, RegimenEstimate, get_class_label
from core.sequential.inference.summary import (
    REGIMEN_COMPARISON_NOTE,
    describe_probability,
    format_interval,
    format_probability,
)
from core.system.percentages import format_percentage

STATE_LABELS = {
    CaseState.AWAITING_BIOPSY: "Awaiting biopsy",
    CaseState.ISH_PENDING: "ISH pending",
    CaseState.PROVISIONAL: "Provisional",
    CaseState.COMPLETE: "Complete",
    CaseState.BLOCKED: "Blocked",
}
SYNTHETIC_NOTICE = "Synthetic example, not a real patient."
_SETTING_LABELS = {
    Setting.MODEL: "Model",
    Setting.EPSILON: "ε",
    Setting.TAU: "τ",
    Setting.SCORING_REVISION: "Scoring rules",
    Setting.SLIDES: "Slides",
}


def describe_inputs(record: Record) -> list[tuple[str, str]]:
    """Return (label, value) for each input field, even if unknown, for each known scan, then the feature count."""
    fields, unreadable_names = record["fields"], record["field_problems"]
    inputs = [
        (spec.label, "unreadable" if spec.name in unreadable_names else format_reported_value(spec.name, fields))
        for spec in list_field_specs(*INPUT_AVAILABILITIES)
        if spec.name not in STAGE3_FIELDS or spec.name in unreadable_names or fields.get(spec.name) is not None
    ]
    feature_count = sum(value is not None for value in record["features"].values())
    return [*inputs, ("Numeric features", f"{feature_count:,}" if feature_count else "none")]


def describe_surgical_results(record: Record) -> list[tuple[str, str]]:
    """Return (label, value) for each known result of surgery."""
    return [
        (f"{spec.label} at surgery", get_class_label(value) if spec.name == "outcome" else value)
        for spec in list_field_specs(Availability.SURGERY)
        if (value := record["fields"][spec.name]) is not None
    ]


def describe_answer(result: PatientResult) -> str:
    """Return the probability and the headline, or the reasons that there is no prediction."""
    if result.last_stage is None:
        return " ".join(result.problems)
    return f"{describe_probability(result)} {result.statement.headline}"


def describe_pre_biopsy_answer(case: Case) -> str:
    """Quote the stored answer from before the biopsy. Return "" if none was given or the biopsy is still awaited."""
    if not ((version := case.pre_biopsy_version) and (stage := version.result.stage1)):
        return ""
    return (
        f"The answer given before the biopsy (version {version.number}, {format_local_time(version.scored_at)}): "
        f"{get_class_label(stage.target)} {format_probability(stage)}. {version.result.statement.headline}"
    )


def list_case_notices(case: Case) -> list[str]:
    """Return the notices about a result that is from an earlier release, or was computed after surgery."""
    version, preoperative = case.latest_version, case.last_preoperative_version
    if preoperative and preoperative.scored_at != version.scored_at:
        return [
            "An input changed after a result of surgery was recorded, so the case was scored again. "
            f"The prediction given before surgery (version {preoperative.number}, "
            f"{format_local_time(preoperative.scored_at)}): {describe_answer(preoperative.current_result)}"
        ]
    if version.is_result_withdrawn:
        return ["An earlier release gave this patient a prediction. It does not apply, and is kept in the history."]
    if version.scoring_revision != SCORING_REVISION and version.result.last_stage:
        return ["This result is from an earlier release, which gave no interval."]
    return []


def describe_regimen_support(estimate: RegimenEstimate) -> str:
    cohorts = "1 cohort" if estimate.cohort_count == 1 else f"{estimate.cohort_count} cohorts"
    return f"{estimate.patient_count:,} patients, {cohorts}"


def describe_regimen_estimates(estimates: Iterable[RegimenEstimate]) -> str:
    """Return the regimen panel as text with its caveat, or "" if it is empty."""
    sentences = [
        f"{estimate.label}: {format_percentage(estimate.probability)} "
        f"({format_interval(estimate.low, estimate.high)}; {describe_regimen_support(estimate)})."
        for estimate in estimates
    ]
    return " ".join(["Probability of pCR by regimen.", *sentences, REGIMEN_COMPARISON_NOTE]) if sentences else ""


def describe_outcomes(result: PatientResult) -> list[str]:
    """Return a line per class with the last stage's probability and p-value; none for a blocked result."""
    if (stage := result.last_stage) is None:
        return []
    return [
        f"{get_class_label(outcome)}: probability {percentage}%, p-value {stage.p_values[outcome]:.3f}, "
        f"{'in' if outcome in stage.set else 'not in'} the set"
        for outcome, percentage in round_to_percentages(stage.probabilities).items()
    ]


def describe_change(change: Change) -> str:
    if change.restores_withdrawn_value:
        old_text = "withdrawn"
    elif change.old_value is None and change.new_value is None:
        old_text = "unreadable"
    else:
        old_text = _format_changed_value(change.old_value)
    return f"{_get_change_label(change)}: {old_text} → {_format_changed_value(change.new_value)}"


def describe_changes(changes: Iterable[Change], max_count: int = 8) -> str:
    """Return one line with corrections first. Changes beyond `max_count` are only counted."""
    sorted_changes = sorted(changes, key=lambda change: not change.is_correction)
    descriptions = list(map(describe_change, sorted_changes[:max_count]))
    if len(sorted_changes) > max_count:
        descriptions.append(f"and {len(sorted_changes) - max_count:,} more")
    return "; ".join(descriptions)


def _get_change_label(change: Change) -> str:
    if change.kind is ChangeKind.SETTING:
        return _SETTING_LABELS[Setting(change.name)]
    return FIELD_SPECS[change.name].label if change.kind is ChangeKind.FIELD else change.name


def _format_changed_value(value: object) -> str:
    """Keep full precision: `format_value` rounds, which could hide the difference."""
    if value is None:
        return "unknown"
    return f"{value:.10g}" if isinstance(value, float) else str(value)
