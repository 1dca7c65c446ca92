"""Builds and reads small synthetic tables."""

import io

import openpyxl
import pandas as pd

from core.tables import ReadOptions, read_patients


def read_table(content, **options):
    return read_patients(content.encode() if isinstance(content, str) else content, options=ReadOptions(**options))


def read_column(header, cells, **options):
    rows = [f'P{number}\t"{cell}"' for number, cell in enumerate(cells)]
    return read_table("\n".join([f"patient_id\t{header}", *rows]), **options)


def get_values(table, name):
    return [None if pd.isna(value) else value for value in table.fields[name]]


def get_known_fields(table, index=0):
    return {name: value for name, value in table.to_record(index)["fields"].items() if value is not None}


def build_workbook(*, merged=(), number_formats=None, hidden_rows=(), **sheets):
    """`merged`, `number_formats` (by cell address) and `hidden_rows` apply to the last sheet."""
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for cells in rows:
            sheet.append([None if cell == "" else cell for cell in cells])
    for cell_range in merged:
        sheet.merge_cells(cell_range)
    for address, number_format in (number_formats or {}).items():
        sheet[address].number_format = number_format
    for number in hidden_rows:
        sheet.row_dimensions[number].hidden = True
    book.save(buffer)
    return buffer.getvalue()
