"""Charts shared by table and slide models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import plotly.graph_objects as go

from core.metrics.intervals import estimate_wilson_proportion
from core.reports.palette import BLUE, GREY, SERIES_COLOURS
from core.system.arrays import BoolArray, FloatArray

PERCENT_AXIS = {"tickformat": ".0%"}
REFERENCE_LINE = {"color": GREY, "dash": "dot", "width": 1.5}
_RELIABILITY_BIN_COUNT = 6


@dataclass(frozen=True)
class ReliabilityCurve:
    """The mean predicted probability and the observed proportion of each bin."""

    name: str
    predicted: Sequence[float]
    observed: Sequence[float]
    intervals: Sequence[tuple[float, float]] = ()
    """The lower and upper bound of each observed proportion, if error bars are to be drawn."""


def build_figure(
    traces: list[Any], x_axis: Mapping[str, Any], y_axis: Mapping[str, Any], height_px: int = 320, **layout: Any
) -> go.Figure:
    """Return a figure in the product's style: legend on top, no zooming. `layout` overrides the style."""
    axis_defaults = {"fixedrange": True, "automargin": True, "zeroline": False}
    layout_defaults = {
        "xaxis": axis_defaults | dict(x_axis),
        "yaxis": axis_defaults | dict(y_axis),
        "height": height_px,
        "margin": {"l": 8, "r": 16, "t": 32, "b": 8},
        "legend": {"orientation": "h", "yanchor": "bottom", "y": 1.02, "x": 0},
    }
    return go.Figure(traces, layout_defaults | layout)


def build_error_bars(values: Sequence[float], intervals: Sequence[tuple[float, float]]) -> dict[str, Any]:
    """Return Plotly's `error_y` for `values` with the (lower, upper) bounds in `intervals`."""
    return {
        "array": [upper - value for value, (_, upper) in zip(values, intervals, strict=True)],
        "arrayminus": [value - lower for value, (lower, _) in zip(values, intervals, strict=True)],
        "thickness": 1.8,
        "width": 0,
    }


def compute_reliability_curve(
    name: str, probabilities: FloatArray, y_true: BoolArray, *, is_independent: bool = False
) -> ReliabilityCurve:
    """Bin `probabilities` by rank. Equal values share a bin, so the curve does not depend on the order of the rows.

    Set `is_independent` if each row is a different patient, to add Wilson's intervals.
    """
    ranks = np.searchsorted(np.sort(probabilities), probabilities)
    bin_indices = ranks * _RELIABILITY_BIN_COUNT // len(probabilities)
    masks = [bin_indices == index for index in np.unique(bin_indices)]
    estimates = [estimate_wilson_proportion(y_true[mask]) for mask in masks]
    return ReliabilityCurve(
        name,
        predicted=[float(probabilities[mask].mean()) for mask in masks],
        observed=[estimate.value for estimate in estimates],
        intervals=[(estimate.low, estimate.high) for estimate in estimates] if is_independent else (),
    )


def plot_reliability(curves: Sequence[ReliabilityCurve]) -> go.Figure:
    """A curve with an empty name has no legend entry."""
    traces = [go.Scatter(x=[0, 1], y=[0, 1], mode="lines", line=REFERENCE_LINE, showlegend=False, hoverinfo="skip")]
    traces += [
        go.Scatter(
            x=curve.predicted,
            y=curve.observed,
            error_y=build_error_bars(curve.observed, curve.intervals) if curve.intervals else None,
            name=escape(curve.name),
            showlegend=bool(curve.name),
            mode="lines+markers",
            line_color=colour,
            marker_size=8,
            cliponaxis=False,
        )
        for colour, curve in zip(SERIES_COLOURS, curves, strict=False)
    ]
    axis = PERCENT_AXIS | {"range": [0, 1]}
    return build_figure(traces, axis | {"title": "Chance shown"}, axis | {"title": "Share who had the outcome"}, 360)


def compute_net_benefit(y_pred: BoolArray, y_true: BoolArray, threshold: float) -> float:
    """Return true positives minus false positives weighted by the odds of `threshold`, per patient.

    See Vickers and Elkin (2006).
    """
    return float((y_pred & y_true).mean() - (y_pred & ~y_true).mean() * threshold / (1 - threshold))


def plot_decision_curve(series: Sequence[tuple[str, FloatArray]], y_true: BoolArray) -> go.Figure:
    """Plot the net benefit of each (name, probabilities) pair in `series`, and of treating everyone."""
    thresholds = np.linspace(0.05, 0.75, 29)

    def build_trace(name: str, probabilities: FloatArray, line: Mapping[str, object]) -> go.Scatter:
        benefits = [compute_net_benefit(probabilities >= threshold, y_true, threshold) for threshold in thresholds]
        return go.Scatter(x=thresholds, y=benefits, name=escape(name), mode="lines", line=line)

    traces = [
        build_trace(name, probabilities, {"color": colour})
        for colour, (name, probabilities) in zip(SERIES_COLOURS, series, strict=False)
    ]
    traces.append(build_trace("Assume it for everyone", np.ones(len(y_true)), REFERENCE_LINE))
    y_axis = {"title": "Net benefit", "range": [-0.05, y_true.mean() + 0.03], "zeroline": True}
    return build_figure(traces, PERCENT_AXIS | {"title": "Chance at which you would act"}, y_axis, 360)


def plot_ranked_bars(values: Mapping[str, float], axis_title: str) -> go.Figure:
    """Plot one horizontal bar for each item of `values`, from top to bottom."""
    bars = go.Bar(x=list(values.values()), y=list(map(escape, values)), orientation="h", marker_color=BLUE)
    return build_figure([bars], {"title": axis_title}, {"autorange": "reversed"}, 90 + 26 * len(values))
