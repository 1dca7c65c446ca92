"""Splits lines into cells: in blocks while they are regular, otherwise row by row."""

import csv
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from core.system.errors import InputError
from core.tables.formats.limits import MAX_COLUMNS, MAX_ROW_CHARACTERS, check_limit
from core.tables.formats.raw_table import Block, RawTable, Row
from core.tables.parsers.cells import Cell
from core.tables.parsers.numbers import COMMON_BLANKS

# Each column of a block has a fixed cost, so a block needs many rows. The other two limits bound its memory.
_BLOCK_ROW_COUNT = 600
_MAX_BLOCK_CELLS = 2_000_000
_MAX_BLOCK_CHARACTERS = 20_000_000


class CsvTokenizer:
    """`iter_rows` and `read_block` consume the same lines and may be interleaved."""

    def __init__(self, lines: Iterator[str], delimiter: str) -> None:
        self._lines, self._delimiter = lines, delimiter
        self._pending_lines: deque[str] = deque()
        self._last_row_number = 0
        self._row_character_count = 0

    def iter_rows(self) -> Iterator[Row]:
        lines = iter(self._read_line, "")
        try:
            for cells in csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True):
                check_limit(MAX_COLUMNS, len(cells), "columns")
                self._last_row_number += 1
                self._row_character_count = 0
                yield self._last_row_number, cast(list[Cell], cells)
        except csv.Error as error:
            raise InputError(
                f"Row {self._last_row_number + 1} cannot be split into cells ({error}). "
                "Look for a stray quotation mark."
            ) from error

    def read_block(self, table: RawTable, cell_columns: Sequence[int], number_columns: Sequence[int]) -> Block | None:
        """None when any of the next rows is irregular. They are then left for `iter_rows`."""
        has_decimal_mark = table.number_format.point or table.number_format.comma
        if self._pending_lines or not (has_decimal_mark if number_columns else cell_columns):
            return None
        lines, character_count = self._pending_lines, 0
        for line in islice(self._lines, min(_BLOCK_ROW_COUNT, _MAX_BLOCK_CELLS // len(table.headers))):
            lines.append(line)
            if (character_count := character_count + len(line)) > _MAX_BLOCK_CHARACTERS:
                break
        if not lines or not all(map(self._is_one_filled_row, lines)):
            return None
        try:
            parsed = self._parse_block(b"".join(map(str.encode, lines)), table, cell_columns, number_columns)
        except pa.ArrowInvalid:
            return None
        numbers = np.empty((parsed.num_rows, 0))
        if number_columns:
            features = parsed.select(range(len(cell_columns), parsed.num_columns)).combine_chunks().to_batches()[0]
            numbers = features.to_tensor(null_to_nan=True).to_numpy()
        cells = {column: parsed.column(str(column)).to_pylist() for column in cell_columns}
        # Among numbers, the header row of an appended file fails to parse. Among text it has to be looked for.
        repeats_headers = not number_columns and bool(
            set(table.headers).intersection(map(str.strip, cells[cell_columns[0]])) - {""}
        )
        if len(numbers) != len(lines) or repeats_headers or np.isinf(numbers).any():
            return None
        first_row_number = self._last_row_number + 1
        self._last_row_number += len(lines)
        lines.clear()
        return Block(range(first_row_number, self._last_row_number + 1), cells, numbers)

    def _read_line(self) -> str:
        line = self._pending_lines.popleft() if self._pending_lines else next(self._lines, "")
        self._row_character_count += len(line)
        check_limit(MAX_ROW_CHARACTERS, self._row_character_count, "characters in one row")
        return line

    def _is_one_filled_row(self, line: str) -> bool:
        if '"' in line and (line.count('"') % 2 or f'{self._delimiter} "' in line):
            return False
        return bool(line.lstrip(f'{self._delimiter}" \t\xa0\r\n'))

    def _parse_block(
        self, content: bytes, table: RawTable, cell_columns: Sequence[int], number_columns: Sequence[int]
    ) -> pa.Table:
        types = dict.fromkeys(map(str, cell_columns), pa.string())
        types |= dict.fromkeys(map(str, number_columns), pa.float64())
        names = list(map(str, range(len(table.headers))))
        return arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
            arrow_csv.ParseOptions(delimiter=self._delimiter),
            arrow_csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=COMMON_BLANKS,
                decimal_point="." if table.number_format.point else ",",
            ),
        )
