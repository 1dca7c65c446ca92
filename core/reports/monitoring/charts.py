"""The charts of the monitoring report."""

from collections.abc import Mapping, Sequence
from html import escape

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from core.metrics.intervals import Estimate
from core.monitoring import DriftKind, DriftTest, Performance
from core.reports.charts import (
    PERCENT_AXIS,
    REFERENCE_LINE,
    build_error_bars,
    build_figure,
    compute_reliability_curve,
    plot_reliability,
)
from core.reports.palette import BLUE, ORANGE, SERIES_COLOURS

_MAX_POINT_COUNT = 500
_DRIFT_LABELS = {
    DriftKind.MORE_PCR: "More pCR",
    DriftKind.FEWER_PCR: "Less pCR",
    DriftKind.LOW_COVERAGE: "Low coverage",
}


def plot_calibration(rows: pd.DataFrame) -> go.Figure:
    probabilities, is_pcr = rows["probability"].to_numpy(), rows["is_pcr"].to_numpy()
    return plot_reliability([compute_reliability_curve("", probabilities, is_pcr, is_independent=True)])


def plot_pcr_by_group(groups: Mapping[str, Performance]) -> go.Figure:
    observed = [performance.observed for performance in groups.values()]
    predicted = [performance.mean_probability for performance in groups.values()]
    return _plot_against_reference(list(groups), "pCR", ("Had pCR", observed), ("Mean chance shown", predicted))


def plot_coverage_by_group(groups: Mapping[str, Performance]) -> go.Figure:
    coverage = [performance.coverage for performance in groups.values()]
    targets = [performance.target_coverage for performance in groups.values()]
    return _plot_against_reference(list(groups), "Coverage", ("Set held the outcome", coverage), ("Target", targets))


def plot_drift(tests: Sequence[DriftTest]) -> go.Figure:
    """Plot, for each kind, the strongest evidence among all cases and the subtypes. `tests[0]` is of all cases."""
    index = tests[0].rows.index
    case_numbers = np.arange(1, len(index) + 1)
    bins = np.array_split(np.arange(len(index)), min(_MAX_POINT_COUNT, len(index)))
    traces = [go.Scatter(x=[0, len(index)], y=[1, 1], name="Alert", mode="lines", line=REFERENCE_LINE)]
    for colour, (kind, label) in zip(SERIES_COLOURS, _DRIFT_LABELS.items(), strict=False):
        columns = [pd.Series(test.progress, test.rows.index).reindex(index) for test in tests if test.kind is kind]
        strongest = pd.concat(columns, axis=1).ffill().max(axis=1).clip(0, 1.5).to_numpy()
        x, y = [case_numbers[rows[-1]] for rows in bins], [strongest[rows].max() for rows in bins]
        traces.append(go.Scatter(x=x, y=y, name=label, mode="lines", line_color=colour))
    y_axis = {"title": "Evidence of drift", "range": [-0.03, 1.55], "tickvals": [0, 1], "ticktext": ["None", "Alert"]}
    return build_figure(traces, {"title": "Outcomes, in the order recorded"}, y_axis)


def _plot_against_reference(
    labels: Sequence[str], title: str, measured: tuple[str, Sequence[Estimate]], reference: tuple[str, Sequence[float]]
) -> go.Figure:
    x, (measured_name, estimates) = list(map(escape, labels)), measured
    values = [estimate.value for estimate in estimates]
    error_bars = build_error_bars(values, [(estimate.low, estimate.high) for estimate in estimates])
    marker = {"color": BLUE, "size": 10}
    reference_marker = {"symbol": "line-ew", "size": 22, "line": {"color": ORANGE, "width": 2.5}}
    traces = [
        go.Scatter(x=x, y=values, error_y=error_bars, name=measured_name, mode="markers", marker=marker),
        go.Scatter(x=x, y=list(reference[1]), name=reference[0], mode="markers", marker=reference_marker),
    ]
    return build_figure(traces, {"type": "category"}, PERCENT_AXIS | {"title": title, "range": [-0.02, 1.02]})
