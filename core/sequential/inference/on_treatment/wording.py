"""The clinical wording of stage 3. It describes a probability, and never what to do about treatment or surgery."""

from collections.abc import Sequence

from core.clinical import VISIT_LABELS, Visit
from core.sequential.inference.on_treatment.checks import ScanFinding, ScanIssue
from core.sequential.inference.result import join_words
from core.sequential.model.on_treatment.scans import Measure
from core.sequential.model.on_treatment.stage import LOCAL_COHORT, VisitModel
from core.system.percentages import format_percent

NO_STAGE2_NOTICE = "The scan during treatment is not used yet: stage 3 builds on the biopsy results."
NO_STAGE3_NOTICE = "The scan during treatment is not used: this model has no stage 3. The model routine has one."
OTHER_SETTINGS_PROBLEM = "A set of on-treatment features was extracted with other settings than in training."
_MEASURE_LABELS = {Measure.SIZE: "diameter", Measure.VOLUME: "volume", Measure.COLUMNS: "site's own measurements"}
_TEMPLATES = {
    ScanIssue.METHODS_DIFFER: (
        "The {visit} scan is not used: it was measured by another method than the baseline, so their ratio would "
        "mislead. Measure both with the same settings."
    ),
    ScanIssue.NO_BASELINE: "The {visit} {measure} is not used: there is no baseline {measure} to compare it with.",
    ScanIssue.NOT_MODELLED: "Not used, because too few training patients had it: the {visit} {measure}.",
    ScanIssue.IMPLAUSIBLE_RATIO: (
        "The change from the baseline to the {visit} {measure} is unusually large. Check both values and their units."
    ),
    ScanIssue.REGROWTH: (
        "The {visit} diameter is at least twice that of an earlier scan. Check the order of the visits: stage 3 "
        "compares only this scan with the baseline."
    ),
    ScanIssue.ONE_METHOD_UNKNOWN: (
        "Only one of the baseline and {visit} scans records how it was measured. Check that both were measured alike."
    ),
    ScanIssue.RADIOMIC_BASELINE: (
        "The baseline size is the major axis from the radiomics. Check that the {visit} size was measured alike."
    ),
}


def join_measure_labels(measures: Sequence[str]) -> str:
    return join_words(_MEASURE_LABELS[Measure(measure)] for measure in measures)


def describe_finding(finding: ScanFinding) -> str:
    measure = _MEASURE_LABELS[finding.measure] if finding.measure else ""
    return _TEMPLATES[finding.issue].format(visit=VISIT_LABELS[finding.visit].lower(), measure=measure)


def describe_unreadable_cell(problem: str) -> str:
    return f"{problem} Stage 3 does not use it."


def describe_fallback(visit: Visit, measures: Sequence[str]) -> str:
    return f"Stage 3 uses the {VISIT_LABELS[visit].lower()} {join_measure_labels(measures)}."


def describe_visit_model(model: VisitModel) -> str:
    """Return the patients behind the figures of `model`, and how it was tested."""
    validation, *external = model.tests
    count = f"{len(validation.labels):,}"
    patients = (
        f"{count} local patients" if validation.cohort == LOCAL_COHORT else f"{count} patients of {validation.cohort}"
    )
    tests = " ".join(
        f"In {test.cohort} it gave a mean probability of {format_percent(test.probabilities.mean())}, "
        f"and {format_percent((test.labels == 0).mean())} was observed."
        for test in external
    )
    inheritance = " Too few local patients had this scan to recalibrate it." if model.is_inherited else ""
    return f"Stage 3 was cross-validated on {patients}. {tests or 'It is untested elsewhere.'}{inheritance}"
