"""The clinical wording of referral decisions, conclusions, changes between stages and a model's basis."""

from collections.abc import Iterable
from functools import cache

from core.clinical import VISIT_LABELS
from core.clinical.feature_blocks import is_radiomic_name
from core.sequential.inference.referral import Conclusion, ReferralDecision, SetRecord
from core.sequential.inference.result import (
    ReferralReason,
    ScanResult,
    StageResult,
    Statement,
    get_class_label,
    join_words,
    list_outcome_labels,
    to_sentence_case,
)
from core.sequential.inference.summary import describe_movement, format_interval, join_field_labels
from core.sequential.model.out_of_sample import MIN_GATE_PATIENTS, AccuracyEstimate
from core.sequential.model.two_stage import ALL_PATIENTS, TwoStageModel
from core.system.percentages import format_percent, format_rounded_percentage

MIN_REMARKED_CHANGE = 5
"""Percentage points between the stages."""
_REFERRAL_HEADLINE = "Biopsy referral."
_EMPTY_SET_HEADLINE = "No outcome fits this patient."
_INPUT_GROUPS = {
    "age": "age",
    "tumour_size_mm": "tumour size",
    **dict.fromkeys(("ct", "cn", "node_status"), "clinical stage"),
}


def describe_referral(decision: ReferralDecision, stage: StageResult, model: TwoStageModel) -> Statement:
    if decision.reason is ReferralReason.EMPTY_SET:
        return Statement(_EMPTY_SET_HEADLINE, "Check the file. Biopsy data needed.")
    inputs, suggestion = _describe_inputs(decision.used_fields, model), stage.suggestion
    verb_suffix = "" if " and " in inputs or inputs.endswith("s") else "s"
    evidence = _describe_record(decision.record, stage)
    if suggestion and decision.accuracy and len(stage.set) == decision.tau == 1:
        evidence = _describe_accuracy(decision.accuracy, f"of its {suggestion} answers were right")
    inseparable = f"{inputs} cannot separate {_join_set(stage)}"

    if decision.reason is ReferralReason.RETAINED:
        if suggestion:
            headline = f"{inputs} suggest{verb_suffix} {suggestion}; no referral from this model."
        elif stage.is_settled:
            headline = "No referral from this model, but the result is uncertain."
        else:
            headline = f"{inseparable}; no referral from this model at τ = {decision.tau}."
        return Statement(headline, _describe_set(stage), evidence)

    if decision.reason is ReferralReason.WIDE_SET:
        cause = f"{inseparable}." if len(stage.set) > 1 else "With τ = 0 every patient is referred."
    else:
        if suggestion:
            finding = f"{inputs} point{verb_suffix} to {suggestion}, but"
        elif stage.is_settled:
            finding = f"{inputs} leave{verb_suffix} only {stage.set_label} in the set, but"
        else:
            finding = f"{inseparable}, and"
        cause = f"{finding} in testing such answers were not reliable enough to stand alone."
        if decision.fails_with_all_fields:
            evidence += " With every field known, such answers did not hold up, so this may be luck."
    return Statement(_REFERRAL_HEADLINE, f"{cause} {_describe_next_step(decision, model)}", evidence)


def describe_conclusion(conclusion: Conclusion, stage: StageResult, *, is_provisional: bool) -> Statement:
    if not stage.set:
        return Statement(_EMPTY_SET_HEADLINE, "Check the inputs.")
    if unknown := conclusion.unknown_strong_fields:
        evidence = f"Accuracy was measured with {join_field_labels(unknown)} known, and may be lower without."
    else:
        evidence = _describe_record(conclusion.record, stage)
    basis = "With the biopsy results so far" if is_provisional else "With the biopsy"
    return Statement(f"{basis}, {_describe_finding(stage)}.", _describe_set(stage), evidence)


def describe_scan_conclusion(record: SetRecord | None, stage: ScanResult) -> Statement:
    if not stage.set:
        return Statement(_EMPTY_SET_HEADLINE, "Check the inputs.")
    headline = f"With the {VISIT_LABELS[stage.visit].lower()} scan, {_describe_finding(stage)}."
    return Statement(headline, _describe_set(stage), _describe_record(record, stage) if record else "")


def _describe_finding(stage: StageResult) -> str:
    if suggestion := stage.suggestion:
        return f"the model suggests {suggestion}"
    return "the result is uncertain" if stage.is_settled else f"the model cannot separate {_join_set(stage)}"


def describe_stage_change(stage1: StageResult, stage2: StageResult, *, uses_regimen: bool) -> str:
    """Return "" if the set is unchanged and the probability moves by under MIN_REMARKED_CHANGE."""
    before, after = round(100 * stage1.probability), round(100 * stage2.probability)
    withdrawn = stage1.suggestion
    if withdrawn and withdrawn == stage2.suggestion:
        withdrawn = None
    if abs(after - before) < MIN_REMARKED_CHANGE and stage1.set == stage2.set and not withdrawn:
        return ""
    return _describe_movement(stage2.target, before, after, uses_regimen) + _describe_new_answer(
        stage1.set, stage2.set, withdrawn
    )


@cache
def _describe_movement(target: str, before: int, after: int, uses_regimen: bool) -> str:
    return f"With the biopsy{' and regimen' if uses_regimen else ''}, {describe_movement(target, before, after)}."


@cache
def _describe_new_answer(stage1_set: tuple[str, ...], stage2_set: tuple[str, ...], withdrawn: str | None) -> str:
    if added := [name for name in stage2_set if name not in stage1_set]:
        outcomes = join_words(list_outcome_labels(added), "or")
        return f" The answer has changed: without the biopsy, the set does not hold {outcomes}."
    return f" The answer has changed: without the biopsy, it is {withdrawn}." if withdrawn else ""


def describe_masked_fields(stage_number: int, fields: Iterable[str]) -> str:
    """Return the notice for known `fields` that the patient's calibrated mask hides."""
    return (
        f"Stage {stage_number}'s set and probabilities do not use {join_field_labels(fields)}: "
        "the model is not calibrated for this combination of unknown fields."
    )


def describe_model_basis(model: TwoStageModel) -> str:
    """Return the patients behind the model's figures, and how it was tested."""
    patients = f"{sum(model.outcome_counts[ALL_PATIENTS].values()):,}"
    # Release 0.1.0 recorded a recalibration only in `source`.
    if "recalibration" in model.metadata or model.metadata["source"].startswith("Recalibrated on"):
        return f"This model was recalibrated on {patients} local patients. It is untested at other hospitals."
    if not model.is_pooled:
        return (
            f"From {patients} patients. The model was tested only on splits of those patients, "
            "so its figures may not hold at other hospitals."
        )
    cohort_count = len(model.metadata.get("cohorts", ()))
    source = f"{patients} patients in {cohort_count} public cohorts" if cohort_count > 1 else f"{patients} patients"
    return f"From {source}. The model was tested on cohorts that it never saw, leaving out each in turn."


def compute_percentage_outside_set(stage: StageResult) -> int:
    """Return the rounded probability of the classes outside the set, consistent with that of the first class."""
    probabilities = stage.probabilities
    if stage.set == (stage.target,):
        return 100 - round(100 * stage.probability)
    return round(100 * sum([value for name, value in probabilities.items() if name not in stage.set]))


def _join_set(stage: StageResult) -> str:
    """A settled set of two classes has one label, so its classes are named apart."""
    return join_words(map(get_class_label, stage.set) if stage.is_settled else list_outcome_labels(stage.set))


def _describe_set(stage: StageResult) -> str:
    """Name each outcome outside the set with its probability, and any conflict between set and probabilities."""
    if not (outside := [name for name in stage.probabilities if name not in stage.set]):
        return "Every outcome is in the set."
    labels = list_outcome_labels(outside)
    subject = to_sentence_case(join_words(labels))
    predicate = "is not in the set; its" if len(labels) == 1 else "are not in the set; their combined"
    sentence = (
        f"{subject} {predicate} probability is {format_rounded_percentage(compute_percentage_outside_set(stage))}."
    )
    return (
        f"The set holds only {stage.set_label}. {sentence}" if stage.is_settled and not stage.suggestion else sentence
    )


def _describe_inputs(fields: tuple[str, ...], model: TwoStageModel) -> str:
    groups = list(dict.fromkeys(_INPUT_GROUPS[name] for name in fields if name in _INPUT_GROUPS))
    other_columns = [name for name in model.feature_names if not is_radiomic_name(name)]
    if len(other_columns) < len(model.feature_names):
        groups = ["MRI", *(group for group in groups if group != _INPUT_GROUPS["tumour_size_mm"])]
    if other_columns:
        groups.append("the site's own measurements")
    return "MRI features" if groups == ["MRI"] else to_sentence_case(join_words(groups or ["the known fields"]))


def _describe_next_step(decision: ReferralDecision, model: TwoStageModel) -> str:
    if model.biopsy_fields:
        next_step = "Enter the pathology results, or refer for core biopsy."
    else:
        next_step = "This model was trained without pathology, so it cannot use biopsy results."
    if decision.helpful_fields:
        return f"{next_step} Adding {join_field_labels(decision.helpful_fields)} may narrow the answer."
    return next_step


def _describe_record(record: SetRecord, stage: StageResult) -> str:
    if len(stage.set) == len(stage.probabilities):
        return f"In testing, {format_percent(record.frequency)} of patients had a set this wide."
    if record.coverage is None:
        return "In testing, no patient had this set."
    return _describe_accuracy(record.coverage, "of such sets held the true outcome")


def _describe_accuracy(estimate: AccuracyEstimate, predicate: str) -> str:
    accuracy, patient_count = estimate
    if patient_count < MIN_GATE_PATIENTS:
        return f"In testing, too few patients ({patient_count}) had such a result to measure its accuracy."
    return (
        f"In testing, {format_percent(accuracy.value)} {predicate} (95% interval "
        f"{format_interval(accuracy.low, accuracy.high)}, {patient_count:,} patients). "
        "That is an average, not this patient's probability."
    )
