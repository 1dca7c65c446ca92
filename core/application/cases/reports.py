"""PDF and FHIR reports, and the worklist spreadsheet."""

from collections.abc import Sequence
from enum import StrEnum
from functools import partial
from itertools import batched

from core.application.access import (
    AuditAction,
    Permission,
    SubjectType,
    allow_anonymous,
    record_event,
    require_permission,
)
from core.application.cases.repository import open_repository
from core.application.context import Context
from core.cases import BATCH_SIZE, MAX_REPORT_CASES, Case, CaseRepository, CaseVersion
from core.cases.versioning import get_model_limits
from core.cases.worklist.entities import ALL_CASES, NEWEST_FIRST, CaseFilter, CaseOrder
from core.clinical.patient_table import PatientTable
from core.reports.patient.fhir import build_fhir_json
from core.sequential import Explanation, PatientResult, load_model
from core.sequential.inference.scenarios import compare_regimens
from core.system.errors import InputError


class ReportFormat(StrEnum):
    """The values are file suffixes."""

    PDF = ".pdf"
    FHIR = ".json"


class SpreadsheetFormat(StrEnum):
    """The values are file suffixes."""

    CSV = ".csv"
    EXCEL = ".xlsx"


def get_report_cases(
    context: Context,
    case_filter: CaseFilter = ALL_CASES,
    order: CaseOrder = NEWEST_FIRST,
    *,
    patient_ids: Sequence[str] = (),
) -> list[Case]:
    """Return the cases of `patient_ids`, or if it is empty those that match `case_filter`, for `export_report`."""
    require_permission(context, Permission.EXPORT_CASES)
    repository = open_repository(context)
    patient_ids = patient_ids or repository.worklist.list_patient_ids(case_filter, order)
    if not 0 < len(patient_ids) <= MAX_REPORT_CASES:
        raise InputError(f"A report holds 1 to {MAX_REPORT_CASES} patients, and {len(patient_ids):,} are selected.")
    return repository.get_cases(patient_ids)


@allow_anonymous
def build_unsaved_case(
    context: Context,
    patient: PatientTable,
    result: PatientResult,
    explanation: Explanation | None,
    *,
    is_synthetic: bool,
) -> Case:
    """Wrap a one-row table and its result for `build_report`."""
    model = load_model(result.model, context.models)
    regimen_estimates = tuple(compare_regimens(patient, model, result))
    version = CaseVersion(patient.to_record(0), result, explanation, get_model_limits(model), regimen_estimates)
    return Case((version,), is_synthetic=is_synthetic)


def export_report(
    context: Context, cases: Sequence[Case], report_format: ReportFormat, *, summary_title: str = ""
) -> bytes:
    """`build_report` for saved cases, with an audit event for each."""
    require_permission(context, Permission.EXPORT_CASES)
    content = build_report(cases, report_format, summary_title=summary_title)
    _record_export(context, [case.patient_id for case in cases], report_format)
    return content


def build_report(cases: Sequence[Case], report_format: ReportFormat, *, summary_title: str = "") -> bytes:
    """Render `cases` as they were read, so that a download matches the screen.

    With `summary_title`, a PDF starts with a table of the cases.
    """
    if report_format is ReportFormat.FHIR:
        return build_fhir_json(cases).encode()
    from core.reports.patient.pdf import build_pdf_report
    from core.reports.worklist.pdf_summary import draw_summary

    return build_pdf_report(cases, partial(draw_summary, cases=cases, title=summary_title) if summary_title else None)


def export_worklist(
    context: Context, spreadsheet_format: SpreadsheetFormat, case_filter: CaseFilter = ALL_CASES
) -> bytes:
    require_permission(context, Permission.EXPORT_CASES)
    from core.reports.worklist.spreadsheet import build_worklist_table
    from core.tables import write_csv, write_xlsx

    repository = open_repository(context)
    batches = batched(repository.worklist.list_patient_ids(case_filter), BATCH_SIZE, strict=False)
    frame = build_worklist_table(_read_abridged_cases(repository, batch) for batch in batches)
    _record_export(context, frame["patient_id"].tolist(), spreadsheet_format)
    if spreadsheet_format is SpreadsheetFormat.EXCEL:
        return write_xlsx(frame)
    # Excel reads a CSV as UTF-8 only after a byte-order mark.
    return write_csv(frame).encode("utf-8-sig")


def _read_abridged_cases(repository: CaseRepository, patient_ids: Sequence[str]) -> list[Case]:
    """Each case has only its latest version and, after surgery, its last preoperative one."""
    latest_versions = repository.get_latest_versions(patient_ids)
    earlier_versions = repository.get_preoperative_versions(
        patient_id for patient_id, version in latest_versions.items() if version.has_surgical_result
    )
    return [
        Case((earlier_versions[patient_id], version) if patient_id in earlier_versions else (version,))
        for patient_id, version in latest_versions.items()
    ]


def _record_export(context: Context, patient_ids: list[str], file_format: StrEnum) -> None:
    record_event(context, AuditAction.EXPORT, SubjectType.CASE, patient_ids, detail=file_format)
