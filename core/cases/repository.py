"""Queries and updates of saved cases and site settings. Each update commits with its audit event."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects.sqlite import insert

from core.access import AuditAction, SubjectType
from core.cases import codec, schema
from core.cases.audit import insert_audit_event
from core.cases.database import Database
from core.cases.entities import (
    Case,
    CaseNotFoundError,
    CaseState,
    CaseVersion,
    Change,
    LinkedSlide,
    SiteSettings,
)
from core.cases.timestamps import format_local_time, get_current_timestamp
from core.cases.worklist.board_lists import BoardListRepository
from core.cases.worklist.entities import WorklistRevision
from core.cases.worklist.queries import WorklistQueries
from core.cases.worklist.version_joins import extract_field, is_version_at, select_preoperative_number
from core.system.errors import InputError

BATCH_SIZE = 500
"""Cases per transaction in bulk reads and writes. It bounds memory use and the time that the lock is held."""

_IS_LINKED = schema.slides.c.linked_at != ""
_UPSERT_CASE = insert(schema.cases).on_conflict_do_update(
    index_elements=["patient_id"],
    set_={column.name: column for column in insert(schema.cases).excluded if column.name != "patient_id"},
)
_INSERT_FEATURE_LIST = insert(schema.feature_lists).prefix_with("OR IGNORE")
_OMITTED_VALUES: dict[str, Any] = {
    "explanation": None,
    "limits": (),
    "changes": (),
    "regimen_estimates": (),
    "feature_values": b"",
    "with_slide": None,
}


class ConflictError(InputError):
    """The case or the site settings were saved or deleted after the caller read them. Nothing was written."""


class CaseUpdate(NamedTuple):
    version: CaseVersion
    expected_token: str | None
    """The token of the version that `version` supersedes, or None for a new case."""


class RecordedOutcome(NamedTuple):
    patient_id: str
    outcome: str
    """The current value: pcr, early, advanced or residual, or a site's own class."""
    recorded_at: str
    """When the first surgical result was saved. One that was withdrawn does not count."""
    is_blocked: bool
    cohort: str | None


class CaseRepository:
    """The cases in the SQLite file at `path`. Cheap to open, and safe across threads and processes."""

    def __init__(self, path: Path, actor: str = "") -> None:
        """`actor` is the user in the audit event of each update."""
        self.database, self.actor = Database(path), actor
        self.worklist = WorklistQueries(self.database)
        self.board_lists = BoardListRepository(self.database, actor)

    def get_case(self, patient_id: str) -> Case:
        return self.get_cases([patient_id])[0]

    def get_cases(self, patient_ids: Sequence[str]) -> list[Case]:
        """Read one batch of cases with their histories, in the order of `patient_ids`."""
        slide_query = sa.select(schema.slides).where(schema.slides.c.patient_id.in_(patient_ids), _IS_LINKED)
        versions, slides = defaultdict(list), defaultdict(list)
        with self.database.begin_read() as connection:
            for version in _read_versions(connection, list(patient_ids), latest_only=False):
                versions[version.patient_id].append(version)
            for row in connection.execute(slide_query.order_by("linked_at")).mappings():
                slides[row["patient_id"]].append(codec.decode_slide(row))
        for patient_id in patient_ids:
            if patient_id not in versions:
                raise CaseNotFoundError(patient_id)
        return [Case(tuple(versions[patient_id]), tuple(slides[patient_id])) for patient_id in patient_ids]

    def get_latest_versions(self, patient_ids: Iterable[str]) -> dict[str, CaseVersion]:
        """Look up one batch of identifiers. Those without a case are omitted."""
        with self.database.begin_read() as connection:
            versions = _read_versions(connection, list(patient_ids), latest_only=True)
        return {version.patient_id: version for version in versions}

    def get_preoperative_versions(self, patient_ids: Iterable[str]) -> dict[str, CaseVersion]:
        """Return the last version without a surgical result of each of one batch of cases, for analysis only.

        Features, explanations, limits, changes and regimen estimates are left empty, because decoding them is slow.
        """
        columns = [column for column in schema.versions.c if column.name not in _OMITTED_VALUES]
        query = sa.select(*columns).join_from(
            schema.cases, schema.versions, is_version_at(schema.versions, select_preoperative_number())
        )
        with self.database.begin_read() as connection:
            rows = connection.execute(query.where(schema.cases.c.patient_id.in_(list(patient_ids)))).all()
        names = [column.name for column in columns]
        versions = (codec.decode_version(dict(zip(names, row, strict=True), **_OMITTED_VALUES), ()) for row in rows)
        return {version.patient_id: version for version in versions}

    def list_outcomes(self, patient_ids: Iterable[str]) -> list[RecordedOutcome]:
        """Look up one batch of cases without decoding a version. Those without an outcome are omitted."""
        cases, first, latest = schema.cases.c, schema.versions.alias(), schema.versions.alias()
        is_blocked = cases.state == CaseState.BLOCKED.value
        query = (
            sa.select(cases.patient_id, cases.outcome, first.c.saved_at, is_blocked, extract_field(latest, "cohort"))
            .join_from(schema.cases, first, is_version_at(first, select_preoperative_number() + 1))
            .join(latest, (latest.c.patient_id == cases.patient_id) & (latest.c.token == cases.latest_token))
            .where(cases.patient_id.in_(list(patient_ids)), cases.outcome.is_not(None))
        )
        with self.database.begin_read() as connection:
            return list(map(RecordedOutcome._make, connection.execute(query)))

    def get_past_corrections(self, patient_ids: Iterable[str]) -> dict[str, list[Change]]:
        """Return the corrections in the history of one batch of cases. Cases without any are omitted."""
        columns = schema.versions.c
        query = sa.select(columns.patient_id, columns.changes).where(
            columns.patient_id.in_(list(patient_ids)), columns.reason != ""
        )
        corrections: dict[str, list[Change]] = defaultdict(list)
        with self.database.begin_read() as connection:
            for patient_id, stored_changes in connection.execute(query):
                changes = map(codec.decode_change, stored_changes)
                corrections[patient_id] += [change for change in changes if change.is_correction]
        return dict(corrections)

    def get_revision(self) -> WorklistRevision:
        # Two queries, because SQLite optimizes count(*) and max() only when each is selected alone.
        with self.database.begin_read() as connection:
            return WorklistRevision(
                connection.scalar(sa.select(sa.func.count()).select_from(schema.cases)) or 0,
                connection.scalar(sa.select(sa.func.max(schema.cases.c.updated_at))),
            )

    def save_versions(self, updates: Sequence[CaseUpdate]) -> None:
        """Save one batch of `updates` in one transaction, assigning each version's token and timestamp."""
        if not updates:
            return
        with self.database.begin_write() as connection:
            saved_at, versions = get_current_timestamp(), []
            tokens = _read_latest_tokens(connection, [version.patient_id for version, _ in updates])
            for version, expected_token in updates:
                if tokens.get(version.patient_id) != expected_token:
                    raise _build_conflict_error(connection, version.patient_id)
                reason = version.reason.strip()
                if version.is_correction and not reason:
                    raise InputError(f"Give a reason for correcting {version.patient_id}. Nothing was saved.")
                tokens[version.patient_id] = token = secrets.token_hex(8)
                versions.append(replace(version, reason=reason, saved_at=saved_at, token=token))
            feature_lists = {row["digest"]: row for row in map(codec.encode_feature_list, versions)}
            connection.execute(_UPSERT_CASE, list(map(codec.encode_case_summary, versions)))
            connection.execute(_INSERT_FEATURE_LIST, list(feature_lists.values()))
            connection.execute(sa.insert(schema.versions), list(map(codec.encode_version, versions)))
            for action, is_new in ((AuditAction.CREATE, True), (AuditAction.CHANGE, False)):
                patient_ids = [version.patient_id for version, token in updates if (token is None) == is_new]
                self._insert_case_event(connection, action, patient_ids)

    def delete_case(self, patient_id: str) -> None:
        """Erase the case with its versions, slide links and memberships of board lists."""
        with self.database.begin_write() as connection:
            if not connection.execute(sa.delete(schema.cases).filter_by(patient_id=patient_id)).rowcount:
                raise CaseNotFoundError(patient_id)
            self._insert_case_event(connection, AuditAction.DELETE, [patient_id])

    def link_slide(self, patient_id: str, slide: LinkedSlide) -> None:
        """Linking a slide again keeps its attention map, which belongs to the case's latest version."""
        row = codec.encode_slide(patient_id, slide)
        updates = {column: value for column, value in row.items() if column != "attention_png"}
        with self.database.begin_write() as connection:
            if not _read_latest_tokens(connection, [patient_id]):
                raise CaseNotFoundError(patient_id)
            connection.execute(insert(schema.slides).values(row).on_conflict_do_update(set_=updates))
            self._insert_case_event(connection, AuditAction.CHANGE, [patient_id])

    def unlink_slide(self, patient_id: str, slide_id: str) -> None:
        """Erase the link's content but keep its two identifiers, for `get_owned_slide_ids`."""
        statement = sa.update(schema.slides).filter_by(patient_id=patient_id, slide_id=slide_id)
        statement = statement.values(linked_at="", linked_by="", caption="", heatmap_png=None, attention_png=None)
        with self.database.begin_write() as connection:
            if connection.execute(statement).rowcount:
                self._insert_case_event(connection, AuditAction.CHANGE, [patient_id])

    def set_attention_map(self, patient_id: str, slide_id: str, attention_png: bytes | None) -> None:
        """There is no audit event, because the version that the map belongs to has one."""
        statement = sa.update(schema.slides).filter_by(patient_id=patient_id, slide_id=slide_id).where(_IS_LINKED)
        with self.database.begin_write() as connection:
            connection.execute(statement.values(attention_png=attention_png))

    def get_patient_ids_by_slide(self) -> dict[str, list[str]]:
        """Return the cases that link each linked slide, in the order of linking."""
        query = sa.select(schema.slides.c.slide_id, schema.slides.c.patient_id).where(_IS_LINKED).order_by("linked_at")
        patient_ids: dict[str, list[str]] = {}
        with self.database.begin_read() as connection:
            for slide_id, patient_id in connection.execute(query):
                patient_ids.setdefault(slide_id, []).append(patient_id)
        return patient_ids

    def get_owned_slide_ids(self, patient_id: str) -> set[str]:
        """Return the slides that this case has ever linked and that no other case links now."""
        columns = schema.slides.c
        linked_elsewhere = sa.select(columns.slide_id).where(columns.patient_id != patient_id, _IS_LINKED)
        query = sa.select(columns.slide_id).where(columns.patient_id == patient_id).except_(linked_elsewhere)
        with self.database.begin_read() as connection:
            return set(connection.scalars(query))

    def get_site_settings(self) -> SiteSettings:
        with self.database.begin_read() as connection:
            return _read_site_settings(connection)

    def save_site_settings(self, settings: SiteSettings, expected_settings: SiteSettings | None = None) -> None:
        """Raise ConflictError if `expected_settings` is given and is no longer current."""
        with self.database.begin_write() as connection:
            if expected_settings and (current := _read_site_settings(connection)) != expected_settings:
                model = f", with the model {current.model_name}," if current.model_name else ""
                raise ConflictError(
                    f"{current.author} saved ε = {current.epsilon:g} and τ = {current.tau}{model} at "
                    f"{format_local_time(current.saved_at)}, after you opened this page. "
                    "Your settings are not saved yet."
                )
            connection.execute(sa.insert(schema.site_settings), codec.encode_site_settings(settings))
            insert_audit_event(connection, self.actor, AuditAction.CHANGE, SubjectType.SITE_SETTINGS)

    def _insert_case_event(self, connection: sa.Connection, action: AuditAction, patient_ids: list[str]) -> None:
        insert_audit_event(connection, self.actor, action, SubjectType.CASE, patient_ids)


def _read_site_settings(connection: sa.Connection) -> SiteSettings:
    query = sa.select(schema.site_settings).order_by(schema.site_settings.c.id.desc()).limit(1)
    row = connection.execute(query).mappings().first()
    return codec.decode_site_settings(row) if row else SiteSettings()


def _read_latest_tokens(connection: sa.Connection, patient_ids: list[str]) -> dict[str, str]:
    columns = schema.cases.c
    query = sa.select(columns.patient_id, columns.latest_token).where(columns.patient_id.in_(patient_ids))
    return {row.patient_id: row.latest_token for row in connection.execute(query)}


def _build_conflict_error(connection: sa.Connection, patient_id: str) -> ConflictError:
    match _read_versions(connection, [patient_id], latest_only=True):
        case [latest_version]:
            event = f"was saved by {latest_version.author} at {format_local_time(latest_version.saved_at)}"
        case _:
            event = "was deleted"
    return ConflictError(f"Case {patient_id} {event}, after you opened it. Your changes are not saved yet.")


def _read_versions(connection: sa.Connection, patient_ids: list[str], *, latest_only: bool) -> list[CaseVersion]:
    query = sa.select(schema.versions).where(schema.versions.c.patient_id.in_(patient_ids)).order_by("number")
    if latest_only:
        query = query.join(schema.cases).where(schema.versions.c.token == schema.cases.c.latest_token)
    rows = connection.execute(query).mappings().all()
    digests = {row["feature_list"] for row in rows}
    feature_lists = connection.execute(
        sa.select(schema.feature_lists).where(schema.feature_lists.c.digest.in_(digests))
    )
    feature_names = {feature_list.digest: tuple(feature_list.names) for feature_list in feature_lists}
    return [codec.decode_version(row, feature_names[row["feature_list"]]) for row in rows]
