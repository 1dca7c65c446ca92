"""Locates the headers among a file's first rows, and aligns the rows below with them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest

from core.system.errors import InputError
from core.system.messages import format_list
from core.tables.formats.limits import MAX_COLUMNS, check_limit
from core.tables.formats.radiomics_layouts import transpose_feature_rows
from core.tables.formats.raw_table import SAMPLE_ROW_COUNT, BlockReader, RawTable, Row, take_outer_cells
from core.tables.header_mapping import is_after_baseline, normalize_header, recognize_header
from core.tables.parsers.cells import Cell, format_cell, is_blank, is_word, normalize_text

HEADER_SEARCH_ROW_COUNT = 30
_UNIT = re.compile(r"-?|[(\[].*[)\]]|[mc]m\^?[23]?|ml|cc|%|years?|yrs?|units?|a\.?u\.?")


def build_raw_table(numbered_rows: Iterable[Row], read_block: BlockReader | None = None) -> RawTable:
    """Skip titles and blank rows, and transpose a list of features into a row for each patient."""
    rows = (row for row in numbered_rows if not (all(map(is_blank, row[1])) or _is_code_fence(row[1])))
    head = list(islice(rows, HEADER_SEARCH_ROW_COUNT))
    if not head:
        raise InputError("The file is empty.")
    if transposed := transpose_feature_rows(head, rows):
        return transposed
    headers, first_index = _find_headers(head)
    check_limit(MAX_COLUMNS, len(headers), "columns")
    table = RawTable(headers, [], iter(()), read_block=read_block)
    table.remaining_rows = _align_sections(table, chain(head[first_index:], rows))
    sample = list(islice(table.remaining_rows, SAMPLE_ROW_COUNT))
    if sample and all(_UNIT.fullmatch(normalize_text(format_cell(cell))) for cell in sample[0][1]):
        _append_units(headers, sample.pop(0)[1])
    table.sample = sample
    return table


def find_roles(cells: list[Cell]) -> set[str]:
    """The roles that `cells` would have as headers."""
    return {role for cell in take_outer_cells(cells) if is_word(cell) and (role := recognize_header(str(cell)))}


def _is_code_fence(cells: list[Cell]) -> bool:
    """A table copied from Markdown keeps the lines around it."""
    return len(cells) == 1 and str(cells[0]).startswith("```")


def _find_headers(head: list[Row]) -> tuple[list[str], int]:
    """The headers, and the index in `head` of the first row below them."""

    def score_header_row(index: int) -> int:
        cells = head[index][1]
        return len(set(filter(is_word, take_outer_cells(cells)))) + 2 * len(find_roles(cells))

    filled_counts = [len(cells) - cells.count("") for _, cells in head]
    index = max((at for at, count in enumerate(filled_counts) if 2 * count >= max(filled_counts)), key=score_header_row)
    # In appended files a later section may have more columns than the first.
    best_headers = set(_format_headers(head[index][1])) - {""}
    index = next((at for at in range(index - 1) if _is_header_row(head[at][1], best_headers)), index)
    headers = _format_headers(head[index][1])
    if index + 1 < len(head) and _is_subheader_row(headers, head[index + 1][1]):
        return _combine_headers(headers, _format_headers(head[index + 1][1])), index + 2
    if index and head[index - 1][0] == head[index][0] - 1:
        groups = _format_headers(head[index - 1][1])
        if any(groups[1:]):
            return _combine_headers(groups, headers), index + 1
    return headers, index + 1


def _format_headers(cells: list[Cell]) -> list[str]:
    return [" ".join(format_cell(cell).split()) for cell in cells]


def _is_subheader_row(headers: list[str], cells: list[Cell]) -> bool:
    """A row of words that leaves the first column blank and names a column that has no header."""
    pairs = list(zip_longest(headers, _format_headers(cells), fillvalue=""))
    first_header, first_subheader = next(pair for pair in pairs if pair[0])
    return (
        first_subheader in ("", first_header)
        and all(is_word(cell) or is_blank(cell) for cell in cells)
        and any(subheader and not header for header, subheader in pairs)
    )


def _combine_headers(groups: list[str], subheaders: list[str]) -> list[str]:
    """Two header rows as one. A merged cell leaves its text in its first column only, so groups extend rightward."""
    counts = Counter(subheaders)
    headers, group = [], ""
    for own_group, subheader in zip_longest(groups, subheaders, fillvalue=""):
        if subheader in ("", own_group):
            headers.append(own_group)
            group = ""
            continue
        group = own_group or group
        combined = f"{group} {subheader}".strip()
        qualifies_field = recognize_header(subheader) and is_after_baseline(group) and not is_after_baseline(subheader)
        is_detail = recognize_header(group) not in (None, "patient_id") and (
            own_group or not recognize_header(subheader)
        )
        needs_group = recognize_header(combined) or qualifies_field or is_detail or counts[subheader] > 1
        headers.append(combined if needs_group else subheader)
    return headers


def _append_units(headers: list[str], units: list[Cell]) -> None:
    """Move a unit that changes how a field is read from a row of units into its header."""
    for index, (header, unit) in enumerate(zip(headers, map(format_cell, units), strict=False)):
        if normalize_header(unit) in ("mm", "cm", "percent") and recognize_header(f"{header} {unit}"):
            headers[index] = f"{header} {unit}"


def _align_sections(table: RawTable, rows: Iterator[Row]) -> Iterator[Row]:
    """Appended files repeat their headers, not always in the same order: reorder each section's cells."""
    known_headers = set(table.headers) - {""}
    source_indices: list[int | None] | None = None
    section_width = 0
    emitted: list[list[Cell]] = []
    for number, cells in rows:
        if _is_header_row(cells, known_headers):
            section = _format_headers(cells)
            new_headers = [header for header in dict.fromkeys(section) if header and header not in table.headers]
            if table.sample and new_headers:
                table.notes.append(
                    f"Columns that first appear in row {number} are not read: {format_list(new_headers)}."
                )
            elif new_headers:
                table.headers += new_headers
                known_headers.update(new_headers)
                for earlier_cells in emitted:
                    earlier_cells[len(table.headers) - len(new_headers) : 0] = [""] * len(new_headers)
            indices = {header: index for index, header in enumerate(section)}
            is_aligned = section == table.headers
            source_indices = None if is_aligned else [indices.get(header) for header in table.headers]
            section_width = len(section)
            table.read_block = table.read_block if is_aligned else None
            continue
        if source_indices is not None:
            aligned = ["" if index is None or index >= len(cells) else cells[index] for index in source_indices]
            cells = aligned + cells[section_width:]
        if not table.sample:
            emitted.append(cells)
        yield number, cells


def _is_header_row(cells: list[Cell], known_headers: set[str]) -> bool:
    matches = sum(isinstance(cell, str) and cell.strip() in known_headers for cell in cells[:8])
    if matches < min(2, len(known_headers)):
        return False
    return all(is_word(cell) or is_blank(cell) or format_cell(cell) in known_headers for cell in cells)
