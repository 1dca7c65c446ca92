"""The fields that a model reads: those of the schema, and a site's own biopsy columns, such as PD-L1."""

from collections.abc import Iterable

from core.clinical.schema import FIELD_SPECS

_SITE_FIELD_PREFIX = "column:"
"""Stored in models. It keeps a site's column apart from any field that the schema gains later."""


def build_site_field(column: str) -> str:
    return _SITE_FIELD_PREFIX + column


def is_site_field(field: str) -> bool:
    return field.startswith(_SITE_FIELD_PREFIX)


def get_field_label(field: str) -> str:
    """A site field's label is its column name."""
    return field.removeprefix(_SITE_FIELD_PREFIX) if is_site_field(field) else FIELD_SPECS[field].label


def list_site_columns(fields: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(get_field_label, filter(is_site_field, fields)))
