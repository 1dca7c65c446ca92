"""One page of cases as an HTML table, which table.js makes sortable and selectable.

`st.dataframe` draws on a canvas and sorts only the rows that it was given, so it suits neither a screen reader nor
a paged query. The roles are explicit because the card layout changes the elements' `display`.
"""

import textwrap
from collections.abc import Sequence
from html import escape
from pathlib import Path

import streamlit as st

from core.application.cases import (
    NEWEST_FIRST,
    CaseOrder,
    OutdatedConfigs,
    SortColumn,
    WorklistRow,
    format_local_time,
)
from core.reports.patient.wording import STATE_LABELS
from core.reports.worklist.wording import (
    COLUMN_LABELS,
    describe_outcome_cell,
    describe_outdated_settings,
    describe_probability_cell,
    format_case_count,
    list_row_notices,
)
from dashboard.components.cases.session_state import set_open_case_id
from dashboard.views.worklist.listing.selection import get_selection

_TABLE_KEY, _ORDER_KEY = "worklist-table", "worklist-order"
_SOURCES = {suffix: Path(__file__).with_name(f"table.{suffix}").read_text("utf-8") for suffix in ("css", "js")}
_ROOT_HTML = '<div class="nr-cases"></div><div role="status" class="nr-visually-hidden"></div>'
_DESCENDING_FIRST = {SortColumn.PROBABILITY, SortColumn.UPDATED}
_MAX_PROBLEM_LENGTH = 240


def get_order() -> CaseOrder:
    order: CaseOrder = st.session_state.get(_ORDER_KEY, NEWEST_FIRST)
    return order


def render_case_table(rows: Sequence[WorklistRow], outdated_configs: OutdatedConfigs) -> None:
    selection, order = get_selection(), get_order()
    body = "".join(_build_row_html(row, outdated_configs) for row in rows)
    data = {
        "html": f'<table role="table" aria-label="Cases">{_build_header_html(order)}{body}</table>',
        "selectedIds": [row.patient_id for row in rows if row.patient_id in selection.patient_ids],
        "epoch": selection.epoch,
        "status": f"Sorted by {COLUMN_LABELS[order.column]}, {_get_direction(order)}. "
        f"{format_case_count(len(selection.patient_ids))} selected.",
    }
    mount_component = st.components.v2.component(
        "case_table", html=_ROOT_HTML, css=_SOURCES["css"], js=_SOURCES["js"], isolate_styles=False
    )
    mount_component(
        key=_TABLE_KEY,
        data=data,
        on_toggles_change=_apply_toggles,
        on_sort_change=_sort_rows,
        on_open_change=_open_case,
    )


def _apply_toggles() -> None:
    if toggles := st.session_state[_TABLE_KEY].get("toggles"):
        get_selection().apply_toggles(toggles["epoch"], toggles["entries"])


def _sort_rows() -> None:
    if value := st.session_state[_TABLE_KEY].get("sort"):
        column, order = SortColumn(value), get_order()
        is_descending = not order.is_descending if column is order.column else column in _DESCENDING_FIRST
        st.session_state[_ORDER_KEY] = CaseOrder(column, is_descending)


def _open_case() -> None:
    if patient_id := st.session_state[_TABLE_KEY].get("open"):
        set_open_case_id(patient_id)


def _get_direction(order: CaseOrder) -> str:
    return "descending" if order.is_descending else "ascending"


def _build_header_html(order: CaseOrder) -> str:
    headers = "".join(
        f'<th role="columnheader" scope="col" class="nr-cell-{column}" '
        f'aria-sort="{_get_direction(order) if column is order.column else "none"}">'
        f'<button name="sort" value="{column}">{label}</button></th>'
        for column, label in COLUMN_LABELS.items()
    )
    return (
        '<thead role="rowgroup"><tr role="row"><th role="columnheader" scope="col" class="nr-cell-select">'
        '<label><input type="checkbox" name="page"><span class="nr-visually-hidden">Select this page</span></label>'
        f"</th>{headers}</tr></thead>"
    )


def _build_row_html(row: WorklistRow, outdated_configs: OutdatedConfigs) -> str:
    """Return a row group: the cells, then a row with the answer and any notices."""
    patient_id, result = escape(row.patient_id), row.result
    cells = "".join(
        f'<td role="cell" class="nr-cell-{column}" data-label="{COLUMN_LABELS[column]}">{content}</td>'
        for column, content in _build_cell_contents(row, outdated_configs).items()
    )
    problems = textwrap.shorten(" ".join(result.problems), _MAX_PROBLEM_LENGTH, placeholder="…")
    answer = result.statement.headline if result.last_stage else problems
    notices = "".join(f'<div class="nr-case-notice">{escape(notice)}</div>' for notice in list_row_notices(row))
    return (
        '<tbody role="rowgroup"><tr role="row"><td role="cell" class="nr-cell-select"><label>'
        f'<input type="checkbox" name="row" value="{patient_id}" aria-label="Select {patient_id}"></label></td>'
        '<th role="rowheader" scope="rowgroup" class="nr-cell-identifier">'
        f'<button name="open" value="{patient_id}">{patient_id}</button></th>{cells}</tr>'
        f'<tr role="row"><td role="cell" class="nr-cell-remarks" colspan="{len(COLUMN_LABELS) + 1}">'
        f"{escape(answer)}{notices}</td></tr></tbody>"
    )


def _build_cell_contents(row: WorklistRow, outdated_configs: OutdatedConfigs) -> dict[SortColumn, str]:
    percentage, detail = describe_probability_cell(row.result, row.postoperative_scoring)
    probability = percentage and f"<b>{escape(percentage)}</b> <small>{escape(detail)}</small>"
    state = f'<span class="nr-case-badge nr-state-{row.state}">{STATE_LABELS[row.state]}</span>'
    if outdated := describe_outdated_settings(outdated_configs.get(row.scoring_config, ())):
        state += f' <span class="nr-case-badge nr-case-outdated">{outdated}</span>'
    date, time = format_local_time(row.updated_at).split(maxsplit=1)
    outcome = describe_outcome_cell(row.outcome, row.rcb_class)
    return {
        SortColumn.SUBTYPE: escape(row.subtype or "") or _build_placeholder("Unknown"),
        SortColumn.REGIMEN: escape(row.regimen or "") or _build_placeholder("Not given"),
        SortColumn.PROBABILITY: probability or _build_placeholder("No prediction"),
        SortColumn.STATE: state,
        SortColumn.OUTCOME: escape(outcome) or _build_placeholder("Unknown"),
        SortColumn.UPDATED: f"{date} <small>{escape(time)}</small>",
    }


def _build_placeholder(text: str) -> str:
    return f'<span class="nr-case-blank">{text}</span>'
