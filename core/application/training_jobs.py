"""Use cases that train a site's own model in a background job. Listing and deleting jobs imports no training code."""

import json
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from core.application.access import AuditAction, Permission, SubjectType, record_event, require_permission
from core.application.context import Context
from core.application.jobs import TABLE_TRAINING_JOB, start_job
from core.artifacts import get_sibling_work_directory
from core.clinical import Visit
from core.clinical.patient_table import PatientTable
from core.jobs import ExecutionOptions, JobState, ProgressCallback, cancel_job, get_job_status
from core.sequential.model.recipes import TrainingConfig
from core.system.errors import InputError
from core.system.files import write_file_atomically

if TYPE_CHECKING:
    from core.sequential.training.leakage import PredictorSelection

_MODEL_NAME_PATTERN = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")
_JOBS_DIRECTORY = "training"
_RECORDS_FILE = "patients.json"
_GROUP_KEY = "evaluation_group"
_CANCEL_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class TrainingJob:
    job_directory: Path
    model_directory: Path
    """It exists once the job is done."""


def list_training_jobs(context: Context) -> dict[str, TrainingJob]:
    """Return the jobs in any state, by model name."""
    require_permission(context, Permission.TRAIN_MODELS)
    return {
        name: TrainingJob(directory, context.models.local_directory / name)
        for name, directory in _find_job_directories(context).items()
        if get_job_status(directory).state is not JobState.ABSENT
    }


def resolve_new_model_directory(context: Context, model_name: str) -> Path:
    """Return the directory for a new local model. Raise InputError if `model_name` is invalid or in use."""
    require_permission(context, Permission.TRAIN_MODELS)
    if not _MODEL_NAME_PATTERN.fullmatch(model_name):
        raise InputError("Name the model with up to 40 lower-case letters, digits and hyphens, such as site-2024.")
    if context.models.is_name_taken(model_name) or model_name in list_training_jobs(context):
        raise InputError(f"The name {model_name} is taken. Choose another.")
    return context.models.local_directory / model_name


def start_training_job(
    context: Context,
    model_name: str,
    table: PatientTable,
    predictors: PredictorSelection,
    group_column: str | None = None,
) -> None:
    """Copy the selected columns to a job directory and start the job. Invalid input raises InputError first."""
    require_permission(context, Permission.TRAIN_MODELS)
    from core.application.training import build_cohort, select_recipe
    from core.sequential.training.groups import read_groups

    model_directory = resolve_new_model_directory(context, model_name)
    cohort = build_cohort(table, predictors, group_column=group_column)
    columns = [*cohort.feature_names, *predictors.biopsy_columns, *dict(predictors.on_treatment_columns)]
    patients = predictors.apply(table)
    patients = replace(patients, features=patients.features[columns])
    records = [dict(patients.to_record(index)) for index in range(len(patients))]
    if group_column:
        for record, group in zip(records, read_groups(table, group_column).fillna(""), strict=True):
            record[_GROUP_KEY] = group
    job_directory = context.data_directory / _JOBS_DIRECTORY / model_name
    records_path = job_directory / _RECORDS_FILE
    record_event(context, AuditAction.TRAIN, SubjectType.MODEL, model_name)
    write_file_atomically(records_path, json.dumps(records))
    # These keys are stored in request.json.
    parameters = {
        "records": records_path,
        "out": model_directory,
        "recipe": select_recipe(predictors),
        "biopsy_columns": list(predictors.biopsy_columns),
        "on_treatment_columns": dict(predictors.on_treatment_columns),
    }
    start_job(context, job_directory, TABLE_TRAINING_JOB, parameters)


def run_training_job(data_directory: Path, parameters: Mapping[str, Any], progress: ProgressCallback) -> None:
    """The job's entry point. It deletes the copy of the patients once the model exists."""
    from core.application.training import RunSettings, train_model
    from core.sequential.training.cohort import Cohort

    records_path, model_directory, recipe = Path(parameters["records"]), Path(parameters["out"]), parameters["recipe"]
    if not model_directory.exists():
        records = json.loads(records_path.read_bytes())
        groups = [record.pop(_GROUP_KEY) for record in records if _GROUP_KEY in record]
        patients = replace(PatientTable.from_records(records), text_columns={_GROUP_KEY: groups} if groups else {})
        cohort = Cohort.from_table(
            patients,
            recipe,
            list(patients.features),
            _GROUP_KEY if groups else None,
            parameters.get("biopsy_columns", ()),
            {name: Visit(visit) for name, visit in parameters.get("on_treatment_columns", {}).items()},
        )
        settings = RunSettings(TrainingConfig(recipe=recipe))
        train_model(Context(data_directory), cohort, model_directory, settings, ExecutionOptions(progress=progress))
    records_path.unlink(missing_ok=True)


def delete_training_job(context: Context, model_name: str) -> None:
    """Cancel a job, and delete its copy of the patients and its partial results. A finished model is kept."""
    require_permission(context, Permission.TRAIN_MODELS)
    if job_directory := _find_job_directories(context).get(model_name):
        record_event(context, AuditAction.DELETE, SubjectType.JOB, model_name)
        cancel_job(job_directory, wait_seconds=_CANCEL_TIMEOUT_SECONDS)
        shutil.rmtree(get_sibling_work_directory(context.models.local_directory / model_name), ignore_errors=True)
        shutil.rmtree(job_directory)


def list_training_copies(context: Context) -> dict[Path, set[str]]:
    """Return the identifiers in each job directory's copy of its patients, including a job that never started."""
    require_permission(context, Permission.TRAIN_MODELS)
    patient_ids: dict[Path, set[str]] = {}
    for directory in _find_job_directories(context).values():
        with suppress(FileNotFoundError):  # The model exists, so the copy was deleted.
            records = json.loads((directory / _RECORDS_FILE).read_bytes())
            patient_ids[directory] = {record["fields"]["patient_id"] for record in records}
    return patient_ids


def _find_job_directories(context: Context) -> dict[str, Path]:
    return {path.name: path for path in sorted((context.data_directory / _JOBS_DIRECTORY).glob("*/"))}
