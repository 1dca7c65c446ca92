"""Reads the table that assigns each slide to a patient, and each patient to a class."""

import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from core.clinical.pathology import RCB_CLASSES
from core.mil.data.target_class import infer_target_value
from core.system.errors import InputError
from core.tables import ReadOptions, parse_entry, read_text_table, recognize_header


@dataclass(frozen=True)
class Endpoint:
    target_class: str
    other_class: str
    max_target_rcb_class: int


# The paper's "residual" and "prognostic" tasks. The target class is always the response.
ENDPOINTS = {
    "residual": Endpoint("pCR", "residual disease", 0),
    "prognostic": Endpoint("RCB 0–I", "RCB II–III", 1),
}
_MISSING_VALUES = {"", "na", "n/a", "nan", "unknown"}
_MAX_LISTED_ROWS = 10


@dataclass(frozen=True)
class SlideLabels:
    rows: pd.DataFrame  # one per slide: slide, patient_id, group, label and stratum; the last two may be NaN
    target_class: str
    other_class: str


def read_slide_table(path: Path, options: ReadOptions | None = None) -> pd.DataFrame:
    """Return string cells under snake_case headers, indexed by spreadsheet row number."""
    table = read_text_table(path, options).rename(columns=lambda header: re.sub(r"\W+", "_", header.lower()))
    for role in ("patient_id", "rcb_class", "pcr"):
        headers = [header for header in table if recognize_header(header) == role]
        if role not in table and len(headers) == 1:
            table = table.rename(columns={headers[0]: role})
    if missing_columns := [column for column in ("slide", "patient_id") if column not in table]:
        raise InputError(f"{path.name} needs the column {' and '.join(missing_columns)}. It has: {', '.join(table)}.")
    if table.columns.has_duplicates:
        raise InputError(f"{path.name} has the column {table.columns[table.columns.duplicated()][0]} twice.")
    if table.empty:
        raise InputError(f"{path.name} lists no slides.")
    for column in table.columns.intersection(["slide", "patient_id", "group"]):
        _reject_rows(path, table[column] == "", f"{column} is blank")
    _reject_rows(path, table["slide"].duplicated(keep=False), "a slide is listed more than once")
    return table


def _read_label_table(path: Path, options: ReadOptions | None) -> pd.DataFrame:
    """`read_slide_table`, with a `pcr` column as the label when there is neither `label` nor `rcb_class`."""
    table = read_slide_table(path, options)
    if "pcr" not in table or "label" in table or "rcb_class" in table:
        return table
    outcomes = {cell: parse_entry("pcr", cell)["pcr"] for cell in set(table["pcr"])}
    return table.assign(label=table["pcr"].map(outcomes).map({"pcr": "pCR", "residual": "residual disease"}).fillna(""))


def list_endpoints(path: Path, options: ReadOptions | None = None) -> list[str | None]:
    """Return the `endpoint` arguments of `read_labels` that apply: [None] if the table has a label column."""
    return [None] if "label" in _read_label_table(path, options) else list(ENDPOINTS)


def read_labels(
    path: Path, endpoint: str | None = None, target: str | None = None, options: ReadOptions | None = None
) -> SlideLabels:
    """Use the column `label` if it exists and `endpoint` is None, and otherwise `rcb_class`."""
    table = _read_label_table(path, options)
    if endpoint is not None and endpoint not in ENDPOINTS:
        raise InputError(f"There is no endpoint {endpoint!r}. Choose {' or '.join(ENDPOINTS)}.")
    column = "label" if "label" in table and endpoint is None else "rcb_class"
    if column not in table:
        raise InputError(f"{path.name} needs the column {'rcb_class' if endpoint else 'label or rcb_class'}.")
    cells = table[column].str.removesuffix(".0")  # An integer column with blanks is often saved as 1.0 and 0.0.
    values = cells.str.lower().mask(cells.str.lower().isin(_MISSING_VALUES))

    if column == "label":
        spellings = dict(zip(values.dropna(), cells[values.notna()], strict=True))
        target_value, other_value = _order_classes(path, sorted(spellings), target)
        strata = labels = values.map({target_value: 1, other_value: 0})
        names = [f"class {value}" if value.isdigit() else spellings[value] for value in (target_value, other_value)]
    else:
        if target is not None:
            raise InputError("--target applies to a label column. With rcb_class, choose an --endpoint.")
        strata = values.map({value: _parse_rcb_class(value) for value in set(values.dropna())}).astype(float)
        _reject_rows(path, values.notna() & strata.isna(), "rcb_class is not 0, I, II or III (or 0 to 3)")
        definition = ENDPOINTS[endpoint or "residual"]
        labels = (strata <= definition.max_target_rcb_class).astype(float).mask(strata.isna())
        names = [definition.target_class, definition.other_class]

    rows = table[["slide", "patient_id"]].assign(
        group=table.get("group", table["patient_id"]), label=labels, stratum=strata
    )
    for key, header in (("stratum", column), ("group", "group")):
        is_inconsistent = rows.groupby("patient_id")[key].transform("nunique") > 1
        _reject_rows(path, is_inconsistent, f"one patient's slides differ in {header}")
    return SlideLabels(rows, *names)


def _parse_rcb_class(text: str) -> int | None:
    """Return 0 to 3, or None if `text` is not an RCB class."""
    try:
        rcb_class = parse_entry("rcb_class", text)["rcb_class"]
    except InputError:
        return None
    return None if rcb_class is None else RCB_CLASSES.index(rcb_class)


def _order_classes(path: Path, values: list[str], target: str | None) -> tuple[str, str]:
    """Return the target value and the other value."""
    if len(values) != 2:
        raise InputError(
            f"The label column of {path.name} needs exactly two values, and has {len(values)}: "
            f"{', '.join(values[:6])}. RCB classes go in a column named rcb_class."
        )
    target = target.lower() if target else infer_target_value(values)
    if target is None:
        raise InputError(
            f"The labels in {path.name} do not say which class responded. "
            f'Name it with --target "{values[0]}" or --target "{values[1]}".'
        )
    if target not in values:
        raise InputError(f"--target must be one of the labels: {' or '.join(values)}.")
    return target, values[1 - values.index(target)]


def _reject_rows(path: Path, is_invalid: pd.Series, problem: str) -> None:
    if row_numbers := [str(number) for number in is_invalid.index[is_invalid]]:
        omitted_count = len(row_numbers) - _MAX_LISTED_ROWS
        suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
        raise InputError(f"In {path.name}, {problem}: row {', '.join(row_numbers[:_MAX_LISTED_ROWS])}{suffix}.")
