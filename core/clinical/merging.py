"""The one merge of a patient's values, for columns, joined tables, form entries and case imports.

`combine_values` treats its sources as peers: a disagreement is a conflict. `update_values` lets a later
source correct an earlier one. Both work on the values as reported and derive the rest afterwards.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from core.clinical.derivation import DERIVATIONS, FieldColumns, derive_columns, derive_values, select_reported_values
from core.clinical.feature_blocks import get_measured_size, normalize_feature_name
from core.clinical.field_spec import FieldValue, FieldValues
from core.clinical.pathology import are_measurements_discordant, derive_hr_status
from core.clinical.schema import FIELD_SPECS, FIELDS, list_detail_names
from core.clinical.visits import SCAN_FIELDS

type Record = dict[str, Any]
"""One patient, as `PatientTable.to_record` returns it. Its "features" may be any mapping, such as FeatureValues."""

_SIZE = "tumour_size_mm"
# A qualifier is valid only beside the value that it was reported with.
_QUALIFIERS = {
    name.removesuffix("_suffix").removesuffix("_range"): name for name in FIELDS if name.endswith(("_suffix", "_range"))
}


class Conflict(NamedTuple):
    """Reported values that cannot all be true."""

    field: str
    source_fields: tuple[str, ...]
    """The fields whose values take part."""


def combine_values(sources: Iterable[Mapping[str, FieldValue]]) -> tuple[FieldValues, list[Conflict]]:
    """Fill each source's blanks from the others. Conflicting values become unknown, in any order of `sources`."""
    combined: FieldValues = {}
    conflicts: dict[str, Conflict] = {}
    for source in sources:
        for name, value in select_reported_values(source).items():
            if combined.get(name) in (None, "pending"):
                combined[name] = value
            elif value != "pending" and not _are_equal(combined[name], value):
                conflicts[name] = Conflict(name, (name, *filter(None, [_QUALIFIERS.get(name)])))
    for conflict in _find_contradictions(combined):
        conflicts.setdefault(conflict.field, conflict)
    for conflict in conflicts.values():
        combined |= dict.fromkeys((conflict.field, *conflict.source_fields))
    return combined, list(conflicts.values())


def combine_columns(sources: Sequence[FieldColumns]) -> tuple[FieldColumns, list[tuple[int, Conflict]]]:
    """`combine_values` for every row of aligned `sources`. Returns the columns, and conflicts by row index.

    Related fields are combined together, once for each distinct combination of their values.
    """
    combined: FieldColumns = {}
    conflicts = []
    sources = [source | {"hr": _list_stated_hr(source)} if "hr" in source else source for source in sources]
    for group in dict.fromkeys(_get_group(name) for source in sources for name in source):
        parts = [{name: source[name] for name in group if _has_values(source.get(name, []))} for source in sources]
        parts = [part for part in parts if part]
        if len(parts) < 2:
            combined |= parts[0] if parts else {}
            continue
        results = _combine_rows(parts)
        for name in {name for part in parts for name in part}:
            combined[name] = [values.get(name) for values, _ in results]
        conflicts += [(index, conflict) for index, (_, row) in enumerate(results) for conflict in row]

    # ER and PR percentages have thousands of combinations, so `hr` is checked against their statuses alone.
    if "hr" in combined:
        blank: list[FieldValue] = [None] * len(combined["hr"])
        derived = derive_columns({name: combined.get(name, blank) for name in FIELDS})
        statuses = [{"hr": combined["hr"]}, {"er": derived["er"], "pr": derived["pr"]}]
        for index, (_, row) in enumerate(_combine_rows(statuses)):
            for conflict in row:
                conflicts.append((index, conflict))
                for name in combined.keys() & set(conflict.source_fields):
                    combined[name][index] = None
    return combined, conflicts


def update_values(current: Mapping[str, FieldValue], changes: Mapping[str, FieldValue]) -> FieldValues:
    """Apply `changes` over `current` and return every field. None withdraws a value.

    Current values that a change contradicts are dropped. HER2 IHC and ISH are separate tests: both are kept.
    """
    updated = select_reported_values(current)
    stated = select_reported_values(changes)
    for name, qualifier in _QUALIFIERS.items():
        if name in changes and changes[name] != current.get(name):
            updated.pop(qualifier, None)
        if qualifier in stated and qualifier.endswith("_range"):
            updated.pop(name, None)
    for *measures, method in SCAN_FIELDS.values():
        # A method no longer applies once every measurement that it gave has been replaced.
        known = [name for name in measures if current.get(name) is not None]
        if known and all(name in changes and not _are_equal(changes[name], current[name]) for name in known):
            updated.pop(method, None)
    for name, value in changes.items():
        if value is None:
            for withdrawn in (name, *list_detail_names(name)):
                if withdrawn == name or withdrawn not in changes:
                    updated.pop(withdrawn, None)
    updated |= {name: value for name, value in stated.items() if not _are_equal(updated.get(name), value)}
    while outdated := _find_outdated_fields(updated, stated):
        updated = {name: value for name, value in updated.items() if name not in outdated}
    return dict.fromkeys(FIELDS) | derive_values(updated)


def merge_records(saved: Record, incoming: Record, column_fields: Iterable[str] = ()) -> Record:
    """Apply an imported row over a saved record. A blank or a pending result never erases a known value.

    `column_fields` names the fields that the imported table has a column for: a blank there clears the problem
    that an unreadable cell left.
    """
    fields = saved["fields"]
    changes = {
        name: value
        for name, value in incoming["fields"].items()
        if value is not None and not (value == "pending" and fields.get(name))
    }
    if _SIZE in changes and is_size_typed(saved) and not is_size_typed(incoming):
        changes.pop(_SIZE, None)

    saved_names = _match_saved_names(saved, incoming)
    features = dict(saved["features"].items()) if incoming["features"] else saved["features"]
    for column, value in incoming["features"].items():
        name = saved_names.get(column, column)
        if value is not None and value != features.get(name) and not _are_equal(features.get(name), value):
            features[name] = value
    readable = {
        saved_names.get(name, name) for name in incoming["features"] if name not in incoming["feature_problems"]
    }
    cleared = {*changes, *column_fields} - incoming["field_problems"].keys()
    merged = saved | {
        "fields": update_values(fields, changes),
        "features": features,
        "field_problems": {name: text for name, text in saved["field_problems"].items() if name not in cleared},
        "feature_problems": {name: text for name, text in saved["feature_problems"].items() if name not in readable},
    }
    blocks = [
        block | {"columns": [saved_names.get(name, name) for name in block["columns"]]}
        for block in incoming.get("feature_blocks", ())
    ]
    if blocks or "feature_blocks" in saved:
        # A feature that was overwritten no longer comes from its saved source.
        replaced = {name for block in blocks for name in block["columns"]}
        replaced.update(name for name, _ in features.items() - saved["features"].items())
        merged["feature_blocks"] = [
            block | {"columns": columns}
            for block in saved.get("feature_blocks", ())
            if (columns := [name for name in block["columns"] if name not in replaced])
        ] + blocks
    return merged


def is_size_typed(record: Record) -> bool:
    """False when the tumour size is unknown or was taken from the record's radiomics."""
    size = record["fields"].get(_SIZE)
    return size is not None and size != get_measured_size(record["features"])


def _combine_rows(parts: list[FieldColumns]) -> list[tuple[FieldValues, list[Conflict]]]:
    @cache
    def combine_row(*rows: tuple[FieldValue, ...]) -> tuple[FieldValues, list[Conflict]]:
        return combine_values(dict(zip(part, row, strict=True)) for part, row in zip(parts, rows, strict=True))

    return list(map(combine_row, *(zip(*part.values(), strict=True) for part in parts), strict=True))


def _list_stated_hr(source: FieldColumns) -> list[FieldValue]:
    """The source's `hr`, less the values that follow from its own ER and PR."""
    blank = [None] * len(source["hr"])
    rows = zip(source["hr"], source.get("er", blank), source.get("pr", blank), strict=True)
    return [None if hr == derive_hr_status(er, pr) else hr for hr, er, pr in rows]


def _match_saved_names(saved: Record, incoming: Record) -> dict[str, str]:
    """The saved spelling of each incoming feature name that differs in case or spacing."""
    if not (incoming["features"] and saved["features"]):
        return {}
    if not (new_names := incoming["features"].keys() - saved["features"].keys()):
        return {}
    saved_names = {normalize_feature_name(name): name for name in saved["features"]}
    return {name: saved_names.get(normalize_feature_name(name), name) for name in new_names}


def _find_contradictions(reported: FieldValues, *, include_grade: bool = False) -> Iterator[Conflict]:
    derived = derive_values(reported)
    for receptor in ("er", "pr"):
        measurements = _get_source_fields(receptor)
        if are_measurements_discordant(*map(reported.get, measurements)):  # type: ignore[arg-type]
            yield Conflict(receptor, measurements)
    for rule in DERIVATIONS:
        stated, computed = reported.get(rule.target), rule.compute_from(derived)
        if (rule.must_agree or include_grade) and len({stated, computed} - {None, "pending"}) > 1:
            yield Conflict(rule.target, (rule.target, *_get_source_fields(rule.target)))


def _find_outdated_fields(updated: FieldValues, stated: FieldValues) -> set[str]:
    """The earlier values in the first contradiction that involves a newly stated one."""
    for conflict in _find_contradictions(updated, include_grade=True):
        involved = {name for name in conflict.source_fields if name in updated}
        if conflict.field in involved - stated.keys():
            return {conflict.field}
        if involved & stated.keys() and (earlier := involved - stated.keys()):
            return earlier
    return set()


@cache
def _get_source_fields(name: str) -> tuple[str, ...]:
    """Every field that `name` is derived from, directly or not, with their qualifiers."""
    sources = next((rule.sources for rule in DERIVATIONS if rule.target == name != "subtype"), ())
    nested = (field for source in sources for field in (source, *_get_source_fields(source), _QUALIFIERS.get(source)))
    return tuple(dict.fromkeys(filter(None, nested)))


@cache
def _get_group(name: str) -> tuple[str, ...]:
    """The fields that have to be merged together with `name`."""
    for rule in DERIVATIONS:
        if rule.target != "hr" and name in (group := (rule.target, *_get_source_fields(rule.target))):
            return group
    parent = FIELD_SPECS[name].detail_of or name if name in FIELD_SPECS else name
    return (parent, *filter(None, [_QUALIFIERS.get(parent)]))


def _has_values(column: list[FieldValue]) -> bool:
    return column.count(None) < len(column)


def _are_equal(first: FieldValue, second: FieldValue) -> bool:
    """A workbook stores 15 or 16 significant digits, so an exported number may come back slightly changed."""
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=1e-14)
    return first == second
