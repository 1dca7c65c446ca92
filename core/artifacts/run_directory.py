"""The output directory of a resumable run. The output of another run is never overwritten."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from core.system.errors import InputError
from core.system.files import require_empty_directory


@contextmanager
def open_run_directory(output_directory: Path, work_directory: Path, *, keep_work: bool = False) -> Iterator[Path]:
    """Create or reopen `work_directory`, which holds finished tasks, and yield it under an exclusive lock.

    `output_directory` must be empty unless it contains `work_directory` from an earlier attempt. The work
    directory is deleted once the block succeeds, unless `keep_work` is set.
    """
    from filelock import FileLock, Timeout

    if not (work_directory.is_dir() and work_directory.parent == output_directory):
        require_empty_directory(output_directory)
    work_directory.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            # A concurrent run would delete temporary files that this one still reads.
            stack.enter_context(FileLock(work_directory / "lock", blocking=False))
        except Timeout as error:
            raise InputError(f"Another command is still working in {output_directory}.") from error
        yield work_directory
    if not keep_work:
        shutil.rmtree(work_directory, ignore_errors=True)


def get_sibling_work_directory(output_directory: Path) -> Path:
    """Return the hidden work directory of a run whose `output_directory` is created atomically at the end."""
    output_directory = output_directory.resolve()
    return output_directory.with_name(f".{output_directory.name}.parts")


def require_same_run(output_directory: Path, finished_run_id: str, run_id: str) -> None:
    """Raise InputError if the run that finished in `output_directory` had other inputs than `run_id` digests."""
    if finished_run_id != run_id:
        raise InputError(f"{output_directory} holds a finished run on other data or settings. Choose a new directory.")
