"""Saved cases: entities, their repository, versioning and import planning."""

from core.cases.database import DatabaseError
from core.cases.entities import (
    EPSILON_RANGE,
    INPUT_AVAILABILITIES,
    MAX_REPORT_CASES,
    TAU_CHOICES,
    Case,
    CaseNotFoundError,
    CaseState,
    CaseVersion,
    Change,
    ChangeKind,
    LinkedSlide,
    PostoperativeScoring,
    ScoringConfig,
    Setting,
    SiteSettings,
)
from core.cases.repository import BATCH_SIZE, CaseRepository, CaseUpdate, ConflictError
from core.cases.timestamps import format_local_time, get_current_timestamp

__all__ = [
    "BATCH_SIZE",
    "EPSILON_RANGE",
    "INPUT_AVAILABILITIES",
    "MAX_REPORT_CASES",
    "TAU_CHOICES",
    "Case",
    "CaseNotFoundError",
    "CaseRepository",
    "CaseState",
    "CaseUpdate",
    "CaseVersion",
    "Change",
    "ChangeKind",
    "ConflictError",
    "DatabaseError",
    "LinkedSlide",
    "PostoperativeScoring",
    "ScoringConfig",
    "Setting",
    "SiteSettings",
    "format_local_time",
    "get_current_timestamp",
]
