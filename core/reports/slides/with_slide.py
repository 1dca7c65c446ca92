"""The wording of a case's "with the slide" result, for the page, the PDF, FHIR and the spreadsheet."""

from typing import Any

from core.cases import Case, CaseVersion
from core.cases.entities import format_model_version
from core.fusion import SlideEvidence, WithheldReason, WithSlideResult
from core.sequential import StageResult, get_class_label
from core.sequential.inference.result import join_words
from core.system.percentages import format_percentage

ATTENTION_NOTE = "The map shows which tissue raised or lowered the slide score."
_EMPTY_SET_NOTE = "The set is empty: this result is typical of neither outcome, so it rules out neither."
UNUSED_SLIDES_NOTE = "Slides do not enter this result."


def get_with_slide_stage(version: CaseVersion) -> StageResult | None:
    """Return the result with the slide, unless it is withheld or the stage 2 result under it was withdrawn."""
    return version.with_slide.stage if version.with_slide and version.current_result.stage2 else None


def summarize_with_slide(version: CaseVersion) -> str:
    """Return the probability and set, or the reason that there are none. It is "" if no slide model was applied."""
    if version.with_slide is None:
        return ""
    stage, stage2 = get_with_slide_stage(version), version.current_result.stage2
    if not (stage and stage2):
        return f"No result with the slide: {_describe_withheld_reason(version.with_slide)}"
    return (
        f"With the slide, the probability of pCR is {format_percentage(stage.probability)}, against "
        f"{format_percentage(stage2.probability)} at stage 2. Prediction set with the slide: {stage.set_label}."
    )


def describe_scan_relation(version: CaseVersion) -> str:
    """Return how the result with the slide relates to stage 3, or "" unless the case has both."""
    if not (get_with_slide_stage(version) and version.current_result.stage3):
        return ""
    return (
        "The slide describes the tumour before treatment. Stage 3 is later evidence and does not use the slide; "
        "the two were never tested together, so they are not combined."
    )


def describe_with_slide_basis(version: CaseVersion) -> str:
    """Return where the result with the slide comes from, or "" if there is none."""
    if not (version.with_slide and get_with_slide_stage(version)):
        return ""
    evidence = version.with_slide.evidence
    slides = "1 slide" if len(evidence.slide_ids) == 1 else f"{len(evidence.slide_ids)} slides, pooled"
    return (
        f"Slide model {format_model_version(evidence.model_name, evidence.model_digest)} scored "
        f"{evidence.tile_count:,} tiles of {slides}. Its score is applied on top of stage 2, as fitted on "
        f"{evidence.fusion.patient_count:,} patients, so the figure also reflects their pCR rate. "
        "It has no external validation."
    )


def describe_unscored_slides(case: Case) -> str:
    """Return how many of the linked slides the latest result did not use, or "" if it used all or there is none."""
    if (with_slide := case.latest_version.with_slide) is None:
        return ""
    unscored_count = sum(slide.slide_id not in with_slide.evidence.slide_ids for slide in case.slides)
    return f"Linked slides that are not in this result yet: {unscored_count}." if unscored_count else ""


def describe_slide_evidence(evidence: SlideEvidence | None) -> str:
    """Return the old or new value of a change in a case's history."""
    if evidence is None:
        return "not used"
    return f"{len(evidence.slide_ids)} scored by {format_model_version(evidence.model_name, evidence.model_digest)}"


def list_with_slide_cautions(version: CaseVersion) -> list[str]:
    if not (version.with_slide and (stage := get_with_slide_stage(version))):
        return []
    return [*version.with_slide.evidence.notices, *([] if stage.set else [_EMPTY_SET_NOTE])]


def list_with_slide_notes(version: CaseVersion) -> list[str]:
    """Return the summary, followed by every sentence that qualifies it."""
    notes = (
        summarize_with_slide(version),
        *list_with_slide_cautions(version),
        describe_scan_relation(version),
        describe_with_slide_basis(version),
    )
    return list(filter(None, notes))


def build_with_slide_predictions(version: CaseVersion) -> list[dict[str, Any]]:
    """Return entries of FHIR's RiskAssessment.prediction, with probabilities as percentages."""
    if not (stage := get_with_slide_stage(version)):
        return []
    return [
        {
            "outcome": {"text": f"{get_class_label(outcome)}, with the slide"},
            "probabilityDecimal": round(100 * probability, 1),
            "rationale": f"Stage 2 and the slide: conformal p-value {stage.p_values[outcome]:.4f}, "
            f"{'in' if outcome in stage.set else 'not in'} the prediction set.",
        }
        for outcome, probability in stage.probabilities.items()
    ]


def build_with_slide_columns(version: CaseVersion) -> dict[str, Any]:
    """Return the spreadsheet columns, which are blank for a case without the result."""
    stage, with_slide = get_with_slide_stage(version), version.with_slide
    model = with_slide and format_model_version(with_slide.evidence.model_name, with_slide.evidence.model_digest)
    return {
        "with_slide_probability_pcr": stage and round(stage.probability, 4),
        "with_slide_set": stage and stage.set_label,
        "slide_model": model,
    }


def _describe_withheld_reason(with_slide: WithSlideResult) -> str:
    evidence = with_slide.evidence
    match with_slide.withheld_reason:
        case WithheldReason.SLIDE_MODEL_ABSTAINED:
            return f"the slide model gave no verdict. {' '.join(evidence.notices)}"
        case WithheldReason.OTHER_CLINICAL_MODEL:
            model = format_model_version(evidence.fusion.clinical_model_name, evidence.fusion.clinical_model_digest)
            return f"{evidence.model_name} was fitted on top of the clinical model {model}, and this case uses another."
        case WithheldReason.UNSEEN_SUBTYPE:
            return f"{evidence.model_name} was tested only in {join_words(evidence.fusion.subtypes)} disease."
        case _:
            return "it needs a stage 2 result with known HER2 and hormone-receptor status."
