"""Importing a table in two steps: a plan for the user to review, then its execution."""

from dataclasses import dataclass

from core.application.access import Permission, require_permission
from core.application.cases.repository import open_repository
from core.application.cases.site_settings import load_site_model
from core.application.context import Context
from core.cases import CaseVersion
from core.cases.bulk.batches import save_in_batches
from core.cases.imports.plan import ImportPlan, PlannedRow, RowAction, is_follow_up_table
from core.cases.model_selection import ModelSelector
from core.cases.versioning import VersionDraft
from core.clinical.patient_table import PatientTable
from core.jobs import ProgressCallback
from core.sequential import load_model


@dataclass(frozen=True)
class ImportResult:
    saved_count: int
    withheld_correction_count: int
    """Rows not saved because no reason was given."""
    withheld_model_change_count: int
    """Rows not saved because a change of model was not allowed. A row can be in both counts."""


def plan_import(
    context: Context,
    table: PatientTable,
    *,
    existing_only: bool | None = None,
    model_name: str | None = None,
    reassign_model: bool = False,
) -> ImportPlan:
    """Compare `table` with the saved cases. Nothing is written.

    `existing_only` rejects identifiers that have no case; the default is True for a table without pre-biopsy values.
    `model_name` is a name or a directory. It applies to new cases, and with `reassign_model` to saved ones too.
    """
    require_permission(context, Permission.EDIT_CASES)
    from core.cases.imports.planner import build_import_plan  # Loads the table reader.

    selector = ModelSelector(context.models)
    return build_import_plan(
        table,
        open_repository(context),
        selector,
        existing_only=is_follow_up_table(table) if existing_only is None else existing_only,
        model=selector.assign_registry_name(load_model(model_name, context.models)) if model_name else None,
        reassign_model=reassign_model,
        site_model=None if model_name else load_site_model(context),
    )


def apply_import(
    context: Context,
    plan: ImportPlan,
    *,
    reason: str = "",
    allow_model_change: bool = False,
    progress: ProgressCallback | None = None,
) -> ImportResult:
    """Save the planned rows. Corrections require `reason`, and changes of model `allow_model_change`.

    Each batch is one transaction. After an interruption, importing the table again saves the rest.
    """
    require_permission(context, Permission.EDIT_CASES)
    from core.cases.imports.planner import build_row_record

    withheld_corrections = [] if reason.strip() else plan.corrections
    withheld_model_changes = [] if allow_model_change else plan.model_changes
    withheld_indices = {row.row_index for row in withheld_corrections + withheld_model_changes}
    rows = [row for row in plan.planned_rows if row.row_index not in withheld_indices]

    def build_draft(row: PlannedRow, previous: CaseVersion | None) -> VersionDraft:
        record = build_row_record(plan.table, row.row_index, row.patient_id, previous)
        return VersionDraft(record, previous, row.changes, reason if row.action is RowAction.CORRECT else "")

    remedy = "Import the table again for the rest."
    saved_count = save_in_batches(
        open_repository(context), context.models, rows, build_draft, remedy=remedy, progress=progress
    )
    return ImportResult(saved_count, len(withheld_corrections), len(withheld_model_changes))
