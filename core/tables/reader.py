"""The one entry point for users' tables, from the dashboard, the commands and Python."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from core.clinical.feature_blocks import normalize_feature_name
from core.clinical.patient_table import PatientTable
from core.system.csv_cells import remove_formula_guard
from core.system.errors import InputError
from core.system.messages import format_list, format_row_list
from core.tables.drug_columns import merge_drug_columns
from core.tables.formats.raw_table import RawTable
from core.tables.formats.row_parser import parse_rows
from core.tables.formats.sources import Source, open_tables, wrap_frame
from core.tables.header_mapping import recognize_header
from core.tables.joins import join_tables
from core.tables.options import IGNORE, AmbiguousInputError, ReadOptions
from core.tables.outcome_columns import merge_outcomes
from core.tables.parsers.cells import MissingCodes, format_cell, to_value_key
from core.tables.profiles import BUILT_IN_PROFILES, Profile
from core.tables.table_builder import build_patient_table

type NamedSource = Source | tuple[Source, str]


class _Part(NamedTuple):
    """One file or sheet, and the options that it was read with."""

    table: PatientTable
    sheet: str | None
    headers: list[str]
    options: ReadOptions


def read_patients(source: Source, name: str = "", *, options: ReadOptions | None = None) -> PatientTable:
    """Read a file, or its bytes. A bad cell is a problem of its row; only a bad file raises InputError."""
    return read_joined([(source, name)], options)


def read_joined(
    sources: Sequence[NamedSource], options: ReadOptions | None = None, *, profiles: Sequence[Profile] = ()
) -> PatientTable:
    """Read files, each alone or with its name, and keep the patients who are in all of them.

    The first of `profiles` that matches a table's headers supplies what `options` leaves open for that table.
    """
    options = options or ReadOptions()
    named_parts = []
    for source, name in _name_sources(sources):
        with _prefix_errors(name if len(sources) > 1 else ""):
            parts = _read_source(source, options, profiles)
        named_parts += [(str(part.sheet) if len(parts) > 1 else name, part) for part in parts]
    return _finish_table(named_parts, options)


def read_frame(frame: pd.DataFrame, options: ReadOptions | None = None) -> PatientTable:
    """Read a DataFrame by the same rules as a file."""
    options = options or ReadOptions()
    return _finish_table([("", _read_part(wrap_frame(frame), options, ()))], options)


def read_headers(sources: Sequence[NamedSource], options: ReadOptions) -> list[list[str]]:
    """The headers of each file or chosen sheet."""
    headers = []
    for source, _ in _name_sources(sources):
        with open_tables(source, options) as tables:
            headers += [table.headers for table in tables]
    return headers


def read_text_table(source: Source, options: ReadOptions | None = None) -> pd.DataFrame:
    """Every cell as text under the file's own headers, indexed by the row number that a spreadsheet shows.

    Applies the `sheet`, `encoding`, `missing`, `value` and `column` options; a mapped column takes the new name.
    """
    options = options or ReadOptions()
    with open_tables(source, options) as [table, *other_tables]:
        if other_tables:
            raise InputError("Choose one sheet.")
        rows = parse_rows(table, range(len(table.headers)), [], MissingCodes(()))
    if shifted := [rows.row_numbers[index] for index, count in rows.extra_cell_counts.items() if count > 0]:
        raise InputError(
            f"There are more cells than headings in {format_row_list(shifted)}. Look for a stray separator."
        )
    names = {normalize_feature_name(header): name for header, name in options.column}
    missing_codes = MissingCodes(options.missing)
    columns = []
    for index, header in enumerate(table.headers):
        name = names.get(normalize_feature_name(header), header)
        meanings = {to_value_key(raw): meaning for raw, meaning in options.find_value_meanings(header, name)}
        texts = {cell: remove_formula_guard(format_cell(cell)) for cell in set(rows.cells[index])}
        if name != "patient_id" and recognize_header(name) != "patient_id":
            texts = {cell: "" if missing_codes.matches(cell) else text for cell, text in texts.items()}
        texts = {cell: meanings.get(to_value_key(format_cell(cell)), text) for cell, text in texts.items()}
        if name and name != IGNORE:
            columns.append(pd.Series(list(map(texts.get, rows.cells[index])), rows.row_numbers, "str", name))
    return pd.concat(columns, axis=1) if columns else pd.DataFrame()


def _name_sources(sources: Sequence[NamedSource]) -> Iterator[tuple[Source, str]]:
    for number, entry in enumerate(sources, start=1):
        source, name = entry if isinstance(entry, tuple) else (entry, "")
        yield source, name or (f"table {number}" if isinstance(source, bytes) else Path(source).name)


@contextmanager
def _prefix_errors(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if name:
            raise type(error)(f"{name}: {error.args[0]}", *error.args[1:]) from error
        raise


def _read_source(source: Source, options: ReadOptions, profiles: Sequence[Profile]) -> list[_Part]:
    try:
        with open_tables(source, options) as tables:
            return [_read_part(table, options, profiles) for table in tables]
    except AmbiguousInputError as question:
        # These two are asked before the headers are known, so each profile's answer has to be tried.
        if question.option not in ("sheet", "encoding") or getattr(options, question.option):
            raise
        for profile in profiles:
            if answer := getattr(profile.options, question.option):
                answered = replace(options, **{question.option: answer})
                if _has_profile_headers(source, answered, profile):
                    return _read_source(source, answered, [profile])
        raise


def _has_profile_headers(source: Source, options: ReadOptions, profile: Profile) -> bool:
    with suppress(InputError):
        return all(map(profile.matches, read_headers([source], options)))
    return False


def _read_part(raw: RawTable, options: ReadOptions, profiles: Sequence[Profile]) -> _Part:
    saved = [profile for profile in profiles if profile.matches(raw.headers)][:1]
    layouts = [profile for profile in BUILT_IN_PROFILES if profile.matches(raw.headers)]
    options = reduce(ReadOptions.with_defaults, (profile.options for profile in saved + layouts), options)
    raw.notes += [f"The saved profile {profile.name} is applied." for profile in saved]
    raw.notes += [f"The headings are those of a known layout: {profile.name}." for profile in layouts]
    table = replace(build_patient_table(raw, options), profile_names=tuple(profile.name for profile in saved))
    return _Part(table, raw.sheet, raw.headers, options)


def _finish_table(named_parts: list[tuple[str, _Part]], options: ReadOptions) -> PatientTable:
    parts = [part for _, part in named_parts]
    _check_option_targets(parts, options)
    table = join_tables([(name, part.table) for name, part in named_parts])
    options = reduce(ReadOptions.with_defaults, (part.options for part in parts))
    return merge_outcomes(merge_drug_columns(table, options), options)


def _check_option_targets(parts: list[_Part], options: ReadOptions) -> None:
    """An option that names no sheet or column is a mistake, and must not pass unnoticed."""
    for kind, requested, present in (
        ("sheet", options.sheet, [part.sheet or "" for part in parts]),
        ("column", dict(options.column), [header for part in parts for header in part.headers]),
    ):
        keys = set(map(normalize_feature_name, present))
        if absent := [name for name in requested if normalize_feature_name(name) not in keys]:
            raise InputError(f"There is no {kind} called {format_list(absent)}.")
    clinical_columns = [pair for part in parts for pair in part.table.roles.items() if pair[1] != "patient_id"]
    clinical_columns += [(reading.header, reading.role) for part in parts for reading in part.table.readings]
    for mapping in options.value:
        alone = ReadOptions(value=(mapping,))
        if not any(any(alone.find_value_meanings(*pair)) for pair in clinical_columns):
            raise InputError(f"There is no clinical column called {mapping[0]}. Map the column to a field first.")
