"""The file input, the list of files, and the reading or the open question."""

import functools

import streamlit as st

from core.application.tables import MAX_BYTES, AmbiguousInputError, build_template
from dashboard.components.downloads import render_download_button
from dashboard.components.table_upload.questions import render_question
from dashboard.components.table_upload.reading_panel import render_reading_panel, render_reading_summary
from dashboard.components.table_upload.state import Upload, UploadState
from dashboard.server.error_display import render_error
from dashboard.server.settings import get_context
from dashboard.text import escape_text

_FILE_TYPES = ["csv", "tsv", "txt", "xlsx", "xlsm", "xls", "gz"]
_get_template = functools.cache(build_template)


def render_table_uploader(key: str, label: str, *, needs_outcome: bool = False) -> Upload | None:
    """Return the uploaded files, joined by identifier, or None while there is no table or a question is open."""
    context = get_context()
    state: UploadState = st.session_state.setdefault(f"{key}-upload", UploadState())
    widget_key = f"{key}-files-{st.session_state.get(f'{key}-generation', 0)}"
    if selected_files := st.session_state.get(widget_key):
        # The state lists the files, so the input is replaced by an empty one.
        state.add_files((file.getvalue(), file.name) for file in selected_files)
        generation = st.session_state[f"{key}-generation"] = st.session_state.get(f"{key}-generation", 0) + 1
        widget_key = f"{key}-files-{generation}"
    with st.container(gap="xsmall"):
        st.file_uploader(
            label, _FILE_TYPES, key=widget_key, accept_multiple_files=True, max_upload_size=MAX_BYTES // 1_000_000
        )
        if not state.files:
            render_download_button("Blank template", _get_template, "neoresponse-template.xlsx", type="tertiary")
            return None
        _render_file_list(key, state)
        with st.container(gap="xsmall"):
            with st.spinner("Reading the table"):
                result = state.read_files(context)
            upload = result if isinstance(result, Upload) else None
            problem = (upload.table.outcome_question if needs_outcome else None) if upload else result
            if upload:
                render_reading_summary(context, state, upload.table)
            if isinstance(problem, AmbiguousInputError):
                render_question(context, state, problem)
                upload = None
            elif not isinstance(result, Upload):
                render_error(result)
                _render_replace_button(state)
                state.is_expanded |= len(state.files) > 1 or len(state.options.sheet) > 1
        render_reading_panel(context, key, state)
    return upload


def clear_upload(key: str) -> None:
    st.session_state.pop(f"{key}-upload", None)


def _render_file_list(key: str, state: UploadState) -> None:
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.caption("Joined by identifier:" if len(state.files) > 1 else "Loaded:", width="content")
        for _, name in state.files:
            st.button(
                escape_text(name),
                key=f"{key}-remove-{name.encode().hex()}",
                help="Remove this file",
                icon=":material/close:",
                icon_position="right",
                on_click=state.remove_files,
                args=(name,),
            )
        st.space("stretch")
        if state.history:
            st.button("Undo my last answer", icon=":material/undo:", type="tertiary", on_click=state.undo_answer)


def _render_replace_button(state: UploadState) -> None:
    """For a user who meant the last file to replace the others."""
    *earlier_names, last_name = (name for _, name in state.files)
    if earlier_names:
        st.button(f"Use only {escape_text(last_name)}", on_click=state.remove_files, args=tuple(earlier_names))
