"""Filtering, sorting and paging, in SQL over the indexed summary columns of `cases`."""

from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from core.cases import codec, schema
from core.cases.database import Database
from core.cases.entities import CaseState, PostoperativeScoring, ScoringConfig
from core.cases.scoring_rules import apply_current_rules
from core.cases.worklist.entities import (
    ALL_CASES,
    NEWEST_FIRST,
    CaseFilter,
    CaseOrder,
    OutcomeFilter,
    SortColumn,
    WorklistRow,
)
from core.cases.worklist.version_joins import is_version_at, select_preoperative_number
from core.clinical.outcomes import OUTCOME_LABELS, to_binary_outcome
from core.sequential import PatientResult
from core.system.errors import InputError

MAX_SELECTED_CASES = 20_000
"""The limit of `CaseFilter.patient_ids`. SQLite accepts 32,766 parameters in a statement."""

_CASES = schema.cases.c
_RESULT_COLUMNS = ("record", "result", "scoring_revision")
_SORT_COLUMN_NAMES = {
    SortColumn.IDENTIFIER: "search_key",
    SortColumn.SUBTYPE: "subtype",
    SortColumn.REGIMEN: "regimen_key",
    SortColumn.PROBABILITY: "probability",
    SortColumn.STATE: "state",
    SortColumn.OUTCOME: "outcome",
    SortColumn.UPDATED: "updated_at",
}
_OUTCOME_CONDITIONS = {
    OutcomeFilter.UNKNOWN: _CASES.outcome.is_(None),
    OutcomeFilter.KNOWN: _CASES.outcome.is_not(None),
    **{
        outcome: _CASES.outcome.in_([name for name in OUTCOME_LABELS if to_binary_outcome(name) == outcome])
        for outcome in (OutcomeFilter.PCR, OutcomeFilter.RESIDUAL)
    },
}


class WorklistQueries:
    def __init__(self, database: Database) -> None:
        self._database = database

    def list_patient_ids(self, case_filter: CaseFilter = ALL_CASES, order: CaseOrder = NEWEST_FIRST) -> list[str]:
        with self._database.begin_read() as connection:
            return list(connection.scalars(_select_patient_ids(case_filter, order)))

    def list_cases(
        self,
        case_filter: CaseFilter = ALL_CASES,
        order: CaseOrder = NEWEST_FIRST,
        *,
        limit: int | None = None,
        offset: int = 0,
    ) -> list[WorklistRow]:
        # The subquery applies `limit` before the join, so that only the returned rows' versions are read.
        page, versions = _select_patient_ids(case_filter, order).limit(limit).offset(offset), schema.versions.c
        preoperative = schema.versions.alias()
        is_postoperative = _select_scored_at(schema.versions).is_distinct_from(_select_scored_at(preoperative))
        query = (
            sa.select(
                schema.cases,
                *(versions[name] for name in _RESULT_COLUMNS),
                is_postoperative.label("is_postoperative"),
                # NULL for most rows, which saves decoding them.
                *(
                    sa.case((is_postoperative, preoperative.c[name])).label(f"preoperative_{name}")
                    for name in _RESULT_COLUMNS
                ),
            )
            .join(schema.versions, (versions.patient_id == _CASES.patient_id) & (versions.token == _CASES.latest_token))
            .outerjoin(preoperative, is_version_at(preoperative, select_preoperative_number()))
            .where(_CASES.patient_id.in_(page.correlate(None)))
            .order_by(*_build_sort_keys(order))
        )
        with self._database.begin_read() as connection:
            return list(map(_decode_row, connection.execute(query).mappings()))

    def count_by_state(self, case_filter: CaseFilter = ALL_CASES) -> dict[CaseState, int]:
        """Ignore `case_filter.state`."""
        conditions = _build_conditions(replace(case_filter, state=None))
        # A search reads every row. Grouping by an expression makes that a sequential scan, not one in index order.
        group_key = _CASES.state.concat("") if case_filter.search else _CASES.state
        query = sa.select(sa.func.count(), _CASES.state).where(*conditions).group_by(group_key)
        with self._database.begin_read() as connection:
            rows = connection.execute(query).all()
        return dict.fromkeys(CaseState, 0) | {CaseState(state): count for count, state in rows}

    def list_scoring_configs(self) -> list[ScoringConfig]:
        """Return the distinct configurations of the cases' latest versions."""
        # One index seek for each value, whereas DISTINCT would scan the whole index.
        query = sa.select(sa.func.min(_CASES.scoring_config)).where(_CASES.scoring_config > sa.bindparam("previous"))
        configs, stored = [], ""
        with self._database.begin_read() as connection:
            while stored := connection.scalar(query, {"previous": stored}) or "":
                configs.append(codec.decode_scoring_config(stored))
        return configs


def _select_patient_ids(case_filter: CaseFilter, order: CaseOrder) -> sa.Select:
    return sa.select(_CASES.patient_id).where(*_build_conditions(case_filter)).order_by(*_build_sort_keys(order))


def _build_sort_keys(order: CaseOrder) -> tuple[sa.ColumnElement, ...]:
    column, direction = _CASES[_SORT_COLUMN_NAMES[order.column]], sa.desc if order.is_descending else sa.asc
    first_key = direction(column).nulls_last() if column.nullable else direction(column)
    # The cases of one transaction share a timestamp, and are listed in ascending order of identifier.
    return first_key, _CASES.patient_id if order.column is SortColumn.UPDATED else direction(_CASES.patient_id)


def _build_conditions(case_filter: CaseFilter) -> list[sa.ColumnElement[bool]]:
    conditions = []
    if search_key := codec.normalize_search_key(case_filter.search):
        conditions.append(sa.func.instr(_CASES.search_key, search_key) > 0)
    if case_filter.state:
        conditions.append(_CASES.state == case_filter.state.value)
    if case_filter.subtype:
        conditions.append(_CASES.subtype == case_filter.subtype)
    if case_filter.outcome:
        conditions.append(_OUTCOME_CONDITIONS[case_filter.outcome])
    if case_filter.scoring_configs is not None:
        conditions.append(
            _CASES.scoring_config.in_(list(map(codec.encode_scoring_config, case_filter.scoring_configs)))
        )
    if case_filter.board_list_id is not None:
        members = sa.select(schema.board_list_cases.c.patient_id).filter_by(board_list_id=case_filter.board_list_id)
        conditions.append(_CASES.patient_id.in_(members))
    if (patient_ids := case_filter.patient_ids) is not None:
        if len(patient_ids) > MAX_SELECTED_CASES:
            raise InputError(f"A selection holds at most {MAX_SELECTED_CASES:,} cases, got {len(patient_ids):,}.")
        conditions.append(_CASES.patient_id.in_(list(patient_ids)))
    return conditions


def _select_scored_at(versions: sa.FromClause) -> sa.ColumnElement[str]:
    return sa.func.coalesce(versions.c.scored_at, versions.c.saved_at)


def _decode_version(row: sa.RowMapping, prefix: str = "") -> tuple[dict[str, Any], PatientResult]:
    """Return the fields and `current_result` of the version whose _RESULT_COLUMNS have `prefix`."""
    record, result, scoring_revision = (row[prefix + name] for name in _RESULT_COLUMNS)
    fields = codec.decode_fields(record["fields"])
    return fields, apply_current_rules(PatientResult.from_json(result), fields, scoring_revision)


def _decode_postoperative_scoring(row: sa.RowMapping) -> PostoperativeScoring | None:
    if not row["is_postoperative"]:
        return None
    if not row["preoperative_result"]:
        return PostoperativeScoring(None)
    _, result = _decode_version(row, "preoperative_")
    return PostoperativeScoring(result.last_stage.probability if result.last_stage else None)


def _decode_row(row: sa.RowMapping) -> WorklistRow:
    """`row` is a `cases` row joined with its latest version, and with its last one without a surgical result."""
    fields, result = _decode_version(row)
    return WorklistRow(
        patient_id=row["patient_id"],
        state=CaseState(row["state"]),
        result=result,
        updated_at=row["updated_at"],
        subtype=fields["subtype"],
        regimen=fields["regimen"],
        outcome=fields["outcome"],
        rcb_class=fields["rcb_class"],
        scoring_config=codec.decode_scoring_config(row["scoring_config"]),
        postoperative_scoring=_decode_postoperative_scoring(row),
    )
