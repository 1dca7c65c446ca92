"""Rows of cells under their headers, whichever format and layout they came from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from core.system.arrays import FloatArray
from core.tables.parsers.cells import Cell, Origin
from core.tables.parsers.numbers import NumberFormat

SAMPLE_ROW_COUNT = 50

type Row = tuple[int, list[Cell]]
"""A row's number as a spreadsheet shows it, and its cells."""


class Block(NamedTuple):
    """Consecutive rows, split into retained cells and numbers."""

    row_numbers: Sequence[int]
    cells: dict[int, list[Cell]]
    """By column index."""
    numbers: FloatArray
    """Row-major [rows, number columns]."""


type BlockReader = Callable[[RawTable, Sequence[int], Sequence[int]], Block | None]


@dataclass
class RawTable:
    headers: list[str]
    sample: list[Row]
    """The first rows, from which each column's type is inferred."""
    remaining_rows: Iterator[Row]
    origin: Origin = Origin.TEXT_FILE
    read_block: BlockReader | None = None
    """Consumes rows of `remaining_rows` in bulk, given the cell and number columns. None if they are irregular."""
    number_format: NumberFormat = field(default_factory=NumberFormat)
    sheet: str | None = None
    notes: list[str] = field(default_factory=list)

    def get_sample_column(self, index: int) -> list[Cell]:
        return [cells[index] for _, cells in self.sample if index < len(cells)]

    def iter_sample_text(self) -> Iterator[str]:
        return (cell for _, cells in self.sample for cell in take_outer_cells(cells) if isinstance(cell, str))


def take_outer_cells[T](cells: list[T]) -> list[T]:
    """The first and last cells of a wide row, which suffice to classify it."""
    return cells if len(cells) <= 120 else cells[:80] + cells[-40:]
