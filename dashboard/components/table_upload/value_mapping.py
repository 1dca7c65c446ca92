"""Each clinical column's distinct values with their meanings and counts, and the form that changes a meaning."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

import streamlit as st

from core.application.context import Context
from core.application.tables import ROLE_LABELS, ColumnReading, ValueReading, ValueStatus
from dashboard.components.table_upload.state import UploadState
from dashboard.components.table_upload.submission import rerun_unless_rejected

_VISIBLE_VALUE_COUNT = 4
_MAX_LISTED_VALUES = 200
_MAX_RAW_CHARACTERS = 120
_STYLE = Path(__file__).with_name("value_mapping.css").read_text("utf-8")
_STATUS_ORDER = {ValueStatus.UNREADABLE: 0, ValueStatus.OVERRIDDEN: 1, ValueStatus.UNKNOWN: 2, ValueStatus.READ: 3}


def render_value_mapping(context: Context, state: UploadState, readings: Sequence[ColumnReading]) -> None:
    readings = [
        reading._replace(values=tuple(sorted(reading.values, key=lambda value: _STATUS_ORDER[value.status])))
        for reading in readings
    ]
    st.html(f'<style>{_STYLE}</style><dl class="nr-reading">{"".join(map(_build_column_html, readings))}</dl>')
    key = f"meaning-{state.revision}"
    default_index = next((index for index, reading in enumerate(readings) if _has_unreadable_value(reading)), 0)
    st.markdown("**Change a meaning**")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        column_index = st.selectbox(
            "In the column",
            range(len(readings)),
            default_index,
            lambda index: _format_column_label(readings, index),
            key=f"{key}-column",
            width=200,
        )
        reading = readings[column_index]
        value = st.selectbox(
            "The value", reading.values, format_func=_format_value_label, key=f"{key}-value-{column_index}", width=340
        )
        with st.form(key, border=False, width=380), st.container(horizontal=True, vertical_alignment="bottom"):
            meaning = st.text_input("Means", placeholder="As a report words it", key=f"{key}-text").strip()
            is_submitted = st.form_submit_button("Set meaning")
    if is_submitted and meaning:
        with rerun_unless_rejected():
            state.apply_options(context, state.options.with_value(reading.header, value.raw, meaning))


def _has_unreadable_value(reading: ColumnReading) -> bool:
    return any(value.status is ValueStatus.UNREADABLE for value in reading.values)


def _format_column_label(readings: Sequence[ColumnReading], index: int) -> str:
    """Joined tables may share a header, and a select box needs distinct labels."""
    header = readings[index].header
    earlier_count = sum(reading.header == header for reading in readings[:index])
    return f"{header} ({earlier_count + 1})" if earlier_count else header


def _format_value_label(value: ValueReading) -> str:
    return f"{value.raw or '(blank)'} → {value.meaning} · {_format_row_count(value)}"


def _format_row_count(value: ValueReading) -> str:
    return f"{value.row_count:,} {'row' if value.row_count == 1 else 'rows'}"


def _build_column_html(reading: ColumnReading) -> str:
    items = list(map(_build_value_html, reading.values[:_MAX_LISTED_VALUES]))
    content = "".join(items[:_VISIBLE_VALUE_COUNT])
    if (other_count := len(reading.values) - _VISIBLE_VALUE_COUNT) > 0:
        remainder = "The rest are listed under Change a meaning." if len(reading.values) > len(items) else ""
        other_items = "".join(items[_VISIBLE_VALUE_COUNT:])
        content += f"<details><summary>{other_count:,} more</summary>{other_items}{remainder}</details>"
    role_label = ROLE_LABELS[reading.role]
    role = "" if role_label.casefold() == reading.header.casefold() else f" <small>as {escape(role_label)}</small>"
    return f"<dt>{escape(reading.header)}{role}</dt><dd>{content}</dd>"


def _build_value_html(value: ValueReading) -> str:
    raw = value.raw if len(value.raw) <= _MAX_RAW_CHARACTERS else f"{value.raw[:_MAX_RAW_CHARACTERS]}…"
    answer_note = ", as answered" if value.status is ValueStatus.OVERRIDDEN else ""
    return (
        f'<span class="nr-value-{value.status.name.lower()}"><b>{escape(raw or "(blank)")}</b> → '
        f"{escape(value.meaning)}{answer_note} <small>· {_format_row_count(value)}</small></span> "
    )
