"""The download button of every view. Its file always matches the screen.

`st.download_button` serves the content of the last finished script run, which predates an entry that the same click
commits. This button reruns the script instead, and that run builds the file and sends it over the session's WebSocket.
"""

import base64
import hashlib
import mimetypes
import secrets
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import streamlit as st

from core.system.errors import NeoResponseError
from dashboard.server.error_display import render_error

# Streamlit calls the function again when it re-renders the component, so each token is saved only once.
_SAVE_FILE_SCRIPT = """
export default function saveFile({ data }) {
  const savedTokens = (window.neoresponseSavedTokens ??= new Set());
  if (savedTokens.has(data.token)) return;
  savedTokens.add(data.token);
  const bytes = Uint8Array.from(atob(data.base64), (character) => character.charCodeAt(0));
  const href = URL.createObjectURL(new Blob([bytes], { type: data.mimeType }));
  Object.assign(document.createElement("a"), { href, download: data.fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
"""


def render_download_button(
    label: str,
    content: bytes | str | Callable[[], bytes | str],
    file_name: str,
    *,
    mime: str | None = None,
    **button_options: Any,
) -> None:
    """A callable `content` is evaluated only after a click. The button must also be rendered in that run."""
    default_options: dict[str, Any] = {"icon": ":material/download:", "key": f"download-{label}-{file_name}"}
    with st.container(width="content", gap=None):
        if not st.button(label, **default_options | button_options):
            return
        try:
            with st.spinner("Preparing"):
                data = content() if callable(content) else content
        except NeoResponseError as error:
            render_error(error)
        else:
            _send_file(data.encode() if isinstance(data, str) else data, PurePath(file_name), mime)


def _send_file(content: bytes, path: PurePath, mime_type: str | None) -> None:
    """File names never hold an identifier, so a digest of `content` distinguishes them."""
    payload = {
        "token": secrets.token_hex(8),
        "fileName": path.with_stem(f"{path.stem}-{hashlib.sha256(content).hexdigest()[:12]}").name,
        "mimeType": mime_type or mimetypes.guess_file_type(path)[0] or "application/octet-stream",
        "base64": base64.b64encode(content).decode(),
    }
    st.components.v2.component("file_download", js=_SAVE_FILE_SCRIPT)(data=payload, width="content", height=0)
