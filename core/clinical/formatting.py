"""Field values as a clinician would write them."""

from collections.abc import Mapping
from typing import Any

from core.clinical.field_spec import is_missing
from core.clinical.schema import FIELD_SPECS, list_detail_names

UNKNOWN = "unknown"


def format_value(name: str, value: Any) -> str:
    """One value of the field `name`, such as "cT2" or "54 years"."""
    spec = FIELD_SPECS[name]
    if is_missing(value):
        return UNKNOWN
    if spec.value_format:
        return spec.value_format.format(value)
    if not spec.is_numeric:
        return str(value)
    return f"{value:g}%" if spec.unit == "%" else f"{value:g} {spec.unit}".rstrip()


def format_reported_value(name: str, values: Mapping[str, Any]) -> str:
    """The field `name` with the details as reported: "positive (3%)", "pending (IHC 2+)", "cT4d", "node-positive".

    `values` holds one patient's fields. Absent keys, None and NaN are unknown.
    """
    details = {key: values[key] for key in list_detail_names(name) if not is_missing(values.get(key))}
    if is_missing(values.get(name)):
        return ", ".join(format_value(*detail) for detail in details.items()) or UNKNOWN
    text = format_value(name, values[name]) + details.pop(f"{name}_suffix", "")
    details.pop("node_status", None)  # The cN category implies it.
    return f"{text} ({', '.join(format_value(*detail) for detail in details.items())})" if details else text
