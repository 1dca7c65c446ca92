"""What importing a table would do with each row."""

from dataclasses import dataclass
from enum import Enum, auto

from core.cases.entities import Change
from core.clinical import PRE_BIOPSY_FIELDS, Availability, list_field_specs
from core.clinical.patient_table import PatientTable
from core.sequential import TwoStageModel

_BASELINE_FIELDS = [name for name in PRE_BIOPSY_FIELDS if name not in ("sex", "laterality")]
_FOLLOW_UP_FIELDS = [
    spec.name
    for spec in list_field_specs(
        Availability.BIOPSY, Availability.TREATMENT, Availability.ON_TREATMENT, Availability.SURGERY
    )
]


def is_follow_up_table(table: PatientTable) -> bool:
    """Return True if `table` has values from the biopsy onwards, and no pre-biopsy value but sex and side."""
    has_values = table.fields.notna().any()
    return bool(has_values[_FOLLOW_UP_FIELDS].any() and not has_values[_BASELINE_FIELDS].any())


class RowAction(Enum):
    CREATE = auto()
    ADD_VALUES = auto()
    """Fills unknown or pending values, and replaces no known one."""
    CHANGE_MODEL = auto()
    """Has the saved values, and only moves the case to another model."""
    CORRECT = auto()
    """Replaces a known value, which requires a reason."""


class SkipReason(Enum):
    UNCHANGED = auto()
    UNREADABLE_ROW = auto()
    """The reader rejected the identifier, or the cells may be under the wrong headers."""
    IDENTIFIER_LENGTH = auto()
    EXAMPLE_IDENTIFIER = auto()
    UNKNOWN_CASE = auto()
    AMBIGUOUS_SIDE = auto()
    """The patient has bilateral cancer, and either the row or the saved case has no side."""
    DUPLICATE_CASE = auto()
    """An earlier row of the table belongs to the same case."""
    UNREADABLE_CELL = auto()
    TEXT_COLUMN = auto()
    """A feature that the case's model uses was read as a text column."""


@dataclass(frozen=True)
class PlannedRow:
    row_index: int
    patient_id: str
    """The case's identifier. For bilateral cancer it may differ from the row's by a side suffix."""
    action: RowAction
    model: TwoStageModel | None
    """None if the changes cannot affect the result, so that the saved one is kept."""
    expected_token: str | None = None
    """The token of the saved version that the row was compared with."""
    changes: tuple[Change, ...] = ()
    model_change: Change | None = None
    """If set, the row is saved only with the user's consent."""
    problems: tuple[str, ...] = ()
    """The reasons that the case would be blocked once saved."""


@dataclass(frozen=True)
class SkippedRow:
    row_number: int
    patient_id: str
    reason: SkipReason
    detail: str = ""
    """The reader's message for UNREADABLE_ROW and UNREADABLE_CELL; the header for TEXT_COLUMN."""


@dataclass(frozen=True)
class ImportPlan:
    """Each row of `table` is in either `planned_rows` or `skipped_rows`."""

    table: PatientTable
    planned_rows: list[PlannedRow]
    skipped_rows: list[SkippedRow]
    new_case_model: TwoStageModel

    def select_rows(self, *actions: RowAction) -> list[PlannedRow]:
        """Return the rows with these actions, grouped in the order of `actions`."""
        return [row for action in actions for row in self.planned_rows if row.action is action]

    @property
    def corrections(self) -> list[PlannedRow]:
        return self.select_rows(RowAction.CORRECT)

    @property
    def updates(self) -> list[PlannedRow]:
        """The rows that change a saved case, corrections first."""
        return self.select_rows(RowAction.CORRECT, RowAction.ADD_VALUES, RowAction.CHANGE_MODEL)

    @property
    def model_changes(self) -> list[PlannedRow]:
        return [row for row in self.updates if row.model_change]

    @property
    def new_rows(self) -> list[PlannedRow]:
        return self.select_rows(RowAction.CREATE)

    @property
    def blocked_rows(self) -> list[PlannedRow]:
        return [row for row in self.planned_rows if row.problems]

    @property
    def rejected_rows(self) -> list[SkippedRow]:
        return [row for row in self.skipped_rows if row.reason is not SkipReason.UNCHANGED]

    @property
    def unchanged_count(self) -> int:
        return len(self.skipped_rows) - len(self.rejected_rows)
