"""A browser tab's open case and pending confirmation.

The URL holds only a random token for the open case, so that the browser's Back and Forward work. The token resolves
to an identifier in this session alone.
"""

import secrets

import streamlit as st

from dashboard.text import escape_text

WORKLIST_PAGE = "views/worklist/page.py"
EDITOR_STATE_KEY = "case-editor"
_REQUESTED_CASE_KEY = "case-requested"
_CASE_IDS_BY_TOKEN_KEY = "case-tokens"
_CONFIRMATION_KEY = "case-confirmation"
_TOKEN_PARAMETER = "open"


def set_open_case_id(patient_id: str | None) -> None:
    """Open a case, or the list for None, in the worklist's next script run."""
    st.session_state[_REQUESTED_CASE_KEY] = patient_id
    if patient_id is None:
        close_editor()


def get_open_case_id() -> str | None:
    """Apply a pending `set_open_case_id` to the URL, and return the case that the URL refers to."""
    case_ids: dict[str, str] = st.session_state.setdefault(_CASE_IDS_BY_TOKEN_KEY, {})
    if _REQUESTED_CASE_KEY in st.session_state:
        if patient_id := st.session_state.pop(_REQUESTED_CASE_KEY):
            token = secrets.token_hex(8)
            case_ids[token], st.query_params[_TOKEN_PARAMETER] = patient_id, token
        else:
            st.query_params.pop(_TOKEN_PARAMETER, None)
    return case_ids.get(st.query_params.get(_TOKEN_PARAMETER, ""))


def close_editor() -> None:
    st.session_state.pop(EDITOR_STATE_KEY, None)


def queue_confirmation(message: str) -> None:
    """Store `message` for `render_confirmation` in the next script run."""
    st.session_state[_CONFIRMATION_KEY] = message


def render_confirmation() -> None:
    placeholder = st.empty()  # Always rendered, so that later elements keep their position and their state.
    if message := st.session_state.pop(_CONFIRMATION_KEY, None):
        placeholder.info(escape_text(message))
