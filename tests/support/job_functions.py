"""Task and job functions for the tests. Other processes import them."""

import os
import time
from pathlib import Path

from core.jobs import JobDefinition, JobRegistry, Task, run_tasks
from core.system.errors import InputError
from core.system.files import create_file_atomically
from tests.support.polling import wait_until

TEST_JOB_REGISTRY = JobRegistry(
    (
        JobDefinition("squares", f"{__name__}:run_squares_job", legacy_name="old.module:squares_job"),
        JobDefinition("invalid-input", f"{__name__}:run_invalid_input_job"),
        JobDefinition("crash", f"{__name__}:run_crashing_job"),
    )
)


def write_square(number, output_path):
    """Record the start in a marker file, and block while a `block-NUMBER` file exists."""
    (output_path.parent / f"started-{number}-{os.getpid()}-{time.monotonic_ns()}").touch()
    with create_file_atomically(output_path) as temporary_path:
        temporary_path.write_text(str(number**2))
        wait_until(lambda: not (output_path.parent / f"block-{number}").exists())


def build_square_tasks(directory, task_count=6):
    output_paths = [directory / f"{number}.txt" for number in range(task_count)]
    return [Task(path, write_square, (number, path)) for number, path in enumerate(output_paths)]


def read_squares(directory):
    return {int(path.stem): int(path.read_text()) for path in directory.glob("*.txt")}


def list_task_pids(directory, number="*"):
    """Return the process id of each start of task `number`, or of any task."""
    return [int(path.name.split("-")[2]) for path in directory.glob(f"started-{number}-*")]


def raise_input_error(patient_id=""):
    raise InputError(f"Row 3 of {patient_id} is wrong.")


def raise_value_error(patient_id):
    raise ValueError(patient_id)


def exit_process():
    os._exit(1)


def do_nothing():
    pass


def run_squares_job(data_directory, parameters, progress):
    directory = data_directory / Path(parameters["directory"])
    run_tasks(build_square_tasks(directory), workers=parameters.get("workers", 1), progress=progress)
    return {"sum": sum(read_squares(directory).values())}


def run_invalid_input_job(data_directory, parameters, progress):
    raise_input_error(parameters["patient_id"])


def run_crashing_job(data_directory, parameters, progress):
    raise_value_error(parameters["patient_id"])
