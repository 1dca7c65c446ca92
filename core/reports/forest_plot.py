"""Forest plots: one row per group, with an estimate and its 95% interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

from core.metrics.intervals import Estimate
from core.system.percentages import format_percent

_STYLE_PATH = Path(__file__).with_name("templates") / "forest_plot.css"
_TICK_STEPS = (0.02, 0.05, 0.1, 0.2)
_MAX_TICK_INTERVALS = 6
_TEXT_AXIS_STEP = 0.02


@dataclass(frozen=True)
class ForestRow:
    label: str
    estimate: Estimate
    comparison: float = math.nan
    """A second value, drawn without an interval."""
    is_total: bool = False


@dataclass(frozen=True, kw_only=True)
class ForestPlot:
    """All values are between 0 and 1."""

    rows: Sequence[ForestRow]
    title: str
    estimate_name: str
    comparison_name: str = ""
    reference: float | None = None
    is_percentage: bool = True

    def format_value(self, value: float) -> str:
        if math.isnan(value):
            return "none"
        return format_percent(value) if self.is_percentage else f"{value:.2f}"

    def format_estimate(self, estimate: Estimate) -> str:
        return estimate.format_percent() if self.is_percentage else estimate.format_decimal(2)

    def list_ticks(self) -> list[float]:
        """Return evenly spaced axis values that span the estimates, the comparisons and the reference."""
        values = [value for row in self.rows for value in (*vars(row.estimate).values(), row.comparison)]
        values = [value for value in (*values, self.reference) if value is not None and not math.isnan(value)]
        for step in _TICK_STEPS:
            last = max(math.ceil(round(max(values, default=1) / step, 9)), 1)
            first = min(math.floor(round(min(values, default=0) / step, 9)), last - 1)
            if last - first <= _MAX_TICK_INTERVALS:
                break
        return [index * step for index in range(first, last + 1)]


def render_forest_html(plot: ForestPlot) -> str:
    """Return a figure with its own style sheet, as well-formed XHTML. It needs no script, unlike a Plotly chart."""
    ticks = plot.list_ticks()
    has_comparison = not all(math.isnan(row.comparison) for row in plot.rows)

    def get_position(value: float) -> float:
        return (value - ticks[0]) / (ticks[-1] - ticks[0])

    def render_mark(css_class: str, value: float | None, end_value: float | None = None) -> str:
        if value is None or math.isnan(value):
            return ""
        width = "" if end_value is None else f";width:{get_position(end_value) - get_position(value):.1%}"
        return f'<i class="{css_class}" style="left:{get_position(value):.1%}{width}"></i>'

    background = "".join(render_mark("gridline", tick) for tick in ticks) + render_mark("reference", plot.reference)

    def render_row(row: ForestRow) -> str:
        marks = (
            render_mark("interval", row.estimate.low, row.estimate.high)
            + render_mark("estimate", row.estimate.value)
            + render_mark("comparison", row.comparison)
        )
        values = [row.estimate.value, *([row.comparison] if has_comparison else [])]
        return (
            f'<tr class="{"total" if row.is_total else ""}"><th scope="row">{escape(row.label)}</th>'
            f'<td class="track" title="{escape(plot.format_estimate(row.estimate))}">{background}{marks}</td>'
            f"{''.join(f'<td>{escape(plot.format_value(value))}</td>' for value in values)}</tr>"
        )

    names = {"estimate": plot.estimate_name} | ({"comparison": plot.comparison_name} if has_comparison else {})
    legend = "".join(f'<th scope="col"><i class="{mark}"></i>{escape(name)}</th>' for mark, name in names.items())
    labels = "".join(f'<span style="left:{get_position(tick):.1%}">{plot.format_value(tick)}</span>' for tick in ticks)
    return (
        f'<figure class="nr-forest"><figcaption>{escape(plot.title)}</figcaption>'
        f"<table><thead><tr><td></td><td></td>{legend}</tr></thead><tbody>{''.join(map(render_row, plot.rows))}</tbody>"
        f'<tfoot aria-hidden="true"><tr><td></td><td class="track">{labels}</td></tr></tfoot></table></figure>'
        f"<style>{_STYLE_PATH.read_text(encoding='utf-8')}</style>"
    )


def draw_forest_as_text(plot: ForestPlot) -> str:
    """Return the estimates in fixed-width characters, for formats that have no charts."""
    known_rows = [row for row in plot.rows if not math.isnan(row.estimate.value)]
    references = [] if plot.reference is None else [plot.reference]
    points = [*references, *(point for row in known_rows for point in vars(row.estimate).values())]
    minimum = math.floor(10 * min(points, default=0)) / 10
    maximum = math.ceil(10 * max(points, default=1)) / 10

    def get_column(value: float) -> int:
        return round((value - minimum) / _TEXT_AXIS_STEP)

    width, label_width = get_column(maximum) + 1, max(len(row.label) for row in plot.rows)
    axis = plot.format_value(minimum).ljust(width - len(plot.format_value(maximum))) + plot.format_value(maximum)
    lines = [f"{'':{label_width}}  {axis}  {plot.title}"]
    for row in plot.rows:
        characters = [" "] * width
        if row in known_rows:
            low, high = get_column(row.estimate.low), get_column(row.estimate.high)
            characters[low : high + 1] = "-" * (high + 1 - low)
        for reference in references:
            characters[get_column(reference)] = "|"
        if row in known_rows:
            characters[get_column(row.estimate.value)] = "#" if row.is_total else "o"
        lines.append(f"{row.label:{label_width}}  {''.join(characters)}  {plot.format_estimate(row.estimate)}")
    return "\n".join(lines)
