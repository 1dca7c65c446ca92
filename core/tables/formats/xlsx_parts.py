"""What the workbook parser does not report: a sheet's extent, its number formats and its hidden rows."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import IO, NamedTuple
from xml.etree import ElementTree

from core.system.errors import InputError
from core.tables.formats.limits import MAX_UNPACKED_BYTES, MAX_WORKBOOK_CELLS, check_limit
from core.tables.parsers.cells import FormattedNumber

_CHUNK_BYTES = 1 << 20
_CHUNK_OVERLAP_BYTES = 400
_MAX_METADATA_BYTES = 20_000_000
_FILLED_CELL = re.compile(rb"""\sr=["']([A-Za-z]+)(\d+)["'][^<>/]*>""")
_ADDRESS = rb"""(?=[^<>]*?\sr=["']([A-Za-z]*)(\d{1,7})["'])"""
_HIDDEN_ROW = re.compile(rb"""<(?:\w+:)?row(?=[^<>]*?\shidden=["'](?:1|true))""" + _ADDRESS)
_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}
_LITERAL = r'(?:"[^"]*"|\\.| )*'
_SIMPLE_FORMAT = re.compile(rf"({_LITERAL})([#0]*)(?:\.[0#]+)?(?:\\? )?(%?)({_LITERAL})")


class DisplayFormat(NamedTuple):
    """A number format that changes what a cell means: 0%, 000000, or a literal such as 0.0 "cm"."""

    prefix: str
    min_digit_count: int
    is_percentage: bool
    suffix: str

    def format_number(self, value: float) -> FormattedNumber:
        digits = f"{value * (100 if self.is_percentage else 1):.15g}".zfill(self.min_digit_count)
        return FormattedNumber(value, self.prefix + digits + ("%" if self.is_percentage else "") + self.suffix)


class SheetDisplay(NamedTuple):
    formats: dict[tuple[int, int], DisplayFormat]
    """By zero-based (row, column)."""
    hidden_row_numbers: set[int]


def check_unpacked_size(archive: zipfile.ZipFile) -> None:
    """The parser fills the whole rectangle around a sheet's cells, so one distant cell can exhaust memory."""
    if "xl/workbook.xml" not in archive.namelist():
        raise InputError("This is not an Excel workbook. Save the table as .xlsx or as CSV.")
    check_limit(MAX_UNPACKED_BYTES, sum(part.file_size for part in archive.infolist()), "bytes when unpacked")
    cell_count = 0
    for part in archive.infolist():
        with archive.open(part) as xml:
            cell_count += _count_spanned_cells(xml)
        check_cell_span(cell_count)


def check_cell_span(cell_count: int) -> None:
    check_limit(MAX_WORKBOOK_CELLS, cell_count, "cells up to its last filled row and column")


def read_sheet_display(archive: zipfile.ZipFile, sheet_name: str) -> SheetDisplay:
    display = SheetDisplay({}, set())
    formats = _read_display_formats(archive)
    styles = b"|".join(formats) or b"(?!)"
    formatted_cell = re.compile(rb"""<(?:\w+:)?c(?=[^<>]*?\ss=["'](%b)["'])%b[^<>/]*>""" % (styles, _ADDRESS))
    with archive.open(_find_sheet_path(archive, sheet_name)) as xml:
        for chunk in _iter_chunks(xml):
            if b"hidden=" in chunk:
                display.hidden_row_numbers.update(int(number) for _, number in _HIDDEN_ROW.findall(chunk))
            for style, letters, number in formatted_cell.findall(chunk) if formats else ():
                display.formats[int(number) - 1, _parse_column_letters(letters) - 1] = formats[style]
    return display


def _read_display_formats(archive: zipfile.ZipFile) -> dict[bytes, DisplayFormat]:
    """By style index, as the sheet's XML spells it."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = _parse_part(archive, "xl/styles.xml")
    codes = _BUILT_IN_FORMATS | {
        element.get("numFmtId", ""): element.get("formatCode", "") for element in styles.iterfind("{*}numFmts/*")
    }
    formats = {}
    for index, style in enumerate(styles.iterfind("{*}cellXfs/*")):
        if match := _SIMPLE_FORMAT.fullmatch(codes.get(style.get("numFmtId", ""), "").partition(";")[0]):
            prefix, suffix = (re.sub(r'["\\]', "", literal) for literal in (match[1], match[4]))
            display_format = DisplayFormat(prefix, match[2].count("0"), bool(match[3]), suffix)
            if match[2] and (prefix.strip() or suffix.strip() or match[3] or display_format.min_digit_count > 1):
                formats[b"%d" % index] = display_format
    return formats


def _find_sheet_path(archive: zipfile.ZipFile, sheet_name: str) -> str:
    sheets = _parse_part(archive, "xl/workbook.xml").iterfind("{*}sheets/*")
    attributes = {sheet.get("name"): sheet.attrib for sheet in sheets}[sheet_name]
    relationship_id = next(value for key, value in attributes.items() if key.endswith("}id"))
    targets = {link.get("Id"): link.get("Target", "") for link in _parse_part(archive, "xl/_rels/workbook.xml.rels")}
    return posixpath.normpath(posixpath.join("/xl", targets[relationship_id])).lstrip("/")


def _parse_part(archive: zipfile.ZipFile, path: str) -> ElementTree.Element:
    check_limit(_MAX_METADATA_BYTES, archive.getinfo(path).file_size, "bytes of styles and names")
    return ElementTree.fromstring(archive.read(path))


def _iter_chunks(xml: IO[bytes]) -> Iterator[bytes]:
    overlap = b""
    while chunk := xml.read(_CHUNK_BYTES):
        yield overlap + chunk
        overlap = chunk[-_CHUNK_OVERLAP_BYTES:]


def _count_spanned_cells(xml: IO[bytes]) -> int:
    row_count = column_count = 0
    for chunk in _iter_chunks(xml):
        if addresses := _FILLED_CELL.findall(chunk):
            letters, numbers = map(set, zip(*addresses, strict=True))
            row_count = max(row_count, *(int(number[:12]) for number in numbers))
            column_count = max(column_count, *map(_parse_column_letters, letters))
    return row_count * column_count


def _parse_column_letters(letters: bytes) -> int:
    """One-based: A is 1."""
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters[:8].upper())))
