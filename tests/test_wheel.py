"""The wheel contains every package file of the checkout, and runs without it."""

import json
import subprocess
import sys
import zipfile
from os import environ
from pathlib import Path

from core.system.directories import SHIPPED_MODELS_DIRECTORY

REPOSITORY_ROOT = SHIPPED_MODELS_DIRECTORY.parent


def test_wheel_is_complete_and_predicts_outside_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=REPOSITORY_ROOT, check=True
    )
    site_packages = tmp_path / "site_packages"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site_packages)
    expected_paths = [
        path.relative_to(REPOSITORY_ROOT)
        for package in ("core", "dashboard", "trained")
        for path in (REPOSITORY_ROOT / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    ]
    assert [
        path for path in (*expected_paths, Path("dashboard/config.toml")) if not (site_packages / path).exists()
    ] == []

    (tmp_path / "one.csv").write_text("patient_id,age,tumour_size_mm,ct,cn\nA,50,35,2,1\n")
    program = "import sys, core.cli.main as cli; assert cli.__file__.startswith(sys.argv.pop()); cli.main()"
    command = [sys.executable, "-c", program, "predict", "one.csv", "--format", "json", site_packages]
    output = subprocess.check_output(command, cwd=tmp_path, env={**environ, "PYTHONPATH": str(site_packages)})
    assert json.loads(output)[0]["model"] == "routine"
