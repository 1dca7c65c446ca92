"""Reads the files of public cohorts, whose layouts and codes are known."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from python_calamine import CalamineError

from core.system.errors import InputError
from core.tables.header_mapping import normalize_header

MM_PER_CM = 10
STATUS_CODES = {0: "negative", 1: "positive"}
PCR_CODES = {0: "residual", 1: "pcr"}
T_CODES = {f"T{category}": category for category in range(1, 5)}
N_CODES = {f"N{category}": category for category in range(4)}


class Column(NamedTuple):
    header: str
    """The whole header, or else its prefix."""
    codes: Mapping[Any, object] | None = None
    """The value of each code. Any other cell becomes unknown."""


def read_published_table(path: Path, **layout: Any) -> pd.DataFrame:
    """Read a CSV file or one sheet of a workbook. `layout` is passed to pandas."""
    if not path.is_file():
        raise InputError(f"{path.parent} has no {path.name}. Download it from its publisher into that directory.")
    try:
        if path.suffix == ".csv":
            return pd.read_csv(path, **layout)
        return pd.read_excel(path, engine="calamine", **layout)
    except (CalamineError, ValueError) as error:
        raise InputError(f"{path.name} is not the file as published: {error}") from error


def decode_columns(sheet: pd.DataFrame, columns: Mapping[str, Column]) -> pd.DataFrame:
    """Return the named columns of `sheet`, decoded. No other column can reach a cohort's table."""
    headers = [normalize_header(str(header)) for header in sheet.columns]
    decoded = {}
    for name, column in columns.items():
        matches = [header for header in headers if header.startswith(normalize_header(column.header))]
        if not matches:
            raise InputError(f'The file has no column "{column.header}". Download it again from its publisher.')
        cells = sheet.iloc[:, headers.index(min(matches, key=len))]
        decoded[name] = cells.map(column.codes) if column.codes else cells
    return pd.DataFrame(decoded)


def prefix_identifiers(table: pd.DataFrame, prefix: str) -> pd.DataFrame:
    """Return `table` with identifiers that are unique across cohorts."""
    return table.assign(patient_id=prefix + table["patient_id"].astype("str")).reset_index(drop=True)
