"""Escaping of user input wherever Streamlit interprets Markdown."""

import re
import string

from core.reports.markdown import escape_markdown

# Streamlit detects links, icons, emoji and arrows after it resolves escapes. A word joiner here prevents that.
_AUTO_FORMAT_POSITIONS = re.compile(r"(?<=[:@])(?=\S)|(?<=www)(?=\.)|(?<=[-<>~])(?=[-=>])", re.IGNORECASE)
_WORD_JOINER = "\u2060"


def escape_text(text: object) -> str:
    """Return one line of Markdown that displays `text` literally."""
    return escape_markdown(_AUTO_FORMAT_POSITIONS.sub(_WORD_JOINER, str(text)), string.punctuation)
