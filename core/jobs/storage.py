"""The files in a background job's directory, and their codecs."""

import json
import os
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from core.system.files import write_file_atomically

REQUEST_FILE = "request.json"
STATUS_FILE = "status.json"
CANCEL_FILE = "cancel"
ERROR_LOG_FILE = "error.log"
RUNNING_LOCK_FILE = "running.lock"
CONTROL_LOCK_FILE = "control.lock"


class JobState(StrEnum):
    ABSENT = "absent"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class JobStatus:
    state: JobState
    completed_count: int = 0
    total_count: int = 0
    message: str = ""
    remaining_seconds: float | None = None
    error: str | None = None
    result: Any = None


@dataclass(frozen=True)
class JobRequest:
    name: str
    parameters: dict[str, Any]


def write_request(job_directory: Path, request: JobRequest) -> None:
    write_file_atomically(
        job_directory / REQUEST_FILE, encode_json({"job": request.name, "parameters": request.parameters})
    )


def read_request(job_directory: Path) -> JobRequest:
    stored = json.loads((job_directory / REQUEST_FILE).read_bytes())
    if "function" in stored:  # Release 0.1.0 stored an import path in place of a job name.
        return JobRequest(stored["function"], stored["kwargs"])
    return JobRequest(stored["job"], stored["parameters"])


def write_status(job_directory: Path, status: JobStatus) -> None:
    stored = {
        "state": status.state.value,
        "done": status.completed_count,
        "total": status.total_count,
        "message": status.message,
        "seconds_left": status.remaining_seconds,
        "error": status.error,
        "result": status.result,
    }
    write_file_atomically(job_directory / STATUS_FILE, encode_json(stored))


def read_status(job_directory: Path) -> JobStatus:
    stored = json.loads((job_directory / STATUS_FILE).read_bytes())
    return JobStatus(
        state=JobState(stored["state"]),
        completed_count=stored["done"],
        total_count=stored["total"],
        message=stored["message"],
        remaining_seconds=stored["seconds_left"],
        error=stored["error"],
        result=stored["result"],
    )


def encode_json(value: object) -> str:
    """Return canonical JSON, with paths as strings."""
    return json.dumps(value, default=os.fspath, sort_keys=True)
