"""Scoring metadata on versions, and the provisional and ineligible states of existing cases."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_cases = sa.table("cases", sa.column("patient_id"), sa.column("state"), sa.column("latest_token"))
_versions = sa.table("versions", sa.column("patient_id"), sa.column("token"), sa.column("record", sa.JSON))


def upgrade() -> None:
    op.add_column("versions", sa.Column("scoring_revision", sa.Integer, nullable=False, server_default="1"))
    op.add_column("versions", sa.Column("scored_at", sa.Text))
    op.add_column("versions", sa.Column("regimen_estimates", sa.JSON, nullable=False, server_default="[]"))
    op.drop_column("cases", "summary")

    connection = op.get_bind()
    is_latest = (_versions.c.patient_id == _cases.c.patient_id) & (_versions.c.token == _cases.c.latest_token)
    query = sa.select(_cases.c.patient_id, _cases.c.state, _versions.c.record).join(_versions, is_latest)
    for patient_id, state, record in connection.execute(query).all():
        if (new_state := _compute_state(state, record["fields"])) != state:
            connection.execute(sa.update(_cases).where(_cases.c.patient_id == patient_id).values(state=new_state))


def _compute_state(state: str, fields: dict[str, Any]) -> str:
    """Apply the rules of scoring revision 2, frozen here, to the fields that revision 1 stored."""
    if fields["cm"] == 1 or fields["histology"] == "in situ only":
        return "blocked"
    receptors = {fields["er"], fields["pr"]}
    is_subtype_known = fields["her2"] is not None and ("positive" in receptors or receptors == {"negative"})
    return "provisional" if state == "complete" and not is_subtype_known else state
