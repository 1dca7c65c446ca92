"""Peak memory of `slide train` on synthetic features that are larger than its memory budget.

    python -m benchmarks.slide_memory [--bags N] [--scratch DIR]

At 3,000 bags it writes 7.7 GB of features and as much temporary data, and removes both.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import psutil

from benchmarks.slide_training import generate_bag

TILE_COUNT = 5000
_POOL_COUNT = 40


def write_bags(directory: Path, bag_count: int) -> None:
    """Write bags in CLAM's layout, sampled from a few random pools because that is much faster."""
    rng = np.random.default_rng(0)
    pools = [generate_bag(index % 2, rng, 2 * TILE_COUNT).astype(np.float16) for index in range(_POOL_COUNT)]
    for index in range(bag_count):
        with h5py.File(directory / f"{index}.h5", "w") as file:
            file["features"] = pools[index % _POOL_COUNT][rng.permutation(2 * TILE_COUNT)[:TILE_COUNT]]
    rows = (f"{index},{index},{index % 2}\n" for index in range(bag_count))
    (directory / "labels.csv").write_text("slide,patient_id,label\n" + "".join(rows))


def measure_peak_memory(command: list[str]) -> int:
    """Return the highest sum of resident memory over the command and its workers, mapped files included."""
    process, peak = psutil.Popen(command), 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(member.memory_info().rss for member in [process, *process.children(recursive=True)]))
        time.sleep(0.1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--bags", type=int, default=3000)
    parser.add_argument("--scratch", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.scratch) as name:
        directory = Path(name)
        write_bags(directory, options.bags)
        disk_bytes = sum(path.stat().st_size for path in directory.iterdir())
        command = [str(Path(sys.executable).with_name("neoresponse")), "slide", "train", f"{directory}/labels.csv"]
        command += ["--features", name, "--out", f"{directory}/model", "--tiles", str(TILE_COUNT), "--workers", "2"]
        command += ["--settings", "1", "--folds", "2", "--inner-folds", "2", "--epochs", "2"]
        peak = measure_peak_memory(command)
    print(f"{options.bags} bags, {disk_bytes / 1e9:.1f} GB on disk: peak memory {peak / 1e9:.2f} GB with 2 workers")


if __name__ == "__main__":
    main()
