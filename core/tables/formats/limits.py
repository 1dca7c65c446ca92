"""Size limits of a table. Each is checked before the memory is allocated."""

from core.system.errors import InputError

MAX_BYTES = 200_000_000
MAX_UNPACKED_BYTES = 400_000_000
MAX_ROWS = 200_000
MAX_COLUMNS = 16_384
MAX_CELLS = 20_000_000
MAX_WORKBOOK_CELLS = 8_000_000
MAX_ROW_CHARACTERS = 1_000_000
MAX_LINES = 2_000_000
MAX_UNREADABLE_CELLS = 500_000
MAX_TEXT_COLUMNS = 256
"""Unrecognised text columns that are retained for grouping."""


def check_limit(limit: int, count: int, unit: str) -> None:
    if count > limit:
        raise InputError(f"The table has more than {limit:,} {unit}. Split it, or remove what is not needed.")


def check_shape(row_count: int, column_count: int) -> None:
    check_limit(MAX_ROWS, row_count, "rows")
    check_limit(MAX_COLUMNS, column_count, "columns")
    check_limit(MAX_CELLS, row_count * column_count, "cells")
