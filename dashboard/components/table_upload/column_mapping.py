"""What each column was read as, and the form that maps a column to a field."""

import pandas as pd
import streamlit as st

from core.application.context import Context
from core.application.tables import IGNORE, ROLE_LABELS
from core.clinical.patient_table import PatientTable
from dashboard.components.table_upload.state import UploadState
from dashboard.components.table_upload.submission import rerun_unless_rejected
from dashboard.text import escape_text

_ROLE_CHOICES = ROLE_LABELS | {IGNORE: "Nothing: ignore it"}


def render_column_mapping(context: Context, state: UploadState) -> None:
    if (table := state.table) is not None:
        _render_column_list(table)
    key = f"mapping-{state.revision}"
    with st.form(key, border=False), st.container(horizontal=True, vertical_alignment="bottom"):
        header = st.selectbox(
            "Map a column", state.list_headers(), None, placeholder="Choose a column", key=f"{key}-header", width=280
        )
        role = st.selectbox(
            "It holds", list(_ROLE_CHOICES), None, _ROLE_CHOICES.__getitem__, key=f"{key}-role", width=280
        )
        is_submitted = st.form_submit_button("Apply mapping")
    if is_submitted and header and role:
        if state.find_role_holder(header, role):
            state.pending_mapping = (header, role)
        else:
            with rerun_unless_rejected():
                state.map_column(context, header, role)
    if state.pending_mapping:
        _render_replacement_question(context, state, *state.pending_mapping)


def _render_column_list(table: PatientTable) -> None:
    labels = (
        {header: ROLE_LABELS[role] for header, role in table.roles.items()}
        | {header: f"Not used: {reason}" for header, reason in table.unused.items()}
        | dict.fromkeys(table.features.columns, "Numeric feature")
    )
    st.dataframe(pd.DataFrame(labels.items(), columns=["Column", "Read as"]), hide_index=True, height=220)
    for name, identifiers in table.unmatched.items():
        st.dataframe(pd.DataFrame({f"Without a match in {name}": identifiers}), hide_index=True, height=180)


def _render_replacement_question(context: Context, state: UploadState, header: str, role: str) -> None:
    holder = state.find_role_holder(header, role)
    st.warning(escape_text(f"{ROLE_LABELS[role]} is already read from {holder}. Only one column can hold it."))
    with st.container(horizontal=True):
        is_replaced = st.button(escape_text(f"Use {header} and ignore {holder}"))
        st.button(escape_text(f"Keep {holder}"), on_click=setattr, args=(state, "pending_mapping", None))
    if is_replaced:
        with rerun_unless_rejected():
            state.map_column(context, header, role)
