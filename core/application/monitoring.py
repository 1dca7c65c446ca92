"""Use cases that compare saved predictions with surgical outcomes, and recalibrate on those cases."""

from pathlib import Path

from core.application.access import AuditAction, Permission, SubjectType, record_event, require_permission
from core.application.cases.repository import open_repository
from core.application.context import Context
from core.application.prediction import load_table_model
from core.application.training_jobs import resolve_new_model_directory
from core.application.validation import Recalibration, create_recalibrated_model
from core.cases.outcomes import stream_outcome_records
from core.cases.worklist.entities import WorklistRevision
from core.monitoring import Observations, collect_observations
from core.monitoring.recalibration_cohort import build_recalibration_table
from core.reports.monitoring.report import render_monitoring_report
from core.sequential import choose_model
from core.sequential.validation import validate
from core.system.errors import InputError
from core.system.files import write_file_atomically

__all__ = [
    "Observations",
    "Recalibration",
    "export_monitoring_report",
    "get_observations_revision",
    "load_observations",
    "recalibrate_on_cases",
    "save_monitoring_report",
]


def get_observations_revision(context: Context) -> WorklistRevision:
    """Return a cache key for `load_observations`. It records a view, since a cache hit loads nothing."""
    require_permission(context, Permission.VIEW_MONITORING)
    record_event(context, AuditAction.VIEW, SubjectType.MONITORING)
    return open_repository(context).get_revision()


def load_observations(context: Context) -> Observations:
    require_permission(context, Permission.VIEW_MONITORING)
    record_event(context, AuditAction.VIEW, SubjectType.MONITORING)
    return collect_observations(stream_outcome_records(open_repository(context)))


def export_monitoring_report(context: Context, observations: Observations) -> str:
    require_permission(context, Permission.VIEW_MONITORING)
    record_event(context, AuditAction.EXPORT, SubjectType.MONITORING)
    return render_monitoring_report(observations)


def save_monitoring_report(context: Context, observations: Observations, output_directory: Path) -> Path:
    """Write report.html, replacing an earlier one, so that a scheduled command can reuse `output_directory`."""
    require_permission(context, Permission.VIEW_MONITORING)
    report = export_monitoring_report(context, observations)
    output_directory.mkdir(parents=True, exist_ok=True)
    write_file_atomically(path := output_directory / "report.html", report)
    return path


def recalibrate_on_cases(context: Context, model_name: str, base_model_name: str | None = None) -> Recalibration:
    """Install `model_name`: the base model, recalibrated on the cases with an outcome. No saved result changes.

    The base model defaults to the shipped one that fits the cases.
    """
    require_permission(context, Permission.RECALIBRATE_MODELS)
    resolve_new_model_directory(context, model_name)  # Rejects the name before any computation.
    repository = open_repository(context)
    table = build_recalibration_table(repository)
    if not len(table):
        raise InputError("No case has an outcome yet, so there is nothing to recalibrate on.")
    model = load_table_model(context, base_model_name) if base_model_name else choose_model(table)
    settings = repository.get_site_settings()
    validation = validate(table, model, epsilon=settings.epsilon, tau=settings.tau)
    return create_recalibrated_model(context, validation, model_name)
