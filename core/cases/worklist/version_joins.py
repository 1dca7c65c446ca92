"""SQL expressions that find a case's version from before surgery."""

from typing import Any

import sqlalchemy as sa

from core.cases import schema
from core.cases.entities import SURGICAL_FIELDS


def extract_field(versions: sa.FromClause, name: str) -> sa.ColumnElement[Any]:
    return sa.func.json_extract(versions.c.record, f"$.fields.{name}")


def select_preoperative_number() -> sa.ColumnElement[int]:
    """For each row of `cases`, the number of its last version without a surgical result, or 0 if there is none."""
    versions = schema.versions.alias()
    query = sa.select(versions.c.number).order_by(versions.c.number.desc()).limit(1).correlate(schema.cases)
    query = query.where(versions.c.patient_id == schema.cases.c.patient_id)
    query = query.where(*(extract_field(versions, name).is_(None) for name in SURGICAL_FIELDS))
    return sa.func.coalesce(query.scalar_subquery(), 0)


def is_version_at(versions: sa.FromClause, number: sa.ColumnElement[int]) -> sa.ColumnElement[bool]:
    return (versions.c.patient_id == schema.cases.c.patient_id) & (versions.c.number == number)
