"""Charts of what ε does to the prediction sets of an evaluation."""

from collections.abc import Callable

import numpy as np
import plotly.graph_objects as go

from core.reports.charts import PERCENT_AXIS, REFERENCE_LINE, build_figure
from core.reports.forest_plot import ForestPlot, ForestRow
from core.reports.palette import BLUE, SKY
from core.sequential.evaluation.gate import EPSILON_GRID
from core.sequential.evaluation.variant import Variant
from core.sequential.training.cohort import MIN_GROUP_SIZE
from core.sequential.training.groups import GROUP_COLUMN
from core.system.arrays import BoolArray

_STAGE_STYLES = {1: ("Stage 1", {"color": SKY, "dash": "dash"}), 2: ("Stage 2", {"color": BLUE})}


def get_settled_mask(variant: Variant, stage: int, epsilon: float) -> BoolArray:
    """Return the rows whose set holds the first class or others, but not both."""
    sets = variant.get_prediction_sets(stage, epsilon)
    return np.asarray(sets[:, 0] != sets[:, 1:].any(axis=1))


def plot_coverage_by_epsilon(variant: Variant, epsilon: float) -> go.Figure:
    figure = _plot_rate_by_epsilon(variant.get_covered_mask, epsilon, "Sets holding the outcome")
    return figure.add_scatter(x=EPSILON_GRID, y=1 - np.array(EPSILON_GRID), name="1 - ε", line=REFERENCE_LINE)


def plot_settled_by_epsilon(variant: Variant, epsilon: float) -> go.Figure:
    return _plot_rate_by_epsilon(lambda stage, value: get_settled_mask(variant, stage, value), epsilon, "Settled sets")


def build_coverage_forest(variant: Variant, column: str, stage: int, epsilon: float) -> ForestPlot:
    """Compare coverage and settled sets across the values of `column`, largest group first."""
    is_covered, is_settled = variant.get_covered_mask(stage, epsilon), get_settled_mask(variant, stage, epsilon)
    sizes = variant.rows.groupby(column)["patient_id"].nunique().sort_values(ascending=False, kind="stable")
    rows = []
    for name in sizes.index[sizes >= MIN_GROUP_SIZE]:
        mask = (variant.rows[column] == name).to_numpy()
        rows.append(ForestRow(name, variant.estimate_proportion(is_covered, mask), float(is_settled[mask].mean())))
    total = ForestRow("All patients", variant.estimate_proportion(is_covered), float(is_settled.mean()), is_total=True)
    return ForestPlot(
        rows=[*rows, total],
        title=f"Stage {stage} sets by {'cohort' if column == GROUP_COLUMN else column}",
        estimate_name="Coverage",
        comparison_name="Settled",
        reference=1 - epsilon,
    )


def _plot_rate_by_epsilon(get_mask: Callable[[int, float], BoolArray], epsilon: float, axis_title: str) -> go.Figure:
    traces = [
        go.Scatter(x=EPSILON_GRID, y=[get_mask(stage, value).mean() for value in EPSILON_GRID], name=name, line=line)
        for stage, (name, line) in _STAGE_STYLES.items()
    ]
    line = {"type": "line", "x0": epsilon, "x1": epsilon, "y0": 0, "y1": 1, "yref": "paper", "line": REFERENCE_LINE}
    return build_figure(traces, {"title": "ε"}, PERCENT_AXIS | {"title": axis_title}, shapes=[line])
