"""Radiomics exports that have a row for each feature: PyRadiomics' plain and transposed output, and 3D Slicer's."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from core.tables.formats.limits import check_shape
from core.tables.formats.raw_table import SAMPLE_ROW_COUNT, RawTable, Row
from core.tables.header_mapping import SEGMENT_HEADER, normalize_header, recognize_header
from core.tables.parsers.cells import Cell, format_cell, is_blank

CASE_LINE = re.compile(r"Case-(\d+)_([^:]+): ?(.*)")
PYRADIOMICS_FEATURE = re.compile(
    r"(diagnostics|general|original|wavelet-\w+|log-[\w-]+|square(root)?|logarithm|exponential|gradient|lbp-[\w-]+)_.+_.+"
)
_SLICER_HEADERS = ["imagetype", "featureclass", "featurename"]


class _CaseCollector:
    """Gathers (case, feature, value) triples. A repeated feature starts a new patient: runs were appended."""

    def __init__(self) -> None:
        self._headers: dict[str, None] = {}
        self._patients: list[dict[str, Cell]] = []
        self._open_patients: dict[object, dict[str, Cell]] = {}

    def add_value(self, case: object, name: str, value: Cell) -> None:
        patient = self._open_patients.get(case)
        if patient is None or name in patient:
            patient = self._open_patients[case] = {}
            self._patients.append(patient)
        patient[name] = value
        self._headers[name] = None
        check_shape(len(self._patients), len(self._headers))

    def close_patients(self) -> None:
        self._open_patients.clear()

    def build_table(self) -> RawTable:
        patients = (patient for patient in self._patients if not all(map(is_blank, patient.values())))
        rows = [
            (number, [patient.get(name, "") for name in self._headers]) for number, patient in enumerate(patients, 1)
        ]
        return RawTable(list(self._headers), rows[:SAMPLE_ROW_COUNT], iter(rows[SAMPLE_ROW_COUNT:]))


def read_case_lines(lines: Iterable[str]) -> RawTable:
    """PyRadiomics prints `Case-1_feature: value` lines unless it is asked for CSV."""
    collector = _CaseCollector()
    for match in filter(None, (CASE_LINE.match(line.strip()) for line in lines)):
        collector.add_value(*match.groups())
    return collector.build_table()


def transpose_feature_rows(head: list[Row], remaining_rows: Iterator[Row]) -> RawTable | None:
    """None, with `remaining_rows` untouched, unless `head` lists features down its first columns."""
    for index, (_, cells) in enumerate(head):
        if _is_slicer_header(cells):
            return _read_slicer_rows(chain(head[index:], remaining_rows))
    names = [format_cell(cells[0]) for _, cells in head]
    if 2 * sum(bool(PYRADIOMICS_FEATURE.fullmatch(name)) for name in names) > len(head) > 1:
        return _read_feature_rows(chain(head, remaining_rows))
    return None


def _is_slicer_header(cells: list[Cell]) -> bool:
    return [normalize_header(format_cell(cell)) for cell in cells[:3]] == _SLICER_HEADERS


def _read_slicer_rows(rows: Iterable[Row]) -> RawTable:
    """3D Slicer writes three name columns, then a column for each segment."""
    collector, width = _CaseCollector(), 0
    for _, cells in rows:
        name = "_".join(map(format_cell, cells[:3]))
        if _is_slicer_header(cells):
            collector.close_patients()
            name, width = SEGMENT_HEADER, len(cells)
        for index, value in enumerate(cells[3:width]):
            collector.add_value(index, name, value)
    return collector.build_table()


def _read_feature_rows(rows: Iterable[Row]) -> RawTable:
    """A name column, then a column for each case."""
    collector = _CaseCollector()
    for index, (_, cells) in enumerate(rows):
        name = format_cell(cells[0])
        is_caption = not (PYRADIOMICS_FEATURE.fullmatch(name) or recognize_header(name) or name in ("Image", "Mask"))
        if index == 0 and is_caption and len(cells) > 2:
            if all(format_cell(cell).isdecimal() for cell in cells[1:]):
                continue  # Case numbers restart with every run.
            name = "Case"
        for case, value in enumerate(cells[1:]):
            collector.add_value(case, name, value)
    return collector.build_table()
