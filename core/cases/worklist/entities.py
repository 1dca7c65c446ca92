"""The worklist's rows, filters and sort orders, and board lists."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from typing import NamedTuple

from core.cases.entities import CaseState, PostoperativeScoring, ScoringConfig
from core.sequential import PatientResult


class SortColumn(StrEnum):
    """The values are accepted by `--sort`."""

    IDENTIFIER = "identifier"
    SUBTYPE = "subtype"
    REGIMEN = "regimen"
    PROBABILITY = "probability"
    STATE = "state"
    OUTCOME = "outcome"
    UPDATED = "updated"


class CaseOrder(NamedTuple):
    """Unknown values come last in both directions."""

    column: SortColumn
    is_descending: bool = False


class OutcomeFilter(StrEnum):
    """The values are accepted by `--outcome`."""

    UNKNOWN = "unknown"
    KNOWN = "known"
    PCR = "pcr"
    RESIDUAL = "residual"


@dataclass(frozen=True, kw_only=True)
class CaseFilter:
    """A case must match every field that is set."""

    search: str = ""
    """A substring of the identifier. Letter case and accents are ignored."""
    state: CaseState | None = None
    subtype: str | None = None
    outcome: OutcomeFilter | None = None
    scoring_configs: Collection[ScoringConfig] | None = None
    board_list_id: int | None = None
    patient_ids: Collection[str] | None = None


ALL_CASES = CaseFilter()
NEWEST_FIRST = CaseOrder(SortColumn.UPDATED, is_descending=True)


@dataclass(frozen=True)
class WorklistRow:
    patient_id: str
    state: CaseState
    result: PatientResult
    """The `current_result` of the latest version."""
    updated_at: str
    subtype: str | None
    regimen: str | None
    outcome: str | None
    rcb_class: str | None
    scoring_config: ScoringConfig
    postoperative_scoring: PostoperativeScoring | None


class WorklistRevision(NamedTuple):
    """A cache key that changes whenever a case is saved or deleted."""

    case_count: int
    updated_at: str | None


@dataclass(frozen=True)
class BoardList:
    """The cases chosen for one meeting. It refers to them, and so shows their latest versions."""

    id: int
    name: str
    meeting_date: date
    case_count: int
    updated_by: str
    updated_at: str
