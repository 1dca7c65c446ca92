"""A real Dask scheduler and two worker processes on loopback, for the `cluster` fixture."""

import os
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.server import find_free_port, run_process

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]


@dataclass
class Cluster:
    address: str
    workers: list
    log_directory: Path

    @property
    def logs(self):
        return "".join(path.read_text() for path in self.log_directory.glob("*.log"))


@contextmanager
def run_cluster(working_directory):
    distributed = pytest.importorskip("distributed")
    port = find_free_port()
    address = f"tcp://127.0.0.1:{port}"
    loopback_arguments = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    env = {**os.environ, "PYTHONPATH": str(REPOSITORY_ROOT), "OMP_NUM_THREADS": "1"}
    with ExitStack() as processes:

        def start_process(name, *arguments):
            command = [sys.executable, "-m", "dask", *arguments, *loopback_arguments]
            log_path = working_directory / f"{name}.log"
            return processes.enter_context(run_process(command, log_path, cwd=working_directory, env=env))

        start_process("scheduler", "scheduler", "--port", port)
        worker_arguments = ["worker", address, "--nthreads", "1", "--no-nanny", "--memory-limit", "0"]
        workers = [start_process(f"worker-{number}", *worker_arguments) for number in (1, 2)]
        with distributed.Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield Cluster(address, workers, working_directory)
