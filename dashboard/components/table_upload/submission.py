"""Applies a submitted answer."""

from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from core.system.errors import InputError
from dashboard.server.error_display import render_error


@contextmanager
def rerun_unless_rejected() -> Iterator[None]:
    """Rerun the script after the block, or render its InputError in place."""
    try:
        with st.spinner("Reading the table"):
            yield
    except InputError as error:
        render_error(error)
    else:
        st.rerun()
