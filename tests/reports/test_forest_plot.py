import math
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from core.metrics.intervals import Estimate
from core.reports.forest_plot import ForestPlot, ForestRow, draw_forest_as_text, render_forest_html

PLOT = ForestPlot(
    rows=[
        ForestRow("<b>A</b>", Estimate(0.6, 0.4, 0.7), comparison=0.55),
        ForestRow("B", Estimate(math.nan, math.nan, math.nan)),
        ForestRow("All", Estimate(0.7, 0.66, 0.8), is_total=True),
    ],
    title="AUC",
    estimate_name="Model",
    reference=0.5,
    is_percentage=False,
)


def test_text_marks_estimate_interval_and_reference():
    assert draw_forest_as_text(PLOT).splitlines() == [
        "          0.40             0.80  AUC",
        "<b>A</b>  -----|----o-----       0.60 (0.40 to 0.70)",
        "B              |                 none",
        "All            |       --#-----  0.70 (0.66 to 0.80)",
    ]


def test_html_escapes_labels_and_positions_the_marks():
    rows = ElementTree.fromstring(f"<div>{render_forest_html(PLOT)}</div>").findall(".//tbody/tr")
    assert [[cell.text for cell in row] for row in rows] == [
        ["<b>A</b>", None, "0.60", "0.55"],
        ["B", None, "none", "none"],
        ["All", None, "0.70", "none"],
    ]
    styles = [{mark.get("class"): mark.get("style") for mark in row.iter("i")} for row in rows]
    assert styles[0] == {
        "gridline": "left:100.0%",
        "reference": "left:25.0%",
        "interval": "left:0.0%;width:75.0%",
        "estimate": "left:50.0%",
        "comparison": "left:37.5%",
    }
    assert styles[1].keys() == {"gridline", "reference"}


@pytest.mark.parametrize(
    ("estimate", "expected_ticks"),
    [
        (Estimate(0.5, 0.01, 0.99), [0, 0.2, 0.4, 0.6, 0.8, 1]),
        (Estimate(1, 1, 1), [0.98, 1]),
        (Estimate(0, 0, 0), [0, 0.02]),
        (Estimate(math.nan, math.nan, math.nan), [0, 0.2, 0.4, 0.6, 0.8, 1]),
    ],
)
def test_axis_has_a_width_and_stays_between_0_and_1(estimate, expected_ticks):
    assert replace(PLOT, rows=[ForestRow("A", estimate)], reference=None).list_ticks() == pytest.approx(expected_ticks)
