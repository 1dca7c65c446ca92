"""Applies a form's typed entries to one patient, with the parsers that read files."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from core.clinical import FIELD_SPECS, FieldType, format_reported_value
from core.clinical.derivation import derive_values, select_reported_values
from core.clinical.field_spec import FieldValues, is_missing
from core.clinical.patient_table import PatientTable
from core.clinical.regimens import parse_regimen
from core.system.errors import InputError
from core.tables import format_entry, parse_entry


@dataclass(frozen=True)
class EntryResult:
    """`patient` must not be scored or saved while there are `errors`, since it lacks the invalid entries."""

    patient: PatientTable
    changes: FieldValues
    errors: dict[str, str]
    """Messages by field name."""


def apply_entries(patient: PatientTable, texts: Mapping[str, str]) -> EntryResult:
    """Apply `texts`, by field name, to a one-row table. A blank text makes its field unknown."""
    entries, errors = {}, {}
    for name, text in texts.items():
        try:
            entries[name] = _parse_form_entry(name, text)
        except InputError as error:
            errors[name] = str(error)
    changes: FieldValues = {}
    for entry in entries.values():
        changes |= {name: value for name, value in entry.items() if value is not None or name not in changes}
    updated = patient.with_fields(0, changes)
    if "patient_id" in changes:
        updated = replace(updated, has_identifiers=True)
    fields = get_field_values(updated)
    for name, entry in entries.items():
        if contradicted := _find_contradicted_field(name, entry, fields):
            errors[name] = (
                f"{FIELD_SPECS[name].label}: other fields make {FIELD_SPECS[contradicted].label} "
                f"{describe_value(contradicted, fields)}. Correct this entry or those."
            )
    return EntryResult(updated, changes, errors)


def get_field_values(patient: PatientTable) -> FieldValues:
    """The fields of a one-row table. The identifier is None if it is only the name of a row or segment."""
    fields = {name: None if is_missing(value) else value for name, value in patient.fields.iloc[0].to_dict().items()}
    return fields if patient.has_identifiers else fields | {"patient_id": None}


def format_editable_entry(name: str, fields: Mapping[str, Any]) -> str:
    """The text that a form starts from. It omits a status that follows from the details, as in "IHC 2+"."""
    return format_entry(name, select_reported_values(fields)) or format_entry(name, fields)


def describe_value(name: str, fields: Mapping[str, Any]) -> str:
    """What the field `name` was understood as: a number is not rounded, and a regimen is given as drug classes."""
    spec, value = FIELD_SPECS[name], fields.get(name)
    if value is None:
        return format_reported_value(name, fields)
    if name == "regimen":
        return parse_regimen(value).label
    if spec.type is FieldType.NUMBER:
        return f"{value:.10g}{'' if spec.unit == '%' else ' '}{spec.unit}"
    return format_reported_value(name, fields)


def _parse_form_entry(name: str, text: str) -> FieldValues:
    if name == "patient_id" and not text.strip():
        raise InputError("Patient ID: type an identifier.")
    return parse_entry(name, text)


def _find_contradicted_field(name: str, entry: FieldValues, fields: FieldValues) -> str | None:
    """The first field whose value in `fields` is not the one that `entry`, typed for `name`, gave it."""
    stated = derive_values(entry)
    other_names = [FIELD_SPECS[key].detail_of or key for key, value in entry.items() if value is not None]
    return next(
        (key for key in (name, *other_names) if describe_value(key, stated) != describe_value(key, fields)), None
    )
