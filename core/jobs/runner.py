"""Runs the unfinished tasks of a list: in this process, in local processes, or on a Dask cluster."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    ProcessPoolExecutor,
    wait,
)
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from core.jobs.progress import ProgressCallback
from core.jobs.scheduler_address import is_loopback_address, is_tls_address
from core.system.cpu import count_usable_cores
from core.system.errors import NeoResponseError
from core.system.log_redaction import format_redacted_traceback

_RESUME_HINT = "Finished parts are kept: run the same command again to resume."
_CONNECT_TIMEOUT_SECONDS = 10

# Tasks may seed a library's global generator, so a worker with several threads still runs one at a time.
_task_lock = threading.Lock()


class JobError(NeoResponseError):
    """A job could not be run or controlled, as when a worker process dies or the scheduler is unreachable."""


@dataclass(frozen=True, repr=False)  # A repr would put file names in a cluster's logs.
class Task:
    """`function(*args)` writes `output` atomically. A task whose output exists is done."""

    output: Path
    function: Callable[..., object]
    args: tuple[Any, ...] = ()


def run_tasks(
    tasks: Iterable[Task],
    *,
    scheduler: str | None = None,
    workers: int = 1,
    progress: ProgressCallback | None = None,
) -> None:
    """Return once every output exists. The first exception stops the run and is raised here."""
    if scheduler and not (is_tls_address(scheduler) or is_loopback_address(scheduler)):
        raise JobError(
            f"The scheduler {scheduler} is not on loopback, and tasks would carry patient data to it unencrypted. "
            "Use a tls:// address (see docs/cluster.md), or 127.0.0.1 for a scheduler on this machine."
        )
    tasks_by_output = {task.output: task for task in tasks}
    pending_tasks = [task for task in tasks_by_output.values() if not task.output.exists()]
    total_count = len(tasks_by_output)
    completed_count = total_count - len(pending_tasks)
    report_progress = progress or (lambda *_: None)
    report_progress(completed_count, total_count, "")
    if not pending_tasks:
        return

    worker_count = min(workers, len(pending_tasks))
    if scheduler:
        increments = _run_in_executor(_open_cluster_executor(scheduler), pending_tasks)
    elif worker_count > 1:
        increments = _run_in_executor(_open_process_pool(worker_count), pending_tasks)
    else:
        increments = _run_inline(pending_tasks)
    with closing(increments):
        for increment in increments:
            completed_count += increment
            report_progress(completed_count, total_count, "")

    if missing_outputs := [task.output for task in pending_tasks if not task.output.exists()]:
        hint = " Workers must see that directory under the same path as this machine." if scheduler else ""
        raise JobError(f"A task finished without writing {missing_outputs[0]}.{hint}")


def _run_inline(tasks: list[Task]) -> Generator[int]:
    for task in tasks:
        task.function(*task.args)
        yield 1


def _run_in_executor(executor_context: AbstractContextManager[Executor], tasks: list[Task]) -> Generator[int]:
    """Yield the count of newly finished tasks, at least once a second so that a cancellation is detected."""
    with executor_context as executor:
        try:
            pending_futures = {executor.submit(partial(_run_in_worker, _make_paths_absolute(task))) for task in tasks}
            while pending_futures:
                finished_futures, pending_futures = wait(pending_futures, timeout=1, return_when=FIRST_COMPLETED)
                for future in finished_futures:
                    if task_error := future.result():
                        raise task_error
                yield len(finished_futures)
        except (BrokenExecutor, CancelledError) as error:
            raise JobError(f"A worker or the scheduler stopped, perhaps out of memory. {_RESUME_HINT}") from error


def _make_paths_absolute(task: Task) -> Task:
    args = tuple(arg.absolute() if isinstance(arg, Path) else arg for arg in task.args)
    return Task(task.output.absolute(), task.function, args)


def _run_in_worker(task: Task) -> Exception | None:
    """Return the task's exception instead of raising it, because Dask logs a raised exception's message."""
    with _task_lock:
        try:
            if not task.output.exists():
                task.function(*task.args)
        except Exception as error:  # noqa: BLE001
            error.add_note(f"In the worker: {format_redacted_traceback(error)}")
            return error
    return None


@contextmanager
def _open_process_pool(worker_count: int) -> Iterator[Executor]:
    thread_count = max(1, count_usable_cores() // worker_count)
    spawn_context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(worker_count, spawn_context, initializer=_initialize_worker, initargs=(thread_count,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _initialize_worker(thread_count: int) -> None:
    os.environ.setdefault("OMP_NUM_THREADS", str(thread_count))
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


@contextmanager
def _open_cluster_executor(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client, KilledWorker, Security
    except ImportError as error:
        raise JobError(
            "--scheduler needs Dask. In NeoResponse's directory, run: "
            ".venv/bin/python -m pip install --constraint constraints.txt --editable '.[cluster]'"
        ) from error
    if is_tls_address(address) and not Security().get_tls_config_for_role("client")["cert"]:
        raise JobError("A tls:// scheduler needs a client certificate. Point DASK_CONFIG at the TLS settings.")
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise JobError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        try:
            yield client.get_executor(pure=False)
        except KilledWorker as error:
            raise JobError(f"One task stopped several workers, perhaps out of memory. {_RESUME_HINT}") from error
