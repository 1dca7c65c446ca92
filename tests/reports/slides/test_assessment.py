import pytest

from core.metrics.intervals import Estimate
from core.mil.assessment import (
    Assessment,
    ChanceLevelAuc,
    DemoModel,
    OutOfDistribution,
    SmallCalibrationSet,
    TooFewTiles,
)
from core.reports.slides.assessment import format_cautions, format_statement


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"prediction_set": ("pCR",)}, "The prediction set at ε = 0.1 holds one outcome: pCR."),
        ({"prediction_set": ("pCR", "RD")}, "holds both outcomes"),
        ({"prediction_set": ()}, "typical of neither outcome"),
        ({"abstention": DemoModel()}, "No verdict. This model is a demonstration"),
        ({"abstention": TooFewTiles(3, 15)}, "too little tissue: 3 tiles, and the model needs 15"),
        ({"abstention": ChanceLevelAuc(Estimate(0.48, 0.36, 0.6))}, "No verdict. This model was not shown to beat"),
        ({"abstention": OutOfDistribution()}, "unlike those the model was trained on"),
    ],
)
def test_statement(fields, text):
    assert text in format_statement(Assessment("pCR", 0.1, **fields))


def test_small_calibration_set_caution_names_required_size():
    [text] = format_cautions(Assessment("pCR", 0.001, cautions=(SmallCalibrationSet("pCR", 75),)))
    assert "needs 999" in text and "75" in text
