"""The ε and τ sliders, and the metrics and charts that are replayed from stored rows for their values."""

import math
from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from core.application.defaults import DEFAULT_EPSILON, DEFAULT_TAU
from core.application.evaluations import EPSILON_GRID, GROUP_COLUMN, Estimate, RetentionRule, Variant
from core.application.prediction import get_class_label
from core.reports.forest_plot import render_forest_html
from core.reports.table_models import evaluation_charts
from core.reports.table_models.headline_metrics import estimate_retained_accuracy
from core.reports.table_models.set_charts import (
    build_coverage_forest,
    get_settled_mask,
    plot_coverage_by_epsilon,
    plot_settled_by_epsilon,
)
from core.system.percentages import format_percent, format_percent_range
from dashboard.components.sections import MIN_CHART_WIDTH_PX, create_chart_grid, render_chart
from dashboard.text import escape_text


class _Metric(NamedTuple):
    label: str
    help_text: str
    estimate: Estimate
    caption_suffix: str = ""


def render_sliders(key: str, variant: Variant) -> tuple[float, int]:
    """Return ε and τ. Both are stored in the URL, so a reload keeps them."""
    class_count, tau_key = len(variant.classes), f"{key}-tau"
    if st.session_state.get(tau_key, DEFAULT_TAU) > class_count:  # Set for an evaluation with more classes.
        del st.session_state[tau_key]
    left, right = st.columns(2, gap="large")
    with left:
        epsilon = render_epsilon_slider(key)
    tau = right.slider(
        "τ: the largest set kept at stage 1",
        0,
        class_count,
        DEFAULT_TAU,
        key=tau_key,
        bind="query-params",
        persist_state="session",
    )
    return epsilon, tau


def render_epsilon_slider(key: str) -> float:
    epsilon = st.slider(
        "ε: the share of sets that may miss",
        EPSILON_GRID[0],
        EPSILON_GRID[-1],
        DEFAULT_EPSILON,
        step=0.01,
        key=f"{key}-epsilon",
        bind="query-params",
        persist_state="session",
    )
    return round(epsilon, 2)


def set_sliders(key: str, rule: RetentionRule) -> None:
    """Call this from a widget callback, before the sliders are rendered."""
    st.session_state[f"{key}-epsilon"], st.session_state[f"{key}-tau"] = rule.epsilon, rule.tau


def render_metrics(variant: Variant, rule: RetentionRule) -> None:
    """Show one row for each stage."""
    majority_rate = np.bincount(variant.labels).max() / len(variant.labels)
    metrics = [
        _Metric(
            "Referred for biopsy",
            "Patients for whom stage 1 gives no answer.",
            variant.estimate_proportion(~variant.get_retained_mask(rule)),
        ),
        _Metric(
            "Right among kept",
            "Of the patients answered at stage 1, the share whose answer was their outcome.",
            estimate_retained_accuracy(variant, rule),
        ),
        *_list_set_metrics(variant, 1, rule.epsilon),
        _Metric(
            "Final answer right",
            "Stage 1's answer for kept patients, and stage 2's for referred ones. "
            "The baseline always gives the commonest outcome.",
            variant.estimate_proportion(variant.get_final_predictions(rule) == variant.labels),
            f"; baseline {format_percent(majority_rate)}",
        ),
        _build_settled_accuracy_metric(variant, rule.epsilon),
        *_list_set_metrics(variant, 2, rule.epsilon),
    ]
    # Nested grids wrap in pairs, so no row has three cells.
    with st.grid(2, min_column_width=MIN_CHART_WIDTH_PX):
        for pair in batched(metrics, 2, strict=True):
            _render_metric_row(pair)


def render_stage2_metrics(variant: Variant, epsilon: float) -> None:
    _render_metric_row([*_list_set_metrics(variant, 2, epsilon), _build_settled_accuracy_metric(variant, epsilon)])


def render_epsilon_charts(key: str, variant: Variant, rule: RetentionRule) -> None:
    charts = [
        ("Coverage as ε varies", plot_coverage_by_epsilon(variant, rule.epsilon)),
        ("Settled sets as ε varies", plot_settled_by_epsilon(variant, rule.epsilon)),
    ]
    _render_chart_grid(f"{key}-epsilon-charts", charts)


def render_group_charts(key: str, variant: Variant, rule: RetentionRule, stage: int) -> None:
    columns = [GROUP_COLUMN, "subtype"] if variant.is_grouped else ["subtype"]
    with create_chart_grid(len(columns)):
        for column in columns:
            st.html(render_forest_html(build_coverage_forest(variant, column, stage, rule.epsilon)))
    st.caption("The dotted line is the aim, 1 - ε. The bars are 95% intervals of the coverage.")
    charts = [
        (f"Coverage by {column}, as ε varies", evaluation_charts.plot_coverage(variant, rule, column, stage))
        for column in ("outcome", "subtype")
    ]
    _render_chart_grid(f"{key}-groups", charts)


def render_flow_charts(key: str, variant: Variant, rule: RetentionRule) -> None:
    charts = [
        ("Patient flow", evaluation_charts.plot_patient_flow(variant, rule)),
        ("Referrals against accuracy", evaluation_charts.plot_referral_trade_off(variant, rule)),
        ("Set sizes", evaluation_charts.plot_set_sizes(variant, rule)),
        ("Final answers for each outcome", evaluation_charts.plot_confusion_matrix(variant, rule)),
    ]
    _render_chart_grid(f"{key}-flow", charts)


def _render_metric_row(metrics: Sequence[_Metric]) -> None:
    grid = st.grid(len(metrics), min_column_width=150, border=True)
    for label, help_text, estimate, caption_suffix in metrics:
        with grid.cell(), st.container(gap=None):
            if math.isnan(estimate.value):
                st.metric(label, "No patients", help=help_text)
            else:
                st.metric(label, format_percent(estimate.value), help=help_text)
                st.caption(f"95% interval {format_percent_range(estimate.low, estimate.high)}{caption_suffix}")


def _build_settled_accuracy_metric(variant: Variant, epsilon: float) -> _Metric:
    is_correct = variant.get_prediction_sets(2, epsilon)[:, 0] == (variant.labels == 0)
    return _Metric(
        "Right if settled",
        "Of stage 2's settled sets, the share that settled it correctly.",
        variant.estimate_proportion(is_correct, get_settled_mask(variant, 2, epsilon)),
    )


def _list_set_metrics(variant: Variant, stage: int, epsilon: float) -> list[_Metric]:
    return [
        _Metric(
            f"Stage {stage} coverage",
            f"Patients whose stage {stage} set holds their outcome. The aim is 1 - ε.",
            variant.estimate_proportion(variant.get_covered_mask(stage, epsilon)),
        ),
        _Metric(
            f"Stage {stage} settled",
            f"Sets that hold {escape_text(get_class_label(variant.classes[0]))} or the rest, but not both.",
            variant.estimate_proportion(get_settled_mask(variant, stage, epsilon)),
        ),
    ]


def _render_chart_grid(key: str, charts: Sequence[tuple[str, go.Figure]]) -> None:
    grid = create_chart_grid(len(charts))
    for index, (title, chart) in enumerate(charts):
        with grid.cell():
            st.subheader(title, anchor=False)
            render_chart(chart, f"{key}-{index}", title)
