"""Resumable tasks and background jobs, with progress reporting."""

from core.jobs.background import JobDefinition, JobRegistry, cancel_job, get_job_status
from core.jobs.execution import ExecutionOptions
from core.jobs.progress import JobCancelledError, ProgressCallback, show_terminal_progress
from core.jobs.runner import JobError, Task, run_tasks
from core.jobs.storage import JobState, JobStatus
