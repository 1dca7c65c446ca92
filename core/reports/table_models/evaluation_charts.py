"""Charts of a retention rule's effect on the test patients of an evaluation."""

from html import escape

import numpy as np
import plotly.graph_objects as go

from core.conformal import prediction_sets, true_class_scores
from core.metrics.classification import compute_confusion_matrix
from core.reports.charts import (
    PERCENT_AXIS,
    REFERENCE_LINE,
    build_figure,
    compute_reliability_curve,
    plot_reliability,
)
from core.reports.palette import BLUE, GREY, ORANGE, SERIES_COLOURS, SKY, VERMILION, format_rgba
from core.sequential.evaluation.gate import EPSILON_GRID
from core.sequential.evaluation.variant import RetentionRule, Variant
from core.sequential.inference.result import get_class_label, to_sentence_case
from core.system.percentages import format_percent

_SHORT_LABELS = {"early": "Early stage", "advanced": "Advanced", "residual": "Residual"}


def plot_patient_flow(variant: Variant, rule: RetentionRule) -> go.Figure:
    is_retained = variant.get_retained_mask(rule)
    is_correct = variant.get_final_predictions(rule) == variant.labels
    labels = ("All patients", "Kept at stage 1", "Referred", "Right", "Wrong")
    masks = (np.ones_like(is_retained), is_retained, ~is_retained, is_correct, ~is_correct)
    colours = (GREY, SKY, ORANGE, BLUE, VERMILION)
    links = [(0, 1), (0, 2), (1, 3), (1, 4), (2, 3), (2, 4)]
    sankey = go.Sankey(
        valueformat=".1%",
        arrangement="fixed",
        node={
            "label": [f"{label}: {format_percent(mask.mean())}" for label, mask in zip(labels, masks, strict=True)],
            "color": colours,
            "pad": 24,
            "line": {"width": 0},
        },
        link={
            "source": [source for source, _ in links],
            "target": [target for _, target in links],
            "value": [(masks[source] & masks[target]).mean() for source, target in links],
            "color": [format_rgba(colours[target], 0.25) for _, target in links],
        },
        textfont={"size": 14, "shadow": "none"},
    )
    return build_figure([sankey], {}, {})


def plot_referral_trade_off(variant: Variant, rule: RetentionRule) -> go.Figure:
    curve = variant.compute_trade_off(rule)
    stage_accuracies = [
        (predictions == variant.labels).mean()
        for predictions in (variant.stage1_predictions, variant.stage2_predictions)
    ]
    traces = [
        go.Scatter(
            x=curve["referred"],
            y=curve["accuracy"],
            customdata=curve["epsilon"],
            name="As ε varies",
            mode="markers",  # With the gate the curve is not monotonic, so a line would cross itself.
            marker={"color": BLUE, "size": 5},
            hovertemplate="ε = %{customdata}<br>%{x:.0%} referred, %{y:.1%} right<extra></extra>",
        ),
        go.Scatter(
            x=[0, 1],
            y=stage_accuracies,
            text=["Stage 1 only", "Biopsy for all"],
            textposition=["bottom right", "top left"],
            mode="lines+markers+text",
            line=REFERENCE_LINE,
            showlegend=False,
        ),
        go.Scatter(
            x=[1 - variant.get_retained_mask(rule).mean()],
            y=[(variant.get_final_predictions(rule) == variant.labels).mean()],
            name="This setting",
            mode="markers",
            marker={"color": VERMILION, "size": 13, "symbol": "diamond"},
        ),
    ]
    accuracies = [*stage_accuracies, *curve["accuracy"]]
    y_axis = PERCENT_AXIS | {"title": "Final answer right", "range": [min(accuracies) - 0.02, max(accuracies) + 0.03]}
    return build_figure(traces, PERCENT_AXIS | {"title": "Referred"}, y_axis)


def plot_coverage(variant: Variant, rule: RetentionRule, group_column: str, stage: int) -> go.Figure:
    """Plot the coverage of `stage` against 1 - ε, overall and for each value of `group_column`."""
    true_class_p_values = true_class_scores(variant.p_values[stage], variant.labels)
    is_covered = np.array([prediction_sets(true_class_p_values, epsilon) for epsilon in EPSILON_GRID])
    nominal_coverage = 1 - np.array(EPSILON_GRID)
    group_indices = variant.rows.groupby(group_column).indices
    names = variant.classes if group_column == "outcome" else sorted(set(group_indices) - {"unknown"})
    traces = [
        go.Scatter(x=nominal_coverage, y=nominal_coverage, name="1 - ε", mode="lines", line=REFERENCE_LINE),
        go.Scatter(x=nominal_coverage, y=is_covered.mean(axis=1), name="Everyone", line={"color": GREY, "width": 4}),
    ]
    traces += [
        go.Scatter(
            x=nominal_coverage,
            y=is_covered[:, group_indices[name]].mean(axis=1),
            name=escape(_get_short_label(name)),
            line_color=colour,
        )
        for name, colour in zip(names, SERIES_COLOURS, strict=False)
    ]
    x = 1 - rule.epsilon
    rule_line = {"type": "line", "x0": x, "x1": x, "y0": 0, "y1": 1, "yref": "paper", "line": REFERENCE_LINE}
    y_axis = PERCENT_AXIS | {"title": f"Stage {stage} sets holding the outcome"}
    return build_figure(traces, PERCENT_AXIS | {"title": "Aim, 1 - ε"}, y_axis, shapes=[rule_line])


def plot_set_sizes(variant: Variant, rule: RetentionRule) -> go.Figure:
    possible_sizes = range(len(variant.classes) + 1)
    traces = []
    for stage, colour in ((1, SKY), (2, BLUE)):
        set_sizes = variant.get_prediction_sets(stage, rule.epsilon).sum(axis=1)
        proportions = np.bincount(set_sizes, minlength=len(possible_sizes)) / len(set_sizes)
        traces.append(
            go.Bar(
                x=[str(size) for size in possible_sizes],
                y=proportions,
                name=f"Stage {stage}",
                marker_color=colour,
                text=[escape(format_percent(proportion)) for proportion in proportions],
                textposition="outside",
                cliponaxis=False,
            )
        )
    x_axis = {"title": "Outcomes in the set", "type": "category"}
    return build_figure(traces, x_axis, PERCENT_AXIS | {"title": "Patients"})


def plot_confusion_matrix(variant: Variant, rule: RetentionRule) -> go.Figure:
    counts = compute_confusion_matrix(variant.labels, variant.get_final_predictions(rule), len(variant.classes))
    labels = [escape(_get_short_label(name)) for name in variant.classes]
    proportions = counts / counts.sum(axis=1, keepdims=True)
    heatmap = go.Heatmap(
        z=proportions,
        text=[[escape(format_percent(proportion)) for proportion in row] for row in proportions],
        x=labels,
        y=labels,
        texttemplate="%{text}",
        textfont={"color": "black", "size": 14},
        colorscale=[[0, "#F2F7FB"], [1, SKY]],
        zmin=0,
        zmax=1,
        showscale=False,
        xgap=3,
        ygap=3,
        hoverinfo="skip",
    )
    axis = {"type": "category", "showgrid": False}
    return build_figure(
        [heatmap], axis | {"title": "Final answer"}, axis | {"title": "Outcome", "autorange": "reversed"}
    )


def plot_stage_reliability(variant: Variant, stage: int) -> go.Figure:
    """Plot one reliability curve for each class."""
    curves = [
        compute_reliability_curve(
            _get_short_label(name), variant.probabilities[stage][:, class_index], variant.labels == class_index
        )
        for class_index, name in enumerate(variant.classes)
    ]
    return plot_reliability(curves).update_layout(title_text=f"Stage {stage}", margin_t=90)


def _get_short_label(name: str) -> str:
    """The result is unescaped. Plotly interprets HTML tags, and a class name can be a user's text."""
    return _SHORT_LABELS.get(name) or to_sentence_case(get_class_label(name))
