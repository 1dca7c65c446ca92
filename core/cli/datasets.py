"""`neoresponse import-duke`, `import-ispy1` and `import-cohorts`."""

from pathlib import Path
from typing import Annotated

import typer

OutputOption = Annotated[Path, typer.Option("--out", help="The CSV file to write.", dir_okay=False)]


def import_duke(
    source_directory: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="The directory with TCIA's clinical and imaging workbooks.")
    ],
    output_path: OutputOption,
) -> None:
    """Make a cohort table from the Duke Breast Cancer MRI workbooks."""
    _run_import("duke", source_directory, output_path)


def import_ispy1(
    source_path: Annotated[
        Path, typer.Argument(metavar="SOURCE", help="TCIA's clinical and outcome workbook, or its directory.")
    ],
    output_path: OutputOption,
) -> None:
    """Make a cohort table from the I-SPY 1 workbook."""
    _run_import("ispy1", source_path, output_path)


def import_cohorts(
    dataset_directory: Annotated[
        Path,
        typer.Argument(
            metavar="DATA", help="A directory with the subdirectories duke, ispy1, ispy2, cohorts and chicago."
        ),
    ],
    output_path: OutputOption,
) -> None:
    """Make one table of all public cohorts, with a cohort column."""
    _run_import("cohorts", dataset_directory, output_path)


def _run_import(dataset_name: str, source_path: Path, output_path: Path) -> None:
    from core.application.context import create_context
    from core.application.datasets import import_dataset

    cohort = import_dataset(create_context(read_only=True), dataset_name, source_path, output_path)
    counts = ", ".join(f"{count} {outcome}" for outcome, count in cohort["outcome"].value_counts().items())
    typer.echo(f"Wrote {len(cohort)} patients ({counts}) to {output_path}", err=True)
