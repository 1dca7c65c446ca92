"""A pending request to show a slide. It is kept in the session, so that no name or digest enters a URL."""

from typing import NamedTuple

import streamlit as st

SLIDE_PAGE = "views/slide/page.py"
_REQUEST_KEY = "slide_request"


class SlideRequest(NamedTuple):
    slide_id: str
    site_path: str | None = None  # None for an upload


def request_slide(request: SlideRequest) -> None:
    """Select the slide in the Slide view's next script run."""
    st.session_state[_REQUEST_KEY] = request


def pop_slide_request() -> SlideRequest | None:
    return st.session_state.pop(_REQUEST_KEY, None)
