"""Progress reporting for long-running work."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from core.system.errors import NeoResponseError

ProgressCallback = Callable[[int, int, str], None]
"""Called with (completed_count, total_count, message). In a cancelled job it raises `JobCancelledError`."""


class JobCancelledError(NeoResponseError):
    """The user cancelled the job. The outputs of finished tasks are kept."""


@contextmanager
def show_terminal_progress(title: str) -> Iterator[ProgressCallback]:
    """Yield a callback that updates a progress bar on standard error."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.fields[message]}", markup=False),
        console=Console(stderr=True),
        redirect_stdout=False,
    ) as display:
        task_id = display.add_task(title, total=None, message="")

        def report_progress(completed_count: int, total_count: int, message: str) -> None:
            display.update(task_id, completed=completed_count, total=total_count, message=message)

        yield report_progress
