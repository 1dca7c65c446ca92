"""Numbers as people and their spreadsheets write them."""

import datetime
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from core.system.arrays import BoolArray, FloatArray, IntArray
from core.tables.options import AmbiguousInputError, DecimalMark
from core.tables.parsers.cells import (
    ACCOUNTING_NEGATIVE,
    COMPLEX_NUMBER,
    DECIMAL_NUMBER,
    GROUPED_NUMBER,
    INFINITY,
    Cell,
    FormattedNumber,
    format_cell,
    is_unknown_text,
    normalize_text,
)

COMMON_BLANKS = ["", "NA", "N/A"]
_DECIMAL_OR_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")


@dataclass(frozen=True)
class NumberFormat:
    """Whether the mark in 1.234, and the mark in 1,234, is a decimal mark. None: the file does not show it."""

    point: bool | None = True
    comma: bool | None = None

    @classmethod
    def from_mark(cls, mark: DecimalMark) -> NumberFormat:
        return cls(mark == "point", mark == "comma")

    @classmethod
    def infer(cls, cells: Iterable[str], *, default_to_point: bool) -> NumberFormat:
        """From the cells that have only one reading, such as 0,5 or 1.25."""
        marks = [_find_decimal_mark(cell.strip().lower()) for cell in cells]
        point_count, comma_count = marks.count("."), marks.count(",")
        if point_count and comma_count:
            return cls(point_count >= 10 * comma_count or None, comma_count >= 10 * point_count or None)
        if point_count or comma_count:
            return cls(point_count > 0, comma_count > 0)
        return cls(default_to_point or None, None)

    def parse_cell(self, cell: Cell) -> float:
        """NaN for an unknown. Raises ValueError, with the reason, for a cell that is no finite real number."""
        if isinstance(cell, (str, datetime.date)):
            number = self._parse_text(normalize_text(format_cell(cell)))
        else:
            number = cell.value if isinstance(cell, FormattedNumber) else float(cell)
        if math.isinf(number):
            raise ValueError("is infinite")
        return number

    def parse_array(self, cells: pa.Array) -> tuple[FloatArray, IntArray]:
        """The values of text `cells`, and the indices of those that need `parse_cell`."""
        cells = pc.if_else(pc.is_in(cells, pa.array(COMMON_BLANKS)), None, cells)
        is_irregular: BoolArray | bool = False
        try:
            values = cells.cast(pa.float64()) if self.point else None
        except pa.ArrowInvalid:
            values = None
        if values is None:
            mark = r"\." if self.point else "," if self.comma else None
            fraction = rf"({mark}\d+)?" if mark else ""
            is_regular = pc.match_substring_regex(cells, rf"^-?\d+{fraction}([eE][-+]?\d+)?$")
            values = pc.replace_substring(pc.if_else(is_regular, cells, None), ",", ".").cast(pa.float64())
            is_irregular = ~is_regular.fill_null(True).to_numpy(zero_copy_only=False)
        numbers = np.array(values.to_numpy(zero_copy_only=False))
        return numbers, np.flatnonzero(is_irregular | np.isinf(numbers))

    def _parse_text(self, text: str) -> float:
        if is_unknown_text(text):
            return math.nan
        if negative := ACCOUNTING_NEGATIVE.fullmatch(text):
            return -self._parse_text(negative[1] or negative[2])
        if ambiguous := _DECIMAL_OR_THOUSANDS.fullmatch(text):
            is_decimal = self.point if ambiguous[1] == "." else self.comma
            if is_decimal is None:
                raise _build_decimal_question(text, ambiguous[1])
            return float(text.replace(ambiguous[1], "." if is_decimal else ""))
        if grouped := GROUPED_NUMBER.fullmatch(text):
            return float(f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}")
        if DECIMAL_NUMBER.fullmatch(text) or INFINITY.fullmatch(text):
            return float(text.replace(",", "."))
        if not COMPLEX_NUMBER.fullmatch(text):
            raise ValueError("is not a number")
        if complex(text).imag:
            raise ValueError("is a complex number")
        return complex(text).real


def _find_decimal_mark(text: str) -> str | None:
    if _DECIMAL_OR_THOUSANDS.fullmatch(text):
        return None
    if DECIMAL_NUMBER.fullmatch(text):
        return "." if "." in text else "," if "," in text else None
    grouped = GROUPED_NUMBER.fullmatch(text)
    return text[grouped.end(1)] if grouped and grouped[3] else None


def _build_decimal_question(text: str, mark: str) -> AmbiguousInputError:
    as_decimal, as_thousands = f"{float(text.replace(mark, '.')):g}", text.replace(mark, "")
    return AmbiguousInputError(
        f'"{text}" could be {as_decimal} or {as_thousands}. Which decimal mark does the file use?',
        "decimal",
        {
            "point": f"it means {as_decimal if mark == '.' else as_thousands}",
            "comma": f"it means {as_thousands if mark == '.' else as_decimal}",
        },
    )
