"""Excel workbooks. Numbers and dates keep their types."""

import zipfile
from collections.abc import Sequence
from typing import IO, Any
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from core.clinical.feature_blocks import normalize_feature_name
from core.system.errors import InputError
from core.system.messages import format_row_list
from core.tables.formats.layouts import build_raw_table, find_roles
from core.tables.formats.raw_table import RawTable
from core.tables.formats.xlsx_parts import SheetDisplay, check_cell_span, check_unpacked_size, read_sheet_display
from core.tables.options import AmbiguousInputError
from core.tables.parsers.cells import Cell, Origin, is_blank, to_cell
from core.tables.parsers.numbers import NumberFormat

_ZIP_SIGNATURE = b"PK\x03\x04"
WORKBOOK_SIGNATURES = (_ZIP_SIGNATURE, b"\xd0\xcf\x11\xe0")


def read_workbook(file: IO[bytes], sheet_names: Sequence[str]) -> list[RawTable]:
    """The sheets among `sheet_names`, or else the only sheet that holds patients."""
    try:
        archive = zipfile.ZipFile(file) if file.read(4) == _ZIP_SIGNATURE else None
        if archive:
            check_unpacked_size(archive)
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        requested = set(map(normalize_feature_name, sheet_names))
        tables = []
        for name in book.sheet_names:
            if normalize_feature_name(name) in requested:
                if not (table := _read_sheet(book, archive, name)):
                    raise InputError(f"The sheet {name} is empty.")
                tables.append(table)
        return tables or [_find_patient_sheet(book, archive)]
    except (CalamineError, zipfile.BadZipFile, RuntimeError, ParseError, KeyError) as error:
        raise InputError(
            f"The workbook is damaged or protected by a password ({error}). Save it again from Excel."
        ) from error


def _find_patient_sheet(book: CalamineWorkbook, archive: zipfile.ZipFile | None) -> RawTable:
    visible_names = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    tables = [table for name in visible_names if (table := _read_sheet(book, archive, name))]
    if not tables:
        raise InputError("The workbook is empty.")
    tables = list(filter(_holds_patients, tables)) or tables
    # A second sheet with headers alone is a template. A lone one is rejected later for having no patients.
    tables = [table for table in tables if table.sample] or tables
    if len(tables) == 1:
        return tables[0]
    choices = {str(table.sheet): str(table.sheet) for table in tables}
    raise AmbiguousInputError("Which sheet holds the patients? Several can be joined by identifier.", "sheet", choices)


def _holds_patients(table: RawTable) -> bool:
    """A data dictionary names the fields too, but down a column."""
    if any(len(find_roles(table.get_sample_column(index))) > 2 for index in range(3)):
        return False
    roles = find_roles(list(table.headers))
    return "patient_id" in roles or len(roles) > 1 or len(table.headers) > 10


def _read_sheet(book: CalamineWorkbook, archive: zipfile.ZipFile | None, name: str) -> RawTable | None:
    """None for an empty sheet. `archive` is None for .xls, whose formats and hidden rows are not read."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    # An .xls file cannot be measured until it is parsed. Its format allows 65,536 rows of 256 cells.
    last_row, last_column = sheet.end or (0, 0)
    check_cell_span((last_row + 1) * (last_column + 1))
    rows = [list(map(_convert_cell, cells)) for cells in sheet.to_python(skip_empty_area=False, preserve_errors=True)]
    display = read_sheet_display(archive, name) if archive else SheetDisplay({}, set())
    for (row, column), display_format in display.formats.items():
        if row <= last_row and column <= last_column and rows and isinstance(value := rows[row][column], float):
            rows[row][column] = display_format.format_number(value)
    for (first_row, column), (end_row, _) in sheet.merged_cell_ranges:
        for cells in rows[first_row + 1 : end_row + 1] if column <= last_column else ():
            cells[column] = rows[first_row][column]

    filled_rows = [(number, cells) for number, cells in enumerate(rows, start=1) if not all(map(is_blank, cells))]
    if not filled_rows:
        return None
    table = build_raw_table(filled_rows)
    table.origin, table.sheet = Origin.WORKBOOK, name
    table.number_format = NumberFormat.infer(table.iter_sample_text(), default_to_point=True)
    if hidden := [number for number, _ in filled_rows if number in display.hidden_row_numbers]:
        # A filter that was left on hides rows too, so hidden rows are not dropped.
        table.notes.append(
            f"Rows hidden in Excel are read too: {format_row_list(hidden)}. Delete any that are unwanted."
        )
    return table


def _convert_cell(value: Any) -> Cell:
    if type(value) is float or type(value) is str:
        return value
    return value.value if isinstance(value, CellError) else to_cell(value)
