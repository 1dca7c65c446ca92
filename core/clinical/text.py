"""Text conventions that the table reader, the regimen parser and saved cases share."""

import unicodedata

# Later combining marks include U+0338, the stroke that negates a mathematical symbol.
_ACCENTS = dict.fromkeys(range(0x300, 0x329))


def strip_accents(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKD", text).translate(_ACCENTS)


def format_sided_identifier(identifier: object, side: object) -> str:
    """The identifier of one side of a bilateral cancer."""
    return f"{identifier} ({side})"
