"""A background job's process: `python -m core.jobs.process ENTRY_POINT DATA_DIRECTORY JOB_DIRECTORY`."""

import os
import pkgutil
import sys
import time
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from core.jobs import storage
from core.jobs.progress import JobCancelledError
from core.jobs.storage import JobState, JobStatus
from core.system.errors import NeoResponseError
from core.system.log_redaction import format_redacted_traceback

_STATUS_INTERVAL_SECONDS = 0.25


class _ProgressReporter:
    """Writes progress to the status file. The time estimate excludes units completed before a resume."""

    def __init__(self, job_directory: Path) -> None:
        self.job_directory = job_directory
        self.status = JobStatus(JobState.RUNNING)
        self._last_write_time = self._stage_start_time = float("-inf")
        self._initial_count = 0

    def __call__(self, completed_count: int, total_count: int, message: str) -> None:
        if (self.job_directory / storage.CANCEL_FILE).exists():
            raise JobCancelledError("Cancelled.")
        now = time.monotonic()
        is_new_stage = total_count != self.status.total_count or completed_count < self.status.completed_count
        if is_new_stage:
            self._stage_start_time, self._initial_count = now, completed_count
        remaining_seconds = None
        if timed_count := completed_count - self._initial_count:
            remaining_seconds = (now - self._stage_start_time) / timed_count * (total_count - completed_count)
        has_changed = is_new_stage or message != self.status.message
        self.status = JobStatus(JobState.RUNNING, int(completed_count), int(total_count), message, remaining_seconds)
        if has_changed or now - self._last_write_time > _STATUS_INTERVAL_SECONDS:
            storage.write_status(self.job_directory, self.status)
            self._last_write_time = now


def _run_job(entry_point: str, data_directory: Path, job_directory: Path) -> JobStatus:
    """Call the job's function and return its final status."""
    reporter = _ProgressReporter(job_directory)
    try:
        parameters = storage.read_request(job_directory).parameters
        result = pkgutil.resolve_name(entry_point)(data_directory, parameters, reporter)
    except JobCancelledError:
        return replace(reporter.status, state=JobState.CANCELLED)
    except (NeoResponseError, OSError) as error:
        return replace(reporter.status, state=JobState.FAILED, error=str(error))
    except Exception as error:  # noqa: BLE001
        log_path = job_directory / storage.ERROR_LOG_FILE
        log_path.write_text(format_redacted_traceback(error))
        message = f"An unexpected {type(error).__name__} stopped the job. The stack trace is in {log_path}."
        return replace(reporter.status, state=JobState.FAILED, error=message)
    return replace(reporter.status, state=JobState.DONE, result=result)


def main(entry_point: str, data_directory: Path, job_directory: Path) -> None:
    with FileLock(job_directory / storage.RUNNING_LOCK_FILE):
        print("locked", flush=True)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # The parent closes the pipe after that line.
        status = _run_job(entry_point, data_directory, job_directory)
        storage.write_status(job_directory, replace(status, remaining_seconds=None))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
