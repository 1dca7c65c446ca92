"""Wall time and peak memory of whole processes, and the rows of the results table."""

import subprocess
import sys
from typing import NamedTuple

from tests.support.server import NEORESPONSE_EXECUTABLE

# A child's peak memory includes its parent's, so a small intermediate process takes the measurement.
_LAUNCHER_PROGRAM = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
process = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
if process.returncode:
    sys.exit(process.stderr)
print(time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


class Measurement(NamedTuple):
    seconds: float
    megabytes: float


def measure_process(*command, repeats=1):
    """Return the fastest of `repeats` runs. With worker processes, the peak is that of the largest process."""
    launcher = [sys.executable, "-c", _LAUNCHER_PROGRAM, *map(str, command)]
    return min(Measurement(*map(float, subprocess.check_output(launcher).split())) for _ in range(repeats))


def measure_neoresponse(*arguments, repeats=1):
    return measure_process(NEORESPONSE_EXECUTABLE, *arguments, repeats=repeats)


def measure_python(program, *arguments, repeats=1):
    return measure_process(sys.executable, "-c", program, *arguments, repeats=repeats)


def print_row(operation, input_size, measurement, baseline_name, baseline):
    print(
        f"| {operation} | {input_size} | {measurement.seconds:.2f} | {measurement.megabytes:.0f} | {baseline_name} | "
        f"{baseline.seconds:.2f} | {baseline.megabytes:.0f} | {measurement.seconds / baseline.seconds:.1f}x |",
        flush=True,
    )
