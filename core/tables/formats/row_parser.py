"""One pass over the rows: clinical and text columns keep their cells, and features become numbers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from core.system.arrays import FloatArray, IntArray
from core.system.messages import format_cell_location, quote_cell
from core.tables.formats.limits import MAX_UNREADABLE_CELLS, check_limit, check_shape
from core.tables.formats.raw_table import Block, RawTable, Row
from core.tables.options import AmbiguousInputError
from core.tables.parsers.cells import Cell, MissingCodes, Origin, format_cell, is_blank

_BATCH_CELL_COUNT = 20_000


@dataclass
class ParsedRows:
    """Columns are indices into the headers. Row indices count the rows that were retained."""

    row_numbers: list[int] = field(default_factory=list)
    cells: dict[int, list[Cell]] = field(default_factory=lambda: defaultdict(list))
    numbers: FloatArray = field(default_factory=lambda: np.empty((0, 0)))
    """[rows, number columns]."""
    unreadable: dict[int, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))
    """Why a feature cell is no number, by column and row index."""
    extra_cell_counts: dict[int, int] = field(default_factory=dict)
    """By row index, the cells beyond the headers; negative for a short row."""

    def truncate(self, row_count: int) -> None:
        self.numbers = self.numbers[:row_count]
        for index in range(row_count, len(self.row_numbers)):
            self.extra_cell_counts.pop(index, None)
            for reasons in self.unreadable.values():
                reasons.pop(index, None)
        del self.row_numbers[row_count:]
        for cells in self.cells.values():
            del cells[row_count:]


def parse_rows(
    table: RawTable, cell_columns: Sequence[int], number_columns: Sequence[int], missing_codes: MissingCodes
) -> ParsedRows:
    parsed = ParsedRows()
    # Growing one buffer keeps the peak memory near the size of the result.
    buffer = bytearray()
    for batch in _iter_batches(table, cell_columns, number_columns):
        if not isinstance(batch, Block):
            batch = _parse_batch(batch, table, cell_columns, number_columns, missing_codes, parsed)
        parsed.row_numbers += batch.row_numbers
        check_shape(len(parsed.row_numbers), len(table.headers))
        for column, cells in batch.cells.items():
            parsed.cells[column] += cells
        buffer += batch.numbers.ravel().data
    parsed.numbers = np.frombuffer(buffer).reshape(len(parsed.row_numbers), len(number_columns))
    for code in missing_codes.numbers:
        parsed.numbers[parsed.numbers == code] = np.nan
    return parsed


def _iter_batches(
    table: RawTable, cell_columns: Sequence[int], number_columns: Sequence[int]
) -> Iterator[Block | list[Row]]:
    yield table.sample
    batch_size = max(1, _BATCH_CELL_COUNT // len(table.headers))
    while True:
        block = table.read_block(table, cell_columns, number_columns) if table.read_block else None
        if not (batch := block or list(islice(table.remaining_rows, batch_size))):
            return
        yield batch


def _parse_batch(
    rows: list[Row],
    table: RawTable,
    cell_columns: Sequence[int],
    number_columns: Sequence[int],
    missing_codes: MissingCodes,
    parsed: ParsedRows,
) -> Block:
    """Parse irregular cells one by one, and record in `parsed` what is wrong with them."""
    width, first_index = len(table.headers), len(parsed.row_numbers)
    for offset, (_, cells) in enumerate(rows):
        if len(cells) < width or not all(map(is_blank, cells[width:])):
            parsed.extra_cell_counts[first_index + offset] = len(cells) - width
        cells[width:] = [""] * (width - len(cells))

    values, irregular_indices = _convert_regular_cells(rows, table, number_columns)
    for flat_index in irregular_indices.tolist():
        offset, number_index = divmod(flat_index, len(number_columns))
        (row_number, cells), column = rows[offset], number_columns[number_index]
        try:
            is_missing = missing_codes.matches(cells[column])
            values[flat_index] = np.nan if is_missing else table.number_format.parse_cell(cells[column])
        except ValueError as reason:
            values[flat_index] = np.nan
            parsed.unreadable[column][first_index + offset] = f"{quote_cell(format_cell(cells[column]))} {reason}."
        except AmbiguousInputError as question:
            raise question.with_location(format_cell_location(row_number, table.headers[column])) from None
    check_limit(MAX_UNREADABLE_CELLS, sum(map(len, parsed.unreadable.values())), "cells of text among its numbers")
    retained = {column: [cells[column] for _, cells in rows] for column in cell_columns}
    return Block([number for number, _ in rows], retained, values)


def _convert_regular_cells(
    rows: list[Row], table: RawTable, number_columns: Sequence[int]
) -> tuple[FloatArray, IntArray]:
    """The row-major values of `number_columns`, and the indices of those that need `NumberFormat.parse_cell`."""
    if table.origin is Origin.TEXT_FILE:
        indices = np.add.outer(np.arange(len(rows)) * len(table.headers), np.asarray(number_columns, dtype=np.intp))
        text = pa.array(list(chain.from_iterable(cells for _, cells in rows)), pa.string())
        return table.number_format.parse_array(text.take(indices.ravel()))
    selected = (cells[column] for _, cells in rows for column in number_columns)
    values = np.array([cell if type(cell) is float else np.nan if cell == "" else np.inf for cell in selected])
    return values, np.flatnonzero(np.isinf(values))
