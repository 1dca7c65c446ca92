"""Reading a table: time and memory against pandas, and growth with ten times the rows or columns."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

READER_IMPORTS = {
    "pandas": "from pandas import read_csv as read_table",
    "NeoResponse": "from core.tables import read_patients as read_table",
}
TIMING_SCRIPT = """
import sys, time
{reader_import}
start = time.process_time()
read_table(sys.argv[1])
seconds = time.process_time() - start
print(seconds, next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""
SHAPES = [(1_000, 500), (10_000, 500), (1_000, 5_000)]
REPEAT_COUNT = 3


def write_synthetic_table(path: Path, row_count: int, feature_count: int) -> None:
    rng = np.random.default_rng(0)
    values = rng.lognormal(size=(100, feature_count))
    values[rng.random(values.shape) < 0.001] = np.nan
    header, *lines = pd.DataFrame(values).add_prefix("feature_").to_csv(index=False, float_format="%.9g").splitlines()
    with path.open("w") as file:
        file.write(f"patient_id,age,tumour_size_mm,ct,cn,er,pr,her2,{header}\n")
        for index in range(row_count):
            stage = f"cT{rng.integers(1, 5)},N{rng.integers(4)}"
            receptors = f"{rng.integers(101)}%,{rng.integers(101)}%,{rng.integers(4)}+"
            clinical = f"{rng.uniform(25, 80):.1f},{rng.uniform(10, 90):.1f},{stage},{receptors}"
            file.write(f"P{index},{clinical},{lines[index % len(lines)]}\n")


def measure_reader(reader: str, path: Path) -> tuple[float, float]:
    """Return the least processor time in seconds, and peak memory in MB, of fresh processes."""
    command = [sys.executable, "-c", TIMING_SCRIPT.format(reader_import=READER_IMPORTS[reader]), str(path)]
    runs = [subprocess.check_output(command, text=True).split() for _ in range(REPEAT_COUNT)]
    return min(float(seconds) for seconds, _ in runs), min(int(peak_kb) for _, peak_kb in runs) / 1024


def main() -> None:
    print("rows x features | pandas s, MB | NeoResponse s, MB | against pandas | time against the first")
    with tempfile.TemporaryDirectory() as temporary_directory:
        first_seconds = None
        for row_count, feature_count in SHAPES:
            path = Path(temporary_directory, "synthetic.csv")
            write_synthetic_table(path, row_count, feature_count)
            (pandas_seconds, pandas_mb), (seconds, mb) = (measure_reader(reader, path) for reader in READER_IMPORTS)
            first_seconds = first_seconds or seconds
            print(
                f"{row_count:,} x {feature_count:,} | {pandas_seconds:.2f}, {pandas_mb:.0f} | "
                f"{seconds:.2f}, {mb:.0f} | "
                f"{seconds / pandas_seconds:.2f}x, {mb / pandas_mb:.2f}x | {seconds / first_seconds:.1f}x"
            )


if __name__ == "__main__":
    main()
