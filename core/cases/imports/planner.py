"""Compares a table with the saved cases. Nothing is written."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched, chain

from core.cases.changes import diff_model, diff_records, mark_restored_values
from core.cases.entities import SURGICAL_FIELDS, CaseState, CaseVersion, Change, ChangeKind
from core.cases.imports.case_matching import list_candidate_ids, resolve_case_id
from core.cases.imports.plan import ImportPlan, PlannedRow, RowAction, SkippedRow, SkipReason
from core.cases.model_selection import ModelSelector
from core.cases.outcomes import reconcile_outcome
from core.cases.repository import BATCH_SIZE, CaseRepository
from core.clinical.feature_blocks import normalize_feature_name
from core.clinical.merging import Record, merge_records
from core.clinical.patient_table import PatientTable
from core.datasets.examples import EXAMPLES
from core.sequential import TwoStageModel, choose_model
from core.sequential.inference.row_checks import list_row_problems
from core.system.errors import InputError
from core.tables import TEXT_COLUMN

MAX_IMPORT_ROWS = 20_000
MAX_IDENTIFIER_LENGTH = 100
_EXAMPLE_IDENTIFIERS = {example.patient_id for example in EXAMPLES}

type _Rejection = tuple[SkipReason, str]


def build_row_record(table: PatientTable, row_index: int, patient_id: str, saved_version: CaseVersion | None) -> Record:
    """Return the record of the case `patient_id` once the row is applied."""
    record = table.to_compact_record(row_index)
    record["fields"]["patient_id"] = patient_id
    if saved_version is None:
        return record
    # An export leaves an unreadable cell blank, which must not count as withdrawing it.
    is_export = "model_digest" in table.unused
    merged = merge_records(saved_version.record, record, () if is_export else table.column_fields)
    merged["fields"]["outcome"] = reconcile_outcome(saved_version.record["fields"], record["fields"], merged["fields"])
    return merged


def build_import_plan(
    table: PatientTable,
    repository: CaseRepository,
    selector: ModelSelector,
    *,
    existing_only: bool,
    model: TwoStageModel | None,
    reassign_model: bool,
    site_model: TwoStageModel | None,
) -> ImportPlan:
    """Decide each row's action.

    `existing_only` rejects identifiers that have no case. `model` scores new cases, and with `reassign_model`
    is proposed for saved cases too. Without `model`, new cases get `site_model` if it fits the table.
    """
    if not table.has_identifiers:
        raise InputError("Cases need identifiers. Add a patient_id column, or map a column to it.")
    if len(table) > MAX_IMPORT_ROWS:
        raise InputError(f"One import takes at most {MAX_IMPORT_ROWS:,} patients. Split the table.")
    new_case_model = model or choose_model(table, site_model)
    planner = _RowPlanner(table, repository, selector, existing_only, new_case_model, model if reassign_model else None)
    rows = [row for batch in batched(range(len(table)), BATCH_SIZE, strict=False) for row in planner.plan_rows(batch)]
    return ImportPlan(
        table,
        [row for row in rows if isinstance(row, PlannedRow)],
        [row for row in rows if isinstance(row, SkippedRow)],
        new_case_model,
    )


@dataclass(frozen=True)
class _RowPlanner:
    table: PatientTable
    repository: CaseRepository
    selector: ModelSelector
    existing_only: bool
    new_case_model: TwoStageModel
    reassigned_model: TwoStageModel | None
    matched_ids: set[str] = field(default_factory=set)

    def plan_rows(self, row_indices: Sequence[int]) -> list[PlannedRow | SkippedRow]:
        fields = self.table.fields.iloc[list(row_indices)]
        row_ids = fields["patient_id"].fillna("").tolist()
        versions = self.repository.get_latest_versions(chain.from_iterable(map(list_candidate_ids, row_ids)))
        corrections = self.repository.get_past_corrections(versions)
        rows: list[PlannedRow | SkippedRow] = []
        for row_index, row_id, side in zip(row_indices, row_ids, fields["laterality"].fillna(""), strict=True):
            if (case_id := resolve_case_id(row_id, side or None, versions)) is None:
                rows.append(SkippedRow(self.table.row_numbers[row_index], row_id, SkipReason.AMBIGUOUS_SIDE))
                continue
            saved_version = versions.get(case_id)
            if rejection := self._validate_row(row_index, case_id, saved_version):
                rows.append(SkippedRow(self.table.row_numbers[row_index], case_id, *rejection))
                continue
            self.matched_ids.add(case_id)
            if saved_version:
                rows.append(self._plan_update(row_index, saved_version, corrections.get(case_id, [])))
            else:
                rows.append(PlannedRow(row_index, case_id, RowAction.CREATE, self.new_case_model))
        problems = self._find_problems([row for row in rows if isinstance(row, PlannedRow)], versions)
        return [replace(row, problems=problems[row.row_index]) if isinstance(row, PlannedRow) else row for row in rows]

    def _find_problems(
        self, rows: Sequence[PlannedRow], saved_versions: Mapping[str, CaseVersion]
    ) -> dict[int, tuple[str, ...]]:
        """Return what would block each of `rows` once it is saved, by row index."""
        problems: dict[int, tuple[str, ...]] = {}
        groups = defaultdict(list)
        for row in rows:
            groups[row.model, row.action is RowAction.CREATE].append(row)
        for (model, is_new), group in groups.items():
            row_indices = [row.row_index for row in group]
            if model is None:
                group_problems = [saved_versions[row.patient_id].current_result.problems for row in group]
            elif is_new:
                group_problems = list_row_problems(self.table.take(row_indices), model)
            else:
                records = (
                    build_row_record(self.table, row.row_index, row.patient_id, saved_versions[row.patient_id])
                    for row in group
                )
                group_problems = list_row_problems(PatientTable.from_records(records), model)
            problems.update(zip(row_indices, group_problems, strict=True))
        return problems

    def _validate_row(self, row_index: int, patient_id: str, saved_version: CaseVersion | None) -> _Rejection | None:
        problems = self.table.field_problems.get(row_index, {})
        if message := problems.get("patient_id") or problems.get("row"):
            return SkipReason.UNREADABLE_ROW, message
        if not 0 < len(patient_id) <= MAX_IDENTIFIER_LENGTH:
            return SkipReason.IDENTIFIER_LENGTH, ""
        if patient_id in _EXAMPLE_IDENTIFIERS:
            return SkipReason.EXAMPLE_IDENTIFIER, ""
        if patient_id in self.matched_ids:
            return SkipReason.DUPLICATE_CASE, ""
        if saved_version is None:
            return (SkipReason.UNKNOWN_CASE, "") if self.existing_only else None
        # An unreadable cell may block a new case, where it can be corrected, but never a case that was valid.
        for name, message in problems.items():
            if name not in saved_version.record["field_problems"]:
                return SkipReason.UNREADABLE_CELL, message
        return None

    def _plan_update(
        self, row_index: int, saved_version: CaseVersion, past_corrections: Sequence[Change]
    ) -> PlannedRow | SkippedRow:
        patient_id, row_number = saved_version.patient_id, self.table.row_numbers[row_index]
        record = build_row_record(self.table, row_index, patient_id, saved_version)
        changes = mark_restored_values(diff_records(saved_version.record, record), past_corrections)
        cell_problems = self.table.feature_problems.get(row_index, {})
        # In a one-row table, a single unreadable cell makes its column a text column.
        text_headers = [header for header, reason in self.table.unused.items() if reason == TEXT_COLUMN]
        # As in bulk rescoring, a case with a surgical result keeps its model.
        has_surgical_result = any(record["fields"][name] is not None for name in SURGICAL_FIELDS)
        reassigned_model = None if has_surgical_result else self.reassigned_model
        if not (changes or cell_problems or text_headers or reassigned_model):
            return SkippedRow(row_number, patient_id, SkipReason.UNCHANGED)

        # Unreadable columns count in the selection; otherwise enough of them would hide that radiomics were added.
        features = {**dict.fromkeys(cell_problems), **record["features"]} if cell_problems else record["features"]
        candidate = record | {"features": features, "feature_problems": cell_problems}
        model = reassigned_model or self.selector.select_model(saved_version, candidate)
        if header := _find_blocking_feature(cell_problems, saved_version, model):
            return SkippedRow(row_number, patient_id, SkipReason.UNREADABLE_CELL, cell_problems[header])
        if header := _find_blocking_feature(text_headers, saved_version, model):
            return SkippedRow(row_number, patient_id, SkipReason.TEXT_COLUMN, header)

        model_change = diff_model(saved_version, model)
        if any(change.is_correction for change in changes):
            action = RowAction.CORRECT
        elif changes:
            action = RowAction.ADD_VALUES
        elif reassigned_model and model_change:
            action = RowAction.CHANGE_MODEL
        else:
            return SkippedRow(row_number, patient_id, SkipReason.UNCHANGED)
        scored_changes = _drop_unused_changes(changes, model) if has_surgical_result else changes
        if not (any(change.affects_result for change in scored_changes) or (reassigned_model and model_change)):
            return PlannedRow(row_index, patient_id, action, None, saved_version.token, changes)
        return PlannedRow(row_index, patient_id, action, model, saved_version.token, changes, model_change)


def _drop_unused_changes(changes: Sequence[Change], model: TwoStageModel) -> Sequence[Change]:
    """After surgery, a pathologist's side column, or a numeric one that `model` does not use, must not rescore."""
    used_names = set(map(normalize_feature_name, model.numeric_columns))
    return [
        change
        for change in changes
        if (
            normalize_feature_name(change.name) in used_names
            if change.kind is ChangeKind.FEATURE
            else change.name != "laterality"
        )
    ]


def _find_blocking_feature(headers: Collection[str], saved_version: CaseVersion, model: TwoStageModel) -> str | None:
    """Return the first of the unreadable `headers` that `model` uses and that does not already block the case."""
    if not (headers and model.numeric_columns):
        return None
    known_problems = saved_version.record["feature_problems"] if saved_version.state is CaseState.BLOCKED else ()
    used_names = set(map(normalize_feature_name, model.numeric_columns)) - set(
        map(normalize_feature_name, known_problems)
    )
    return next((header for header in headers if normalize_feature_name(header) in used_names), None)
