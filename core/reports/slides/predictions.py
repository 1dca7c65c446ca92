"""The three output formats of `slide predict`."""

import json
from collections.abc import Sequence
from typing import Any

import pandas as pd

from core.mil import SlideModel
from core.mil.assessment import SlidePrediction, TrainingSlide
from core.reports.slides.assessment import format_abstention, format_assessment, format_cautions, format_statement
from core.tables import write_csv


def render_predictions_text(predictions: Sequence[SlidePrediction]) -> str:
    """Return one line per prediction, then one per distinct caution."""
    lines = list(map(_format_prediction, predictions))
    cautions = dict.fromkeys(text for prediction in predictions for text in format_cautions(prediction.assessment))
    return "\n".join([*lines, *(f"Caution: {text}" for text in cautions)])


def render_predictions_json(predictions: Sequence[SlidePrediction]) -> str:
    return json.dumps([_encode_prediction(prediction) for prediction in predictions], indent=2, ensure_ascii=False)


def render_predictions_csv(model: SlideModel, predictions: Sequence[SlidePrediction]) -> str:
    table = pd.DataFrame(
        {
            "name": prediction.name,
            "target": model.target_class,
            "probability": prediction.assessment.probability,
            "p_target": prediction.assessment.p_values.get(model.target_class),
            "p_other": prediction.assessment.p_values.get(model.other_class),
            "set": "; ".join(prediction.assessment.prediction_set),
            "statement": format_statement(prediction.assessment),
            "cautions": " ".join(format_cautions(prediction.assessment)),
        }
        for prediction in predictions
    )
    return write_csv(table)


def _format_prediction(prediction: SlidePrediction) -> str:
    suffix = " In the training cohort." if TrainingSlide() in prediction.assessment.cautions else ""
    return f"{prediction.name}: {format_assessment(prediction.assessment)}{suffix}"


def _encode_prediction(prediction: SlidePrediction) -> dict[str, Any]:
    assessment = prediction.assessment
    return {
        "name": prediction.name,
        "slides": prediction.slides,
        "target": assessment.target_class,
        "epsilon": assessment.epsilon,
        "probability": assessment.probability,
        "p_values": assessment.p_values,
        "no_verdict": format_abstention(assessment.abstention) if assessment.abstention else None,
        "cautions": format_cautions(assessment),
        "set": list(assessment.prediction_set),
        "statement": format_statement(assessment),
        "encoding": [{"device": header.device, "precision": header.precision} for header in prediction.headers],
    }
