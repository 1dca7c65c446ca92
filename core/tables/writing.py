"""Writes tables for spreadsheets, in which users' text never becomes a formula."""

import io

import pandas as pd

from core.clinical.schema import FIELD_SPECS
from core.system.csv_cells import add_formula_guard


def write_csv(frame: pd.DataFrame) -> str:
    """CSV text. Cells that would run as formulas get a leading apostrophe, which the reader removes again."""
    guarded = frame.copy(deep=False)
    for index, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            guarded.isetitem(index, frame.iloc[:, index].astype(object).map(add_formula_guard))
    return guarded.rename(columns=add_formula_guard).to_csv(index=False, lineterminator="\n")


def write_xlsx(frame: pd.DataFrame) -> bytes:
    """A workbook of one table. Text is stored as text, and an unknown value leaves its cell blank."""
    import xlsxwriter

    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True, "nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet("Patients")
        # `DataFrame.to_excel` takes several times as long, because it builds an object for every cell, even a blank.
        for column_index, (header, column) in enumerate(frame.items()):
            for row_index, value in enumerate([header, *column.to_numpy(object, na_value="").tolist()]):
                if not isinstance(value, str):
                    sheet.write(row_index, column_index, value)
                elif value:
                    sheet.write_string(row_index, column_index, value)
        sheet.freeze_panes(1, 0)
        sheet.autofit()
    return buffer.getvalue()


def build_template() -> bytes:
    """A blank workbook with a column for each field that has help text, and a sheet with that help."""
    import xlsxwriter

    help_texts = {name: spec.help for name, spec in FIELD_SPECS.items() if spec.help}
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        bold = book.add_format({"bold": True})
        patients, guide = book.add_worksheet("Patients"), book.add_worksheet("Guide")
        # Text cells keep Excel from turning 007 into 7 and 80% into 0.8.
        patients.set_column(0, len(help_texts) - 1, 16, book.add_format({"num_format": "@"}))
        patients.write_row(0, 0, list(help_texts), bold)
        patients.freeze_panes(1, 1)
        guide.write_row(0, 0, ["Column", "What to enter. Blank means unknown."], bold)
        guide.write_column(1, 0, list(help_texts))
        guide.write_column(1, 1, list(help_texts.values()))
        guide.autofit()
    return buffer.getvalue()
