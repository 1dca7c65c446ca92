"""How the table was read: a short summary, and a panel in which any part of the reading can be changed."""

import textwrap
from dataclasses import replace

import streamlit as st

from core.application.context import Context
from core.application.tables import ReadOptions, ValueStatus
from core.clinical.patient_table import PatientTable
from dashboard.components.table_upload.column_mapping import render_column_mapping
from dashboard.components.table_upload.read_options import render_option_form, render_profile_controls
from dashboard.components.table_upload.state import UploadState
from dashboard.components.table_upload.submission import rerun_unless_rejected
from dashboard.components.table_upload.value_mapping import render_value_mapping
from dashboard.text import escape_text

_MAX_SUMMARY_NOTES = 5
_MAX_SUMMARY_NOTE_CHARACTERS = 140
_MAX_UNINTERPRETED_FEATURES = 30


def render_reading_summary(context: Context, state: UploadState, table: PatientTable) -> None:
    """Render what the user must see even if the panel stays closed. Opens the panel if the reading needs attention."""
    if table.profile_names:
        with st.container(horizontal=True, vertical_alignment="center"):
            names = escape_text(", ".join(table.profile_names))
            st.markdown(f":material/bookmark: Read with the saved profile **{names}**.", width="content")
            if st.button("Read without it", type="tertiary"):
                with rerun_unless_rejected():
                    state.apply_answers(context, replace(state.answers, profile_name=None, match_profiles=False))
    if unmatched_count := len(set().union(*table.unmatched.values())):
        st.warning(f"Left out, because they are not in every table: {unmatched_count:,} of the patients.")
    unreadable_headers = [
        reading.header
        for reading in table.readings
        if any(value.status is ValueStatus.UNREADABLE for value in reading.values)
    ]
    if unreadable_headers:
        st.warning(f"Not understood: values in {escape_text(', '.join(unreadable_headers))}. Give their meaning below.")
    notes = _list_notes(table)
    sentences = [f"{len(table):,} {'patient' if len(table) == 1 else 'patients'}.", *_shorten_notes(notes)]
    if len(notes) > _MAX_SUMMARY_NOTES:
        sentences.append(f"All {len(notes)} notes are below.")
    if state.options != ReadOptions():
        sentences.append("To reuse your answers, save them as a profile below.")
    st.caption(escape_text(" ".join(sentences)))
    is_uninterpreted = not table.readings and not table.fields["tumour_size_mm"].count()
    state.is_expanded |= bool(unreadable_headers) or (
        is_uninterpreted and table.features.shape[1] < _MAX_UNINTERPRETED_FEATURES
    )


def render_reading_panel(context: Context, key: str, state: UploadState) -> None:
    table = state.table
    panel = st.expander(
        "How the table was read", state.is_expanded, key=f"{key}-panel", icon=":material/fact_check:", on_change="rerun"
    )
    if not panel.open:
        return
    with panel:
        has_values = table is not None and bool(table.readings)
        labels = [*(["Values"] if has_values else []), "Columns", "Options", "Profile"]
        tabs = dict(zip(labels, st.tabs(labels, key=f"{key}-reading-tabs-{has_values}"), strict=True))
        if table is not None and has_values:
            with tabs["Values"]:
                render_value_mapping(context, state, table.readings)
        with tabs["Columns"]:
            render_column_mapping(context, state)
        with tabs["Options"]:
            render_option_form(context, state)
        with tabs["Profile"]:
            render_profile_controls(context, state)
        if table is not None and (notes := _list_notes(table)) != _shorten_notes(notes):
            st.caption("  \n".join(map(escape_text, notes)))


def _list_notes(table: PatientTable) -> list[str]:
    """The applied profiles have a line of their own."""
    profile_notes = tuple(f"The saved profile {name} is applied." for name in table.profile_names)
    return [note for note in table.notes if not note.endswith(profile_notes)]


def _shorten_notes(notes: list[str]) -> list[str]:
    return [
        textwrap.shorten(note, _MAX_SUMMARY_NOTE_CHARACTERS, placeholder=" …") for note in notes[:_MAX_SUMMARY_NOTES]
    ]
