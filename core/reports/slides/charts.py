"""Charts of slide runs, for the HTML reports and the dashboard."""

from collections.abc import Mapping, Sequence
from html import escape

import plotly.graph_objects as go

from core.metrics.intervals import Estimate
from core.mil.training.summaries import EndpointComparison, NoiseLevelResult, ReliabilityBin
from core.reports.charts import (
    REFERENCE_LINE,
    ReliabilityCurve,
    build_error_bars,
    build_figure,
    plot_ranked_bars,
    plot_reliability,
)
from core.reports.palette import BLUE, GREY, SERIES_COLOURS

# Percentage points below the Bayes accuracy by sigma, read to about 0.3 from Figure 7B of Naylor et al. 2022.
PUBLISHED_GAPS: dict[str, dict[float, float]] = {
    "NCV": {6: 1.5, 10: 7.7, 14: 11.3, 20: 12.7},
    "NECV": {6: 0.6, 10: 4.4, 14: 8.1, 20: 10.8},
    "NECV-3": {6: 0.6, 10: 4.8, 14: 8.6, 20: 11.3},
    "NECV-1": {6: 1.0, 10: 6.5, 14: 10.8, 20: 13.2},
    "NBFCV": {6: 0.8, 10: 5.1, 14: 8.8, 20: 11.3},
}
_MARKER_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "star")


def plot_roc(points: Sequence[tuple[float, float]]) -> go.Figure:
    x, y = zip(*points, strict=True)
    curve = go.Scatter(x=x, y=y, mode="lines", line={"color": BLUE}, name="")
    unit_axis = {"range": [-0.02, 1.02], "constrain": "domain", "dtick": 0.2}
    x_axis = unit_axis | {"title": "1 − specificity", "constraintoward": "left"}
    y_axis = unit_axis | {"title": "Sensitivity", "scaleanchor": "x"}
    return build_figure([curve], x_axis, y_axis, 380).add_shape(
        type="line", x0=0, y0=0, x1=1, y1=1, line=REFERENCE_LINE
    )


def plot_reliability_bins(bins: Sequence[ReliabilityBin]) -> go.Figure:
    predicted = [reliability_bin.predicted for reliability_bin in bins]
    observed, intervals = _split_estimates([reliability_bin.observed for reliability_bin in bins])
    return plot_reliability([ReliabilityCurve("", predicted, observed, intervals)])


def plot_comparison(comparison: EndpointComparison) -> go.Figure:
    """The paper's Figure 8: AUC by architecture, with one series per feature set."""
    series: dict[str, dict[str, Estimate]] = {}
    for candidate in comparison.candidates:
        series.setdefault(candidate.feature_set, {})[candidate.architecture] = candidate.auc
    return _plot_grouped_estimates(series, "", "Out-of-fold AUC").add_hline(0.5, line=REFERENCE_LINE)


def plot_accuracy_gaps(levels: Sequence[NoiseLevelResult]) -> go.Figure:
    series = {name: {f"{level.sigma:g}": level.accuracy_gaps[name] for level in levels} for name in PUBLISHED_GAPS}
    figure = _plot_grouped_estimates(series, "σ", "Points below the Bayes accuracy")
    for index, (name, gaps) in enumerate(PUBLISHED_GAPS.items()):
        sigmas = [sigma for sigma in gaps if f"{sigma}" in series[name]]
        figure.add_scatter(
            x=[f"{sigma}" for sigma in sigmas],
            y=[gaps[sigma] for sigma in sigmas],
            mode="markers",
            marker={"symbol": "circle-open", "size": 13, "color": GREY, "line": {"width": 2}},
            name="The paper",
            offsetgroup=name,
            legendgroup="paper",
            showlegend=index == 0,
        )
    return figure


def plot_accuracy_stds(levels: Sequence[NoiseLevelResult]) -> go.Figure:
    names = levels[0].accuracy_stds
    series = {name: {f"{level.sigma:g}": level.accuracy_stds[name] for level in levels} for name in names}
    return _plot_grouped_estimates(series, "σ", "Standard deviation, points")


def plot_tissue_scores(scores: Mapping[str, float]) -> go.Figure:
    ranked_scores = dict(sorted(scores.items(), key=lambda item: -item[1]))
    return plot_ranked_bars(ranked_scores, "Mean score of held-out tiles, by labelled class").update_xaxes(range=[0, 1])


def _plot_grouped_estimates(series: Mapping[str, Mapping[str, Estimate]], x_title: str, y_title: str) -> go.Figure:
    """`series` maps a series name to its estimates by category."""
    traces = []
    for index, (name, estimates) in enumerate(series.items()):
        values, intervals = _split_estimates(list(estimates.values()))
        style_index = index % len(SERIES_COLOURS)
        traces.append(
            go.Scatter(
                x=list(estimates),
                y=values,
                error_y=build_error_bars(values, intervals),
                mode="markers",
                marker={"color": SERIES_COLOURS[style_index], "symbol": _MARKER_SYMBOLS[style_index], "size": 8},
                name=escape(name),
                offsetgroup=name,
            )
        )
    x_axis = {"title": x_title, "type": "category"}
    return build_figure(traces, x_axis, {"title": y_title}, 420, scattermode="group", scattergap=0.35, showlegend=True)


def _split_estimates(estimates: Sequence[Estimate]) -> tuple[list[float], list[tuple[float, float]]]:
    return [estimate.value for estimate in estimates], [(estimate.low, estimate.high) for estimate in estimates]
