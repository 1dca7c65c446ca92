"""The message shown when a view, a callback or a fragment raises an exception."""

import streamlit as st

from core.system.errors import NeoResponseError
from dashboard.text import escape_text


def render_error(error: Exception) -> bool:
    """Render `error` without a traceback. Return True, which suppresses Streamlit's own error display."""
    if isinstance(error, NeoResponseError):
        st.error("  \n".join(escape_text(line) for line in str(error).splitlines()))
    elif isinstance(error, OSError) and error.strerror:
        st.error(f"The server could not read or write a file: {escape_text(error.strerror)}.")
    else:
        st.error(
            "Something went wrong in this view. Saved cases are safe. Reload the page to try again; "
            "the server's log says where it happened."
        )
    return True
