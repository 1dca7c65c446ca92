"""Cases, their versions, linked slides and site settings."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _build_required_columns(column_type: type[sa.types.TypeEngine], *names: str) -> list[sa.Column]:
    return [sa.Column(name, column_type, nullable=False) for name in names]


def _build_case_foreign_key() -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(["patient_id"], ["cases.patient_id"], ondelete="CASCADE")


def upgrade() -> None:
    op.create_table(
        "cases",
        *_build_required_columns(sa.Text, "patient_id", "search_key", "state", "summary", "updated_at", "latest_token"),
        sa.PrimaryKeyConstraint("patient_id"),
    )
    op.create_index("cases_by_time", "cases", ["updated_at"])
    op.create_index("cases_by_state", "cases", ["state"])
    op.create_table(
        "feature_lists", sa.Column("digest", sa.Text, primary_key=True), *_build_required_columns(sa.JSON, "names")
    )
    op.create_table(
        "versions",
        *_build_required_columns(sa.Text, "patient_id", "token", "saved_at", "author", "reason", "feature_list"),
        *_build_required_columns(sa.Integer, "number"),
        *_build_required_columns(sa.JSON, "changes", "record", "result", "explanation", "limits"),
        *_build_required_columns(sa.LargeBinary, "feature_values"),
        sa.PrimaryKeyConstraint("patient_id", "number"),
        sa.ForeignKeyConstraint(["feature_list"], ["feature_lists.digest"]),
        _build_case_foreign_key(),
    )
    op.create_table(
        "slides",
        *_build_required_columns(sa.Text, "patient_id", "slide_id", "linked_at", "linked_by", "caption"),
        sa.Column("heatmap_png", sa.LargeBinary),
        sa.PrimaryKeyConstraint("patient_id", "slide_id"),
        _build_case_foreign_key(),
    )
    op.create_table(
        "site_settings",
        sa.Column("id", sa.Integer, primary_key=True),
        *_build_required_columns(sa.Float, "epsilon"),
        *_build_required_columns(sa.Integer, "tau"),
        *_build_required_columns(sa.Text, "author", "saved_at"),
    )
