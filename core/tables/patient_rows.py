"""Which rows are patients: identifiers, closing totals, bilateral cancer, and several rows for one patient."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from core.clinical.derivation import FieldColumns
from core.clinical.field_spec import Availability, FieldValue
from core.clinical.merging import combine_values
from core.clinical.patient_table import CellProblems, PatientTable
from core.clinical.schema import FIELD_LABELS
from core.clinical.text import format_sided_identifier
from core.clinical.visits import LATER_MEASUREMENTS
from core.system.messages import format_cell_location, format_list, format_row_list, quote_cell
from core.tables.field_reader import get_blocking_field
from core.tables.formats.row_parser import ParsedRows
from core.tables.header_mapping import ROLE_SPECS, is_after_baseline
from core.tables.parsers.cells import format_cell, is_blank, is_spreadsheet_error

_SUMMARY_LABEL = re.compile(r"((grand |sub)?totals?|sum|mean|average|median):?", re.IGNORECASE)
# These are also names and initials, so they count only below a summary row.
_SECONDARY_SUMMARY_LABEL = re.compile(r"(min(imum)?|max(imum)?|st?d(ev)?|count|n):?", re.IGNORECASE)


def drop_footer(rows: ParsedRows, identifier_column: int) -> list[str]:
    """Remove totals and footnotes below the last patient, and return a note for each."""
    labels = rows.cells[identifier_column]
    patient_count = len(labels)
    for index in range(len(labels) - 1, 0, -1):
        label = format_cell(labels[index])
        is_alone = sum(not is_blank(cells[index]) for cells in rows.cells.values()) == 1
        is_footnote = is_alone and len(label.split()) > 2 and np.isnan(rows.numbers[index]).all()
        if _SUMMARY_LABEL.fullmatch(label) or (is_footnote and patient_count == index + 1):
            patient_count = index
        elif not _SECONDARY_SUMMARY_LABEL.fullmatch(label):
            break
    notes = [
        f"Row {number}, {quote_cell(format_cell(label))}, is not a patient and is skipped."
        for number, label in zip(rows.row_numbers[patient_count:], labels[patient_count:], strict=True)
    ]
    rows.truncate(patient_count)
    return notes


def check_identifiers(columns: FieldColumns, row_numbers: list[int], header: str, problems: CellProblems) -> list[str]:
    """Add blank and repeated identifiers to `problems`. A left and a right row get the side appended instead."""
    identifiers, sides = columns["patient_id"], columns.get("laterality")
    bilateral = []
    for identifier, indices in _group_indices(identifiers).items():
        if not identifier:
            message = "the identifier is blank."
        elif is_spreadsheet_error(identifier):
            message = f"{quote_cell(identifier)} is a spreadsheet error."
        elif len(indices) == 1:
            continue
        elif sides and sorted(str(sides[index]) for index in indices) == ["left", "right"]:
            for index in indices:
                identifiers[index] = format_sided_identifier(identifier, sides[index])
            bilateral += [row_numbers[index] for index in indices]
            continue
        else:
            rows_text = format_row_list(row_numbers[index] for index in indices)
            message = f"{quote_cell(identifier)} occurs in {rows_text}. Each patient needs one row."
        for index in indices:
            location = format_cell_location(row_numbers[index], header)
            problems.setdefault(index, {})["patient_id"] = f"{location}: {message}"
    note = f"Bilateral cancer in {format_row_list(bilateral)}: each side is scored alone, and named after its side."
    return [note] if bilateral else []


def merge_repeated_rows(
    table: PatientTable, columns: FieldColumns, events: list[str]
) -> tuple[PatientTable, FieldColumns]:
    """Merge the rows of each patient, as in a REDCap export with a row for each event.

    `columns` holds the fields of `table`. Events after the baseline give only later scans and surgical results.
    """
    late_events = {event for event in set(events) if is_after_baseline(event)}
    is_late = np.array([event in late_events for event in events], dtype=bool)
    sides = columns.get("laterality", [None] * len(events))
    groups = []
    for identifier, indices in _group_indices(columns["patient_id"]).items():
        is_bilateral = {"left", "right"} <= {sides[index] for index in indices}
        keys = [sides[index] if is_bilateral else None if identifier else index for index in indices]
        groups += [
            [index for index, other in zip(indices, keys, strict=True) if other == key] for key in dict.fromkeys(keys)
        ]

    merged: FieldColumns = {name: [] for name in columns}
    field_problems: CellProblems = defaultdict(dict)
    feature_problems: CellProblems = defaultdict(dict)
    group_numbers = np.empty(len(events), dtype=int)
    for number, indices in enumerate(groups):
        group_numbers[indices] = number
        values, conflicts = combine_values(
            {name: cells[index] for name, cells in columns.items() if not is_late[index] or _is_known_late(name)}
            for index in indices
        )
        for name, cells in merged.items():
            cells.append(values.get(name))
        for index in indices:
            problems = table.field_problems.get(index, {})
            if is_late[index]:
                field_problems[number] |= {name: problems[name] for name in LATER_MEASUREMENTS if name in problems}
            else:
                field_problems[number] |= problems
                feature_problems[number] |= table.feature_problems.get(index, {})
        for field in filter(None, map(get_blocking_field, conflicts)):
            rows_text = format_row_list(table.row_numbers[index] for index in indices)
            field_problems[number][field] = f"This patient's {rows_text} disagree about {FIELD_LABELS[field]}."

    grouped = table.features.mask(np.broadcast_to(is_late[:, None], table.features.shape)).groupby(group_numbers)
    features, differs = grouped.first(), grouped.min() < grouped.max()
    for number, column in np.argwhere(differs.to_numpy()).tolist():
        header = features.columns[column]
        feature_problems[number][header] = f"Column {header} differs between this patient's rows."
    notes = ["Rows with the same identifier are merged into one patient."] if len(groups) < len(events) else []
    if late_events:
        subject = "later scans and the outcome are" if columns.keys() & set(LATER_MEASUREMENTS) else "the outcome is"
        notes.append(f"Only {subject} read from the events {format_list(sorted(late_events))}.")
    return replace(
        table.take(indices[0] for indices in groups),
        features=features.mask(differs).reset_index(drop=True),
        field_problems={number: messages for number, messages in field_problems.items() if messages},
        feature_problems={number: messages for number, messages in feature_problems.items() if messages},
        notes=table.notes + notes,
        text_columns={
            header: [
                next((cells[index] for index in indices if cells[index] and not is_late[index]), "")
                for indices in groups
            ]
            for header, cells in table.text_columns.items()
        },
        block_rows={
            spec: frozenset(int(group_numbers[index]) for index in rows if not is_late[index])
            for spec, rows in table.block_rows.items()
        },
    ), merged


def _is_known_late(name: str) -> bool:
    spec = ROLE_SPECS.get(name)
    return spec is None or spec.availability in (
        Availability.ON_TREATMENT,
        Availability.SURGERY,
        Availability.ADMINISTRATIVE,
    )


def _group_indices(identifiers: list[FieldValue]) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for index, identifier in enumerate(identifiers):
        groups[str(identifier or "")].append(index)
    return groups
