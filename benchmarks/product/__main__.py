"""python -m benchmarks.product [--only GROUP]... [--data DIRECTORY]"""

import compileall
import os
import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.product.case_commands import measure_case_commands
from benchmarks.product.commands import measure_slide_commands, measure_table_commands
from benchmarks.product.mri_commands import measure_mri_commands
from benchmarks.product.views import measure_views
from core.system.directories import DATA_DIRECTORY_VARIABLE, SHIPPED_MODELS_DIRECTORY


def main(
    selected_groups: Annotated[
        list[str] | None, typer.Option("--only", help="tables, cases, mri, slides or views.")
    ] = None,
    cohorts_directory: Annotated[
        Path | None, typer.Option("--data", help="The public cohorts' directory, to time their import.")
    ] = None,
):
    for package in ("core", "dashboard"):
        compileall.compile_dir(SHIPPED_MODELS_DIRECTORY.parent / package, quiet=1)  # as pip does on installing
    groups = {
        "tables": partial(measure_table_commands, cohorts_directory=cohorts_directory),
        "cases": measure_case_commands,
        "mri": measure_mri_commands,
        "slides": measure_slide_commands,
        "views": measure_views,
    }
    print("| Operation | Input | Seconds | Peak MB | Baseline | Baseline seconds | Baseline MB | Time ratio |")
    print("|---|---|---|---|---|---|---|---|")
    for name, measure_group in groups.items():
        if not selected_groups or name in selected_groups:
            with tempfile.TemporaryDirectory() as work_directory:
                # Inherited by the measured commands, several of which have no --data-dir.
                os.environ[DATA_DIRECTORY_VARIABLE] = str(Path(work_directory, "data"))
                measure_group(Path(work_directory))


typer.run(main)
