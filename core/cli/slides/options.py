"""Options and output that several slide commands share."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from core.system.devices import Device, resolve_device

if TYPE_CHECKING:
    from core.application.jobs import ExecutionOptions

_MAX_DEFAULT_WORKERS = 4  # Each worker process loads its own copy of torch, or a whole MRI study.
SEARCH_PANEL, EXECUTION_PANEL = "Search", "Execution"

MppOption = Annotated[
    float | None, typer.Option("--mpp", help="Microns per pixel, for a slide that records no plausible value.")
]
OverrideMppOption = Annotated[
    float | None, typer.Option("--override-mpp", help="Microns per pixel for every slide, whatever it records.")
]
PrecisionOption = Annotated[
    str,
    typer.Option("--precision", help="auto (a reduced precision where there is one), float32, bfloat16 or float16."),
]
DeviceOption = Annotated[
    Device, typer.Option("--device", help="auto takes a GPU if there is one.", rich_help_panel=EXECUTION_PANEL)
]
LocalEncoderOption = Annotated[
    str | None, typer.Option("--encoder", help="The directory of the model's encoder, if it is local.")
]
SchedulerOption = Annotated[
    str | None, typer.Option("--scheduler", help="A Dask scheduler's address.", rich_help_panel=EXECUTION_PANEL)
]
WorkersOption = Annotated[
    int | None,
    typer.Option(
        "--workers",
        min=1,
        help="Local processes.",
        show_default="one per core, up to 4",
        rich_help_panel=EXECUTION_PANEL,
    ),
]
RunDirectoryOption = Annotated[
    Path, typer.Option("--out", file_okay=False, help="A new directory, or that of an unfinished run.")
]


@contextmanager
def open_execution(
    title: str, scheduler: str | None, workers: int | None, device: Device = Device.CPU
) -> Iterator[ExecutionOptions]:
    from core.application.jobs import ExecutionOptions, show_terminal_progress
    from core.system.cpu import count_usable_cores

    if device != Device.AUTO and not scheduler:
        resolve_device(device)  # Fails before the output directory is created.
    with show_terminal_progress(title) as progress:
        yield ExecutionOptions(
            scheduler, workers or min(count_usable_cores(), _MAX_DEFAULT_WORKERS), progress, device=device
        )


def warn_if_mpp_is_ignored(name: str, slide_mpp: float, mpp: float | None, override_mpp: float | None) -> None:
    if mpp and not override_mpp and not math.isclose(slide_mpp, mpp, rel_tol=0.02):
        typer.echo(
            f"{name} records {slide_mpp:.4g} µm per pixel, which is used. To replace it, give --override-mpp.", err=True
        )


def print_excluded_slides(excluded_slides: Iterable[tuple[str, str]]) -> None:
    for slide, reason in excluded_slides:
        typer.echo(f"Left out {slide}: {reason}", err=True)
