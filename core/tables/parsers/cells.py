"""The types of a table's cells, and the text forms that every column shares."""

import datetime
import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from unicodedata import normalize

import numpy as np
import pandas as pd

_UNKNOWN_TEXTS = frozenset(
    {
        "",
        "na",
        "n/a",
        "n.a.",
        "#n/a",
        "<na>",
        "nan",
        "null",
        "none",
        "nd",
        "n.d.",
        "nr",
        "tbd",
        "?",
        "-",
        "--",
        ".",
        "x",
    }
    | {"unknown", "missing", "failed", "insufficient", "desconocido", "unbekannt"}
    | {f"not {word}" for word in ("known", "done", "available", "reported", "assessed", "performed", "applicable")}
    | {f"not {word}" for word in ("tested", "recorded", "indicated", "required")}
    # REDCap's missing-data codes.
    | {"ni", "inv", "unk", "nask", "asku", "nav", "navu", "msk", "np", "qs", "qi", "trc", "unc", "der"}
)
_DASHES = str.maketrans("−–—‐‑", "-----")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060\u00ad"))
_SPREADSHEET_ERROR = re.compile(r"#[a-z/0]+[!?]")

_EXPONENT = r"(?:e[-+]?\d+)?"
DECIMAL_NUMBER = re.compile(rf"[-+]?(?:\d+[.,]?\d*|[.,]\d+){_EXPONENT}")
GROUPED_NUMBER = re.compile(r"([-+]?[1-9]\d{0,2}([., '’])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")
COMPLEX_NUMBER = re.compile(rf"\(?[-+]?[\d.]+{_EXPONENT}[-+][\d.]+{_EXPONENT}j\)?")
ACCOUNTING_NEGATIVE = re.compile(r"\(([\d.,]+)\)|([\d.,]+)-")
INFINITY = re.compile(r"[-+]?inf(?:inity)?")
_NUMERIC_FORMS = (DECIMAL_NUMBER, GROUPED_NUMBER, COMPLEX_NUMBER, ACCOUNTING_NEGATIVE, INFINITY, _SPREADSHEET_ERROR)


class Origin(Enum):
    TEXT_FILE = auto()
    WORKBOOK = auto()
    FRAME = auto()
    ENTRY = auto()
    """Typed into a form, or given as the meaning of a value."""


@dataclass(frozen=True)
class FormattedNumber:
    """A workbook number whose format carries meaning: 0.9 shown as 90%, or 7 as 000007."""

    value: float
    text: str


type Cell = str | float | int | datetime.date | FormattedNumber
"""A blank cell is the empty string."""


def to_cell(value: object) -> Cell:
    """A value of a DataFrame or workbook as a Cell."""
    if isinstance(value, str):
        return value
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, (float, np.floating)):
        return float(value)
    if isinstance(value, (int, np.integer)) and not isinstance(value, bool):
        return int(value)
    return value if isinstance(value, datetime.date) else str(value)


def format_cell(cell: Cell) -> str:
    """The cell as a spreadsheet shows it, without surrounding spaces or invisible characters."""
    if isinstance(cell, str):
        return (cell if cell.isascii() else cell.translate(_INVISIBLE)).strip()
    if isinstance(cell, FormattedNumber):
        return cell.text
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def normalize_text(text: str) -> str:
    """Lower case, with plain dashes and single spaces."""
    return " ".join((text if text.isascii() else normalize("NFKC", text).translate(_DASHES)).casefold().split())


def is_blank(cell: Cell) -> bool:
    return isinstance(cell, str) and not cell.strip()


def is_word(cell: Cell) -> bool:
    """True for text that is neither blank nor a number."""
    return isinstance(cell, str) and bool(cell.strip()) and not is_numeric_text(cell)


def is_unknown_text(text: str) -> bool:
    return normalize_text(text) in _UNKNOWN_TEXTS


def is_spreadsheet_error(text: str) -> bool:
    """Such as #REF!, but not #N/A, which stands for an unknown."""
    return text.startswith("#") and bool(_SPREADSHEET_ERROR.fullmatch(normalize_text(text)))


def is_numeric_text(text: str) -> bool:
    """Whether `text` belongs in a column of numbers, even if it is a percentage, an infinity or an error."""
    if text.replace(".", "", 1).isdecimal():
        return True
    normalized = normalize_text(text).removesuffix("%").rstrip()
    return any(form.fullmatch(normalized) for form in _NUMERIC_FORMS)


def to_value_key(raw: str) -> str | float:
    """Compares raw values regardless of case and spacing, and 1 with 1.0."""
    text = normalize_text(raw)
    return float(text.replace(",", ".")) if DECIMAL_NUMBER.fullmatch(text) else text


class MissingCodes:
    """A site's own codes for an unknown value."""

    def __init__(self, codes: Iterable[str]) -> None:
        self._keys = set(map(to_value_key, codes))
        self.numbers = [key for key in self._keys if isinstance(key, float)]

    def matches(self, cell: Cell) -> bool:
        return bool(self._keys) and to_value_key(format_cell(cell)) in self._keys
