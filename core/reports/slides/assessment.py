"""The wording of slide assessments."""

from core.conformal import describe_calibration_shortfall
from core.mil.assessment import (
    Abstention,
    Assessment,
    Caution,
    ChanceLevelAuc,
    ColourProfileMismatch,
    DemoModel,
    InvalidInput,
    OutOfDistribution,
    SmallCalibrationSet,
    TooFewTiles,
    TrainingSlide,
    UnverifiedFeatureSource,
)
from core.system.percentages import format_percentage


def format_statement(assessment: Assessment) -> str:
    if assessment.abstention:
        return f"No verdict. {format_abstention(assessment.abstention)}"
    prediction_set = f"The prediction set at ε = {assessment.epsilon:g}"
    match assessment.prediction_set:
        case []:
            return f"{prediction_set} is empty: this slide is typical of neither outcome, so there is no answer."
        case [class_name]:
            return f"{prediction_set} holds one outcome: {class_name}."
        case _:
            return f"{prediction_set} holds both outcomes: this slide cannot separate them."


def format_assessment(assessment: Assessment) -> str:
    """Return the probability and p-values, if there are any, followed by the statement."""
    statement = format_statement(assessment)
    if assessment.probability is None:
        return statement
    p_values = ", ".join(f"{class_name} {p_value:.3f}" for class_name, p_value in assessment.p_values.items())
    chance = format_percentage(assessment.probability)
    return f"Chance of {assessment.target_class} {chance} (p-values: {p_values}). {statement}"


def format_abstention(abstention: Abstention) -> str:
    match abstention:
        case DemoModel():
            return "This model is a demonstration: it only draws a map."
        case TooFewTiles(tile_count, min_tile_count):
            return f"There is too little tissue: {tile_count} tiles, and the model needs {min_tile_count}."
        case OutOfDistribution():
            return "This slide is unlike those the model was trained on. Check the tissue, stain, scanner and scale."
        case ChanceLevelAuc(auc):
            return f"This model was not shown to beat chance: its AUC is {auc}."
        case InvalidInput(message):
            return message


def format_cautions(assessment: Assessment) -> list[str]:
    return [_format_caution(caution, assessment.epsilon) for caution in assessment.cautions]


def _format_caution(caution: Caution, epsilon: float) -> str:
    match caution:
        case SmallCalibrationSet(class_name, patient_count):
            return describe_calibration_shortfall(patient_count, epsilon, class_name) or ""
        case ColourProfileMismatch():
            return (
                "The model or these features are from release 0.1.0, which ignored scanners' colour profiles, and "
                "the other applied them. The result may be shifted: encode the slides again and retrain the model."
            )
        case UnverifiedFeatureSource():
            return "The features or the model do not record their encoder and scale, so they may not match."
        case TrainingSlide():
            return "A slide was in this model's training cohort, so its result is optimistic."
