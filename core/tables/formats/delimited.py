"""Text files: CSV and its relatives, and PyRadiomics' plain output."""

import io
import json
from collections.abc import Iterator
from itertools import chain, islice, tee
from typing import IO

from core.system.errors import InputError
from core.tables.formats.csv_tokenizer import CsvTokenizer
from core.tables.formats.layouts import HEADER_SEARCH_ROW_COUNT, build_raw_table, find_roles
from core.tables.formats.limits import MAX_LINES, MAX_ROW_CHARACTERS, check_limit
from core.tables.formats.radiomics_layouts import CASE_LINE, read_case_lines
from core.tables.formats.raw_table import RawTable, take_outer_cells
from core.tables.options import AmbiguousInputError
from core.tables.parsers.cells import Cell, is_numeric_text
from core.tables.parsers.numbers import NumberFormat

_DELIMITERS = ",;\t|"
_ENCODING_CHOICES = {
    "cp1252": "Windows, Western European",
    "cp1250": "Windows, Central European",
    "cp1251": "Windows, Cyrillic",
    "mac_roman": "Macintosh",
}


def read_delimited(file: IO[bytes], encoding: str | None) -> RawTable:
    """Without `encoding`, the file must be Unicode. Rows are read lazily, so `file` has to stay open."""
    signature = file.read(4)
    file.seek(0)
    lines = _iter_lines(io.TextIOWrapper(file, encoding=encoding or json.detect_encoding(signature)))
    lines, lookahead = tee(lines)
    filled_lines = list(islice(filter(str.strip, lookahead), HEADER_SEARCH_ROW_COUNT))
    del lookahead  # Otherwise `tee` buffers the whole file.
    if any(map(CASE_LINE.match, filled_lines)):
        return read_case_lines(lines)
    delimiter = max(_DELIMITERS, key=lambda candidate: _score_delimiter(filled_lines, candidate))
    tokenizer = CsvTokenizer(lines, delimiter)
    table = build_raw_table(tokenizer.iter_rows(), tokenizer.read_block)
    table.number_format = NumberFormat.infer(table.iter_sample_text(), default_to_point=delimiter != ";")
    return table


def _iter_lines(text: io.TextIOWrapper) -> Iterator[str]:
    try:
        for number, line in enumerate(iter(lambda: text.readline(MAX_ROW_CHARACTERS + 1), ""), start=1):
            check_limit(MAX_LINES, number, "lines")
            check_limit(MAX_ROW_CHARACTERS, len(line), "characters in one row")
            if "\0" in line:
                raise InputError("This is not a table in a known format. Save it as CSV UTF-8 or as an Excel workbook.")
            yield line.removeprefix("\ufeff")
    except UnicodeError as error:
        question = f"This is not a table of {text.encoding.upper()} text. If it is a text file, which encoding has it?"
        raise AmbiguousInputError(question, "encoding", _ENCODING_CHOICES) from error


def _score_delimiter(lines: list[str], delimiter: str) -> tuple[int, int, int]:
    """Recognised headers, numeric cells and all cells that splitting `lines` at `delimiter` yields."""
    if not any(delimiter in line for line in lines):
        return (0, 0, 0)
    rows: list[list[Cell]] = [
        [cell.strip('" \r\n') for cell in take_outer_cells(line.split(delimiter))] for line in lines
    ]
    return (
        max(len(find_roles(cells)) for cells in rows if len(cells) > 1),
        sum(is_numeric_text(str(cell)) for cell in chain.from_iterable(rows)),
        sum(map(len, rows)),
    )
