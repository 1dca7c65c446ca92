"""Joins tables by identifier, such as radiomics and a clinical list."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import pandas as pd

from core.clinical.derivation import FieldColumns
from core.clinical.feature_blocks import find_size_feature
from core.clinical.field_spec import Availability
from core.clinical.formatting import UNKNOWN, format_reported_value
from core.clinical.merging import combine_columns
from core.clinical.patient_table import CellProblems, PatientTable, build_fields, to_field_columns
from core.clinical.schema import FIELD_LABELS, FIELD_SPECS
from core.clinical.text import format_sided_identifier
from core.clinical.visits import SCAN_FIELDS, Visit
from core.system.errors import InputError
from core.system.messages import format_list
from core.tables.field_reader import get_blocking_field

type NamedTables = Sequence[tuple[str, PatientTable]]

_SIZE = "tumour_size_mm"


def join_tables(tables: NamedTables) -> PatientTable:
    """The patients who are in every table, in the order of the first. The others are listed.

    A table of later scans alone need not have every patient.
    """
    if len(tables) == 1:
        return tables[0][1]
    tables = sorted(tables, key=lambda item: _has_only_later_scans(item[1]))
    identifiers = _list_identifiers(tables)
    required = [ids for ids, (_, table) in zip(identifiers, tables, strict=True) if not _has_only_later_scans(table)]
    if not required:
        # The identifiers of all the visits together take the place of a baseline table.
        identifiers.insert(0, list(dict.fromkeys(filter(None, chain.from_iterable(identifiers)))))
        patients = PatientTable.from_records({"fields": {"patient_id": name}} for name in identifiers[0])
        tables, required = [("the visits", patients), *tables], identifiers[:1]
    common = set.intersection(*map(set, required)) - {""}
    if any(map(common.isdisjoint, identifiers)):
        examples = "; ".join(f"{name} has {ids[0]}" for (name, _), ids in zip(tables, identifiers, strict=True))
        raise InputError(
            f"No identifier is in every table ({examples}). Identifiers must match exactly. If they differ "
            "only by a prefix, give it as the identifier prefix (--id-prefix)."
        )
    order = [identifier for identifier in identifiers[0] if identifier in common]
    parts, notes, unmatched = [], [], {}
    for number, ((name, table), ids) in enumerate(zip(tables, identifiers, strict=True)):
        indices = {identifier: index for index, identifier in enumerate(ids)}
        own_indices = (index for index, identifier in enumerate(ids) if identifier in common)
        parts.append((name, _take_rows(table, list(map(indices.get, order))) if number else table.take(own_indices)))
        notes += [f"{name}: {note}" for note in table.notes]
        rows = zip(ids, table.row_numbers, strict=True)
        if left_out := [identifier or f"row {row}" for identifier, row in rows if identifier not in common]:
            unmatched[name] = left_out
            notes.append(f"{name}: {len(left_out):,} without a match are left out: {format_list(left_out, 100)}.")

    field_problems = _merge_problems([(name, table.field_problems) for name, table in parts])
    columns = _merge_fields(parts, field_problems, notes)
    columns["patient_id"] = list(order)
    aligned = [table for _, table in parts]
    return PatientTable(
        fields=build_fields(columns, len(order)),
        features=_merge_features(parts),
        row_numbers=aligned[0].row_numbers,
        field_problems=dict(sorted(field_problems.items())),
        feature_problems=dict(_merge_problems([(name, table.feature_problems) for name, table in parts])),
        notes=notes,
        roles={header: role for table in aligned for header, role in table.roles.items()},
        unused={header: reason for table in aligned for header, reason in table.unused.items()},
        unmatched=unmatched,
        has_identifiers=any(table.has_identifiers for table in aligned),
        outcome_columns=tuple(column for table in aligned for column in table.outcome_columns),
        text_columns={header: cells for table in reversed(aligned) for header, cells in table.text_columns.items()},
        block_rows={spec: rows for table in aligned for spec, rows in table.block_rows.items()},
        readings=tuple(reading for table in aligned for reading in table.readings),
        profile_names=tuple(dict.fromkeys(name for table in aligned for name in table.profile_names)),
    )


def _has_only_later_scans(table: PatientTable) -> bool:
    # A column of visits can have moved every value of a baseline role to a later visit.
    roles = {*table.roles.values(), *(reading.role for reading in table.readings)} - {"patient_id", "laterality"}
    roles -= {name for name in SCAN_FIELDS[Visit.BASELINE] if name in roles and table.fields[name].isna().all()}
    return bool(roles) and all(
        role in FIELD_SPECS and FIELD_SPECS[role].availability is Availability.ON_TREATMENT for role in roles
    )


def _take_rows(table: PatientTable, indices: Sequence[int | None]) -> PatientTable:
    """`PatientTable.take`, with a blank row for each None."""
    taken = table.take(index or 0 for index in indices)
    if not (blank := {position for position, index in enumerate(indices) if index is None}):
        return taken
    return replace(
        taken,
        fields=taken.fields.drop(index=list(blank)).reindex(taken.fields.index),
        features=taken.features.drop(index=list(blank)).reindex(taken.features.index),
        field_problems={index: item for index, item in taken.field_problems.items() if index not in blank},
        feature_problems={index: item for index, item in taken.feature_problems.items() if index not in blank},
        text_columns={
            header: ["" if index in blank else cell for index, cell in enumerate(cells)]
            for header, cells in taken.text_columns.items()
        },
        block_rows={spec: rows - blank for spec, rows in taken.block_rows.items()},
    )


def _list_identifiers(tables: NamedTables) -> list[list[str]]:
    """Each table's identifiers. Where another table has both sides of a patient, a row matches its own side."""
    for name, table in tables:
        if "patient_id" not in table.roles.values():
            raise InputError(f"{name} has no identifier column, so it cannot be joined. Map one to patient_id.")
    rows = [list(table.fields[["patient_id", "laterality"]].fillna("").itertuples(index=False)) for _, table in tables]
    known = {identifier for table_rows in rows for identifier, _ in table_rows}
    return [
        [sided if (sided := format_sided_identifier(*row)) in known else row[0] for row in table_rows]
        for table_rows in rows
    ]


def _merge_problems(named_problems: list[tuple[str, CellProblems]]) -> CellProblems:
    merged: CellProblems = defaultdict(dict)
    for name, problems in named_problems:
        for index, messages in problems.items():
            merged[index] |= {key: f"{name}: {message}" for key, message in messages.items()}
    return merged


def _merge_fields(parts: NamedTables, problems: CellProblems, notes: list[str]) -> FieldColumns:
    """Tables fill each other's blanks. Conflicts are added to `problems`, or to `notes` if they block nothing."""
    sources = [to_field_columns(table.fields.drop(columns=["patient_id", "subtype"])) for _, table in parts]
    # A typed size takes precedence over one from radiomics, and the two need not agree.
    measured_sizes = pd.Series(float("nan"), index=parts[0][1].fields.index)
    for source, (_, table) in zip(sources, parts, strict=True):
        if header := find_size_feature(table.features.columns):
            is_measured = table.fields[_SIZE] == table.features[header]
            measured_sizes = measured_sizes.fillna(table.fields[_SIZE].where(is_measured))
            source |= to_field_columns(table.fields[[_SIZE]].mask(is_measured, axis=0))
    columns, conflicts = combine_columns(sources)
    columns |= to_field_columns(
        pd.Series(columns.get(_SIZE), measured_sizes.index, float).fillna(measured_sizes).to_frame(_SIZE)
    )

    unknown_fields = set()
    for index, conflict in conflicts:
        if not (field := get_blocking_field(conflict)):
            unknown_fields.add(FIELD_LABELS[FIELD_SPECS[conflict.field].detail_of or conflict.field])
            continue
        reports = [
            f"{text} in row {table.row_numbers[index]} of {name}"
            for name, table in parts
            if (text := format_reported_value(field, table.fields.iloc[index].to_dict())) != UNKNOWN
        ]
        problems[index][field] = f"The tables disagree about {FIELD_LABELS[field]}: {', but '.join(reports)}."
    notes += [f"{label} counts as unknown where the tables disagree." for label in sorted(unknown_fields)]
    return columns


def _merge_features(parts: NamedTables) -> pd.DataFrame:
    merged = parts[0][1].features
    for name, table in parts[1:]:
        shared = merged.columns.intersection(table.features.columns)
        if differing := [header for header in shared if not merged[header].equals(table.features[header])]:
            raise InputError(
                f"{name} and another table both have {format_list(differing)}, with different values. Rename one."
            )
        merged = pd.concat([merged, table.features.drop(columns=shared)], axis=1)
    return merged.copy()
