"""Renders the sections of a report or model card."""

from collections.abc import Sequence
from itertools import groupby
from typing import Literal

import pandas as pd
import plotly.graph_objects as go
import streamlit as st
from streamlit.elements.lib.grid_container import GridContainer

from core.reports.document import BulletList, Preformatted, Section
from core.reports.forest_plot import ForestPlot, render_forest_html
from core.reports.html import render_table_html
from dashboard.text import escape_text

MIN_CHART_WIDTH_PX = 400
"""Labels and legends overlap in a narrower chart."""
_MAX_CHART_WIDTH_PX = 680


def render_chart(chart: go.Figure, key: str, alt_text: str) -> None:
    st.plotly_chart(chart, key=key, alt=alt_text, config={"displayModeBar": False})


def render_table(table: pd.DataFrame) -> None:
    """`st.table` would run a Markdown parser in the browser for each cell."""
    st.html(render_table_html(table))


def render_section(section: Section, key: str) -> None:
    """Consecutive charts are laid out side by side if the width allows."""
    groups = groupby(enumerate(section.blocks), lambda item: isinstance(item[1], go.Figure | ForestPlot))
    for is_chart, group in groups:
        indexed_blocks = list(group)
        with create_chart_grid(len(indexed_blocks)) if is_chart else st.container():
            for index, block in indexed_blocks:
                if isinstance(block, str):
                    st.markdown(escape_text(block))
                elif isinstance(block, BulletList):
                    st.markdown("\n".join(f"- {escape_text(item)}" for item in block.items))
                elif isinstance(block, Preformatted):
                    st.code(block.text, language=None)
                elif isinstance(block, pd.DataFrame):
                    render_table(block)
                elif isinstance(block, ForestPlot):
                    st.html(render_forest_html(block))
                else:
                    render_chart(block, f"{key}-{index}", f"Chart: {section.title}")


def create_chart_grid(chart_count: int) -> GridContainer:
    width: int | Literal["stretch"] = _MAX_CHART_WIDTH_PX if chart_count == 1 else "stretch"
    return st.grid(min(2, chart_count), min_column_width=MIN_CHART_WIDTH_PX, gap=("small", "large"), width=width)


@st.fragment
def render_section_tabs(sections: Sequence[Section], key: str) -> None:
    """Only the open tab is sent to the browser. Opening another reruns this function alone."""
    tabs = st.tabs([escape_text(section.title) for section in sections], key=f"{key}-tabs", on_change="rerun")
    for index, (tab, section) in enumerate(zip(tabs, sections, strict=True)):
        if tab.open:
            with tab:
                render_section(section, f"{key}-{index}")
