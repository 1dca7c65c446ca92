"""The sentences that lead a result on the page, in the PDF, in the worklist and in tables.

They read only the result, so they also describe a stored one. Each returns "" if it has nothing to say.
"""

from collections.abc import Iterable, Sequence

from core.clinical import FIELD_SPECS, SCAN_FIELDS, VISIT_LABELS, Visit, format_value
from core.clinical.model_fields import get_field_label, is_site_field
from core.sequential.inference.result import PatientResult, ScanMeasurement, StageResult, get_class_label, join_words
from core.sequential.model.inputs import RECEPTORS
from core.system.percentages import format_percentage, format_rounded_percentage, join_range

REGIMEN_COMPARISON_NOTE = (
    "This describes past cohorts. Their patients were not randomised between these regimens, "
    "so it does not show which is better and is not advice."
)
SCAN_NOTE = "A scan can miss residual disease: only pathology at surgery shows the response."


def format_interval(low: float, high: float) -> str:
    return join_range(format_percentage(low), format_percentage(high))


def format_probability(stage: StageResult) -> str:
    """Return the first class's probability for a table cell, such as "34% (22% to 48%)"."""
    text, interval = format_percentage(stage.probability), stage.probability_interval
    return f"{text} ({format_interval(*interval)})" if interval else text


def format_field_label(name: str) -> str:
    """Return a field's label as it appears in the middle of a sentence."""
    label = get_field_label(name)
    if is_site_field(name):
        return label
    first_word = label.split()[0].rstrip(",")
    return label[0].lower() + label[1:] if first_word.replace("-", "").isalpha() and first_word[1:].islower() else label


def join_field_labels(names: Iterable[str], conjunction: str = "and") -> str:
    return join_words(map(format_field_label, names), conjunction)


def format_probability_title(result: PatientResult) -> str:
    if not (stage := result.last_stage):
        return "No prediction"
    title = f"{'Provisional probability' if result.provisional else 'Probability'} of {get_class_label(stage.target)}"
    if result.stage3:
        return f"{title} with the {VISIT_LABELS[result.stage3.visit].lower()} scan"
    return title if result.stage2 else f"{title} before the biopsy"


def describe_probability(result: PatientResult) -> str:
    """Return the lead sentence, such as "Probability of pCR: 34% (95% interval 22% to 48%)."."""
    title = format_probability_title(result)
    if not (stage := result.last_stage):
        return f"{title}."
    interval = f" (95% interval {format_interval(*stage.probability_interval)})" if stage.probability_interval else ""
    return f"{title}: {format_percentage(stage.probability)}{interval}."


def describe_provisional(result: PatientResult) -> str:
    if not result.provisional:
        return ""
    return "Provisional: the subtype is not settled until both HER2 and hormone-receptor status are known."


def get_stage_title(result: PatientResult, number: int) -> str:
    if number == 3 and result.stage3:
        return f"With the {VISIT_LABELS[result.stage3.visit].lower()} scan"
    return ("Before the biopsy", "With the biopsy", "With a scan during treatment")[number - 1]


def describe_movement(target: str, before: int, after: int) -> str:
    """`before` and `after` are percentages."""
    movement = f"{'rises' if after > before else 'falls'} from {format_rounded_percentage(before)} to"
    verb = "stays at" if after == before else movement
    return f"the probability of {get_class_label(target)} {verb} {format_rounded_percentage(after)}"


def describe_scan_change(result: PatientResult) -> str:
    if not (result.stage2 and result.stage3):
        return ""
    before, after = (round(100 * stage.probability) for stage in (result.stage2, result.stage3))
    return f"{get_stage_title(result, 3)}, {describe_movement(result.stage3.target, before, after)}. {SCAN_NOTE}"


def format_scan(scan: ScanMeasurement, baseline: ScanMeasurement) -> list[str]:
    """Return a text for the diameter and one for the volume, where known, such as "12 mm (-68%)"."""
    texts = []
    for value, reference, name in zip(scan[1:], baseline[1:], SCAN_FIELDS[scan.visit][:2], strict=True):
        if value is not None:
            # Only a tumour that is gone reads as -100%.
            has_change = reference and baseline.visit is Visit.BASELINE and scan.visit is not Visit.BASELINE
            change = f" ({max(value / reference, 0.01 if value else 0) - 1:+z.0%})" if reference and has_change else ""
            texts.append(format_value(name, value) + change)
    return texts


def compute_course_heights(course: Sequence[ScanMeasurement]) -> dict[Visit, float]:
    """Return each visit's diameter as a proportion of the largest, or its volume if more visits have one."""
    sizes = {scan.visit: scan.size_mm for scan in course if scan.size_mm is not None}
    volumes = {scan.visit: scan.volume_ml for scan in course if scan.volume_ml is not None}
    values = max(sizes, volumes, key=len)
    return {visit: value / (max(values.values()) or 1) for visit, value in values.items()}


def describe_course(result: PatientResult) -> str:
    if not (result.stage3 and (course := result.stage3.course)):
        return ""
    scans = (f"{VISIT_LABELS[scan.visit].lower()} {', '.join(format_scan(scan, course[0]))}" for scan in course)
    return f"Tumour size over time: {'; '.join(scans)}."


def describe_basis(result: PatientResult) -> str:
    return f"{result.model_basis} {result.stage3.basis}" if result.stage3 else result.model_basis


def describe_subtype_range(result: PatientResult) -> str:
    if result.stage3 or not (probabilities := result.probability_by_subtype):
        return ""
    lowest, *_, highest = (
        f"{format_percentage(probabilities[subtype])} ({subtype})"
        for subtype in sorted(probabilities, key=probabilities.__getitem__)
    )
    receptors = "remaining receptor results" if result.stage2 else "receptor results"
    return f"The {receptors} could move the probability to between {lowest} and {highest}."


def describe_regimen(result: PatientResult) -> str:
    if not (regimen := result.regimen):
        return ""
    if regimen.is_assumed:
        return f"No regimen was given, so this assumes standard {regimen.label}."
    if not result.stage2 and "regimen" not in result.ignored_fields:
        return f"Planned regimen: {regimen.label}. Until the biopsy results are in, standard treatment is assumed."
    return f"Planned regimen: {regimen.label}."


def describe_ignored_fields(result: PatientResult) -> str:
    return describe_unused_inputs(result.ignored_fields)


def describe_unused_inputs(fields: Iterable[str]) -> str:
    unused, status_only = [], []
    for name in fields:
        if (parent := FIELD_SPECS[name].detail_of) in RECEPTORS:
            status_only.append(parent)
        else:
            unused.append(name)
    sentences = [f"Given, but not used by this model: {join_field_labels(unused)}."] if unused else []
    if status_only:
        receptors = join_field_labels(dict.fromkeys(status_only))
        sentences.append(f"This model reads {receptors} only as positive or negative, not by percentage or score.")
    return " ".join(sentences)


def list_remarks(result: PatientResult) -> list[str]:
    """Return the sentences that qualify the probability, in reading order."""
    remarks = (
        describe_provisional(result),
        result.stage_change,
        describe_scan_change(result),
        describe_subtype_range(result),
        describe_regimen(result),
        describe_ignored_fields(result),
    )
    return list(filter(None, remarks))


def describe_unknown_fields(stage: StageResult) -> str:
    """Leave out the regimen, for which a blank has a meaning, and fields that follow from others."""
    names = [name for name in stage.unknown if name not in ("regimen", "hr", "node_status")]
    return f"Unknown: {join_field_labels(names)}." if names else ""
