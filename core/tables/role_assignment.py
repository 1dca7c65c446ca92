"""Decides what each column of a table holds: a role, a feature, text, or nothing of use."""

import datetime
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from core.clinical.feature_blocks import FEATURE, normalize_feature_name
from core.clinical.field_spec import FieldType
from core.clinical.visits import LATER_VISITS, SCAN_FIELDS, Visit
from core.system.errors import InputError
from core.tables.drug_columns import is_drug_header
from core.tables.formats.raw_table import RawTable
from core.tables.header_mapping import (
    ROLE_LABELS,
    ROLE_SPECS,
    SEGMENT_HEADER,
    is_after_baseline,
    is_qualified_header,
    is_weak_header,
    list_header_patterns,
    normalize_header,
    recognize_header,
)
from core.tables.options import IGNORE, AmbiguousInputError, ReadOptions
from core.tables.parsers.cells import Cell, MissingCodes, format_cell, is_blank, is_unknown_text, is_word
from core.tables.parsers.column_reader import parse_entry

TEXT_COLUMN = "holds text, not numbers"
_VOLUME = "volume_ml"
_REPEAT_COLUMN = "distinguishes the rows of one patient"
_RESULT_COLUMN = "a result that NeoResponse exported"
_BOOKKEEPING_COLUMN = "bookkeeping, not a measurement"

_UNUSED_HEADERS = {
    r"image|mask|label(channel)?|reader|diagnostics.*|generalinfo.*|unnamed\d+|index|redcap.*|": _BOOKKEEPING_COLUMN,
    rf"radiomics(version|settings)({'|'.join(LATER_VISITS)})?": _BOOKKEEPING_COLUMN,
    r"(mol(ecular)?)?subtype": "subtype is derived from ER, PR and HER2",
    r"(rcb|residualcancerburden)(score|index|value)?": "recorded at surgery; give the class as rcb_class",
}
_MIRP_OR_REDCAP_BOOKKEEPING = re.compile(r"image_|.*_complete$")
_EXPORT_HEADERS = frozenset({"status", "prediction", "model", "epsilon", "tau"})
_EXPORT_COLUMN = re.compile(r"stage\d.*|.*prob.*|epsilon|tau|version|modeldigest|saved(at|by)")
# With one of these, a patient has several rows.
_REPEAT_MARKERS = ("redcapeventname", "eventname", "redcaprepeatinstrument", "slide", "slideid")
_VISIT_MARKERS = ("visit", "visitname", "timepoint", "mrivisit", "mritimepoint")
_FALLBACK_IDENTIFIERS = ("image", normalize_header(SEGMENT_HEADER))


@dataclass
class ColumnAssignment:
    """Values are column indices."""

    roles: dict[str, int] = field(default_factory=dict)
    numeric: list[int] = field(default_factory=list)
    unused: dict[int, str] = field(default_factory=dict)
    """With the reason, which is TEXT_COLUMN for text."""
    repeat_marker: int | None = None
    """The event or slide that distinguishes a patient's rows."""
    has_fallback_identifier: bool = False


def assign_columns(table: RawTable, options: ReadOptions) -> ColumnAssignment:
    assignment = ColumnAssignment()
    mapped_roles = _index_mappings(options)
    keys = list(map(normalize_header, table.headers))
    candidates = defaultdict(list)
    for index, header in enumerate(table.headers):
        role = mapped_roles.get(normalize_feature_name(header)) or _recognize_column(table, index, assignment)
        if role == IGNORE:
            assignment.unused[index] = "ignored on request"
        elif role == FEATURE:
            assignment.numeric.append(index)
        elif role:
            candidates[role].append(index)
    for role, indices in candidates.items():
        requested = [index for index in indices if normalize_feature_name(table.headers[index]) in mapped_roles]
        chosen = assignment.roles[role] = _choose_column(table, role, indices, requested)
        reason = f"{ROLE_LABELS[role]} is taken from {table.headers[chosen]}"
        assignment.unused |= {index: reason for index in indices if index != chosen}

    # Under a site's own header the baseline volume is also a feature, which the site's models may use.
    if (volume_index := assignment.roles.get(_VOLUME)) is not None and keys[volume_index] != normalize_header(_VOLUME):
        assignment.numeric.append(volume_index)

    def find_free_column(names: tuple[str, ...]) -> int | None:
        indices = (keys.index(name) for name in names if name in keys)
        taken = {*assignment.roles.values(), *assignment.unused}
        return next((index for index in indices if index not in taken), None)

    if "patient_id" in assignment.roles:
        assignment.repeat_marker = find_free_column(_REPEAT_MARKERS)
    elif (fallback := find_free_column(_FALLBACK_IDENTIFIERS)) is not None:
        assignment.roles["patient_id"], assignment.has_fallback_identifier = fallback, True
    if assignment.repeat_marker is not None:
        assignment.unused[assignment.repeat_marker] = _REPEAT_COLUMN
    _assign_other_columns(table, keys, assignment, MissingCodes(options.missing))
    return assignment


def assign_visit_marker(assignment: ColumnAssignment, headers: Sequence[str], cells: Mapping[int, list[Cell]]) -> None:
    """Make a text column of visits the `repeat_marker`, if the table has scans and any row names a later time.

    It needs every row's `cells`, since the rows of later visits often follow all the baseline rows.
    """
    has_scans = not assignment.roles.keys().isdisjoint(SCAN_FIELDS[Visit.BASELINE])
    if assignment.repeat_marker is not None or "patient_id" not in assignment.roles or not has_scans:
        return
    for index, column in cells.items():
        is_candidate = (
            assignment.unused.get(index) == TEXT_COLUMN and normalize_header(headers[index]) in _VISIT_MARKERS
        )
        if is_candidate and any(is_after_baseline(format_cell(cell)) for cell in set(column)):
            assignment.repeat_marker, assignment.unused[index] = index, _REPEAT_COLUMN
            return


def _index_mappings(options: ReadOptions) -> dict[str, str]:
    roles: dict[str, str] = {}
    for header, role in options.column:
        if role not in ROLE_LABELS and role != IGNORE:
            raise InputError(f'"{role}" is not a field. Choose from {", ".join(ROLE_LABELS)} or {IGNORE}.')
        if (earlier := roles.setdefault(normalize_feature_name(header), role)) != role:
            raise InputError(f"{header} is mapped to both {earlier} and {role}. A column holds one field.")
    return roles


def _recognize_column(table: RawTable, index: int, assignment: ColumnAssignment) -> str | None:
    header = table.headers[index]
    role = recognize_header(header)
    if not role or not is_weak_header(header, role):
        return role
    texts = [text for text in map(format_cell, table.get_sample_column(index)) if not is_unknown_text(text)]
    if role not in ("ct", "cn", "cm"):
        return role if 2 * sum(_is_plausible_value(role, text) for text in texts) >= len(texts) else None
    if _is_stage_column(table, index, texts):
        return role
    assignment.unused[index] = f"it may or may not be {ROLE_LABELS[role]}"
    table.notes.append(f"{header} is not read, since it may not be {ROLE_LABELS[role]}. Map it to {role} to use it.")
    return None


def _is_plausible_value(role: str, text: str) -> bool:
    if text in ("0", "1", "2", "3", "+") and ROLE_SPECS[role].type is not FieldType.TEXT:
        return True
    try:
        parse_entry(role, text)
    except InputError:
        return False
    return True


def _is_stage_column(table: RawTable, index: int, texts: list[str]) -> bool:
    """For a column headed T, N or M alone, which may equally be a time, a row number or a count."""
    axis = normalize_header(table.headers[index])
    if not texts or any(re.match(rf"(y?[cp])?{axis} ?[\dx+]", text, re.IGNORECASE) for text in texts):
        return True
    is_counter = all(map(str.isdecimal, texts)) and all(int(a) + 1 == int(b) for a, b in pairwise(texts))
    if axis == "n" and is_counter and (index == 0 or len(texts) > 2):
        return False
    siblings = {"t": ("cn",), "n": ("ct", "cm"), "m": ("cn",)}[axis]
    return any(
        recognize_header(header) in siblings and (abs(other - index) == 1 or len(normalize_header(header)) == 1)
        for other, header in enumerate(table.headers)
    )


def _choose_column(table: RawTable, role: str, indices: list[int], requested: list[int]) -> int:
    """Among columns with the same role: the one that the user mapped, or else the one with the best header."""
    names = {index: table.headers[index] for index in requested or indices}
    # Beside "Baseline size", a plain "Size" may be the size at surgery.
    has_qualified_header = any(map(is_qualified_header, names.values()))
    patterns = () if requested or has_qualified_header else list_header_patterns(ROLE_SPECS[role])
    for pattern in patterns:
        if matching := {index: name for index, name in names.items() if re.fullmatch(pattern, normalize_header(name))}:
            names = matching
            break
    if len(names) == 1:
        return next(iter(names))
    headers = list(names.values())
    if len(set(map(normalize_feature_name, headers))) < len(headers):
        raise InputError(f"Two columns are headed {headers[0]}. Rename or remove one.")
    if requested:
        raise InputError(f"{' and '.join(headers)} are both mapped to {role}. Map only one of them.")
    raise AmbiguousInputError(
        f"Which column holds {ROLE_LABELS[role]}: {' or '.join(headers)}?",
        "column",
        {f"{header}={role}": header for header in headers},
    )


def _assign_other_columns(
    table: RawTable, keys: list[str], assignment: ColumnAssignment, missing_codes: MissingCodes
) -> None:
    taken = {*assignment.roles.values(), *assignment.unused, *assignment.numeric}
    is_export = _EXPORT_HEADERS.issubset(keys)
    # Columns that a user appended to an export come after its own.
    export_width = max(index for index, key in enumerate(keys) if _EXPORT_COLUMN.fullmatch(key)) + 1 if is_export else 0
    has_bookkeeping = "samplename" in keys or "recordid" in keys
    for index, key in enumerate(keys):
        if index in taken:
            continue
        reason = next((reason for pattern, reason in _UNUSED_HEADERS.items() if re.fullmatch(pattern, key)), None)
        if has_bookkeeping and _MIRP_OR_REDCAP_BOOKKEEPING.match(table.headers[index]):
            reason = _BOOKKEEPING_COLUMN
        if reason or index < export_width:
            assignment.unused[index] = reason or _RESULT_COLUMN
        elif _holds_text(table, index, missing_codes):
            assignment.unused[index] = TEXT_COLUMN
        else:
            assignment.numeric.append(index)
    assignment.numeric.sort()


def _holds_text(table: RawTable, index: int, missing_codes: MissingCodes) -> bool:
    """Whether the first rows hold mostly words or dates. It stops early, as most columns are features."""
    number_count = word_count = 0
    for _, cells in table.sample:
        cell = cells[index] if index < len(cells) else ""
        if is_word(cell) or isinstance(cell, datetime.date):
            word_count += not (is_unknown_text(format_cell(cell)) or missing_codes.matches(cell))
        else:
            number_count += not is_blank(cell)
        if number_count > word_count + 1:
            break
    # A drug column may be blank except for the few patients who got the drug.
    return word_count > number_count or (not number_count and is_drug_header(table.headers[index]))
