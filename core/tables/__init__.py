"""Reads users' tables as people save them, and writes tables for spreadsheets."""

from core.clinical.patient_table import PatientTable
from core.tables.formats.limits import MAX_BYTES
from core.tables.header_mapping import ROLE_LABELS, recognize_header
from core.tables.options import IGNORE, AmbiguousInputError, ReadOptions
from core.tables.parsers.column_reader import format_entry, parse_entry
from core.tables.reader import read_frame, read_joined, read_patients, read_text_table
from core.tables.role_assignment import TEXT_COLUMN
from core.tables.writing import build_template, write_csv, write_xlsx

__all__ = [
    "IGNORE",
    "MAX_BYTES",
    "ROLE_LABELS",
    "TEXT_COLUMN",
    "AmbiguousInputError",
    "PatientTable",
    "ReadOptions",
    "build_template",
    "format_entry",
    "parse_entry",
    "read_frame",
    "read_joined",
    "read_patients",
    "read_text_table",
    "recognize_header",
    "write_csv",
    "write_xlsx",
]
