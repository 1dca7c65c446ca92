"""The commands that fit slide networks: `slide train`, `compare`, `simulate` and `build-chicago`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from core.cli.reading_options import OptionResolver, add_label_table_options
from core.cli.shared_options import share_options
from core.cli.slides.options import (
    SEARCH_PANEL,
    DeviceOption,
    RunDirectoryOption,
    SchedulerOption,
    WorkersOption,
    open_execution,
    print_excluded_slides,
)
from core.system.devices import Device
from core.system.errors import InputError

if TYPE_CHECKING:
    from core.application.context import Context
    from core.application.slides.models import Summary
    from core.application.slides.training import CrossValidationConfig


LabelsArgument = Annotated[
    Path,
    typer.Argument(
        metavar="LABELS",
        exists=True,
        dir_okay=False,
        help="Table with slide, patient_id, label or rcb_class, and optionally group and clinical columns.",
    ),
]
TargetOption = Annotated[str | None, typer.Option("--target", help="The label that counts as response.")]
InstallOption = Annotated[bool, typer.Option("--install", help="Also offer the result in the dashboard.")]
TrialCountOption = Annotated[
    int, typer.Option("--settings", help="Hyperparameter settings to try.", rich_help_panel=SEARCH_PANEL)
]
MaxEpochsOption = Annotated[int, typer.Option("--epochs", help="Maximum epochs per fit.", rich_help_panel=SEARCH_PANEL)]
SeedOption = Annotated[
    int, typer.Option("--seed", help="Seeds the folds, the search and training.", rich_help_panel=SEARCH_PANEL)
]


def _build_config(
    selection: Annotated[
        str,
        typer.Option(
            "--selection", help="NCV, NECV or NBFCV; the last two also with -1 or -3.", rich_help_panel=SEARCH_PANEL
        ),
    ] = "NECV",
    trial_count: TrialCountOption = 8,
    outer_fold_count: Annotated[
        int, typer.Option("--folds", help="Outer folds, for testing.", rich_help_panel=SEARCH_PANEL)
    ] = 5,
    inner_fold_count: Annotated[
        int, typer.Option("--inner-folds", help="Inner folds, for selection.", rich_help_panel=SEARCH_PANEL)
    ] = 5,
    max_epochs: MaxEpochsOption = 120,
    sample_size: Annotated[
        int | None, typer.Option("--tiles", help="Tiles sampled per patient and step.", rich_help_panel=SEARCH_PANEL)
    ] = None,
    seed: SeedOption = 0,
) -> CrossValidationConfig:
    from core.application.slides.training import CrossValidationConfig

    return CrossValidationConfig(
        selection, trial_count, outer_fold_count, inner_fold_count, max_epochs, sample_size, seed
    )


@add_label_table_options
@share_options("config", _build_config)
def train_model(
    labels_path: LabelsArgument,
    feature_directory: Annotated[
        Path, typer.Option("--features", help="A directory of .h5 or .pt files: ours, CLAM's, TRIDENT's or STAMP's.")
    ],
    output_directory: RunDirectoryOption,
    architecture: Annotated[
        str,
        typer.Option(
            "--architecture",
            help="Avg, Wc or CONAN with -a to -d, CHOWDER, tile-label, gated-attention or mean-tile. A+B averages two.",
        ),
    ] = "gated-attention+mean-tile",
    endpoint: Annotated[
        str | None,
        typer.Option("--endpoint", help="From rcb_class: residual (pCR, the default) or prognostic (RCB 0–I)."),
    ] = None,
    target: TargetOption = None,
    clinical_model: Annotated[
        str | None,
        typer.Option(
            "--clinical-model",
            help="The model that the slide score is added to, if LABELS has clinical columns.",
            show_default="routine",
        ),
    ] = None,
    install: InstallOption = False,
    scheduler: SchedulerOption = None,
    workers: WorkersOption = None,
    device: DeviceOption = Device.AUTO,
    *,
    config: CrossValidationConfig,
    resolve_options: OptionResolver,
) -> None:
    """Train, test and calibrate a slide model on your own cohort."""
    from core.application.context import create_context
    from core.application.slides.training import load_clinical_cohort, load_training_cohort, train_slide_model

    context = create_context(read_only=True)
    options = resolve_options(labels_path, context)
    cohort = load_training_cohort(labels_path, feature_directory, endpoint, target, options)
    print_excluded_slides(cohort.excluded_slides)
    try:
        clinical = load_clinical_cohort(context, labels_path, cohort, clinical_model, options)
    except InputError as error:
        if clinical_model:
            raise
        clinical = None  # The slide model needs no clinical column.
        typer.echo(f"The clinical columns are not used. {error}", err=True)
    for patient_id, reason in clinical.exclusions.items() if clinical else ():
        typer.echo(f"Left out of the combination with the clinical model: {patient_id}. {reason}", err=True)
    with open_execution("Training", scheduler, workers, device) as execution:
        summary = train_slide_model(
            context, cohort, output_directory, config, architecture, execution, clinical=clinical
        )
    _finish_run(context, summary, output_directory, install=install)


@add_label_table_options
@share_options("config", _build_config)
def compare_models(
    labels_path: LabelsArgument,
    feature_directories: Annotated[
        list[Path], typer.Option("--features", help="A directory of .h5 or .pt files. Repeat it for each resolution.")
    ],
    output_directory: RunDirectoryOption,
    architectures: Annotated[
        list[str] | None,
        typer.Option("--architecture", help="Repeat it for each one to compare.", show_default="all 16"),
    ] = None,
    endpoint: Annotated[
        str | None, typer.Option("--endpoint", help="From rcb_class: residual or prognostic.", show_default="both")
    ] = None,
    target: TargetOption = None,
    install: InstallOption = False,
    scheduler: SchedulerOption = None,
    workers: WorkersOption = None,
    device: DeviceOption = Device.AUTO,
    *,
    config: CrossValidationConfig,
    resolve_options: OptionResolver,
) -> None:
    """Compare architectures and resolutions, with a nested estimate for selecting the best."""
    from core.application.context import create_context
    from core.application.slides.training import compare_slide_models, get_excluded_slides, load_comparison_cohorts

    context = create_context(read_only=True)
    cohorts = load_comparison_cohorts(
        labels_path, feature_directories, endpoint, target, resolve_options(labels_path, context)
    )
    print_excluded_slides(get_excluded_slides(cohorts))
    with open_execution("Comparing", scheduler, workers, device) as execution:
        summary = compare_slide_models(context, cohorts, output_directory, config, architectures or (), execution)
    _finish_run(context, summary, output_directory, install=install)


@share_options("config", _build_config)
def build_chicago(
    annotations_path: Annotated[
        Path, typer.Argument(metavar="ANNOTATIONS", exists=True, dir_okay=False, help="uc_anon_annotations.csv.")
    ],
    features_path: Annotated[
        Path, typer.Option("--features", exists=True, help="The directory of published .pt bags, or tile-features.npz.")
    ],
    output_directory: RunDirectoryOption,
    dataset_directory: Annotated[
        Path | None,
        typer.Option("--cohorts", help="The public cohorts' directory, to refit the clinical model without Chicago."),
    ] = None,
    is_comparison: Annotated[
        bool, typer.Option("--compare", help="Compare all architectures instead of training the default.")
    ] = False,
    install: InstallOption = False,
    scheduler: SchedulerOption = None,
    workers: WorkersOption = None,
    device: DeviceOption = Device.AUTO,
    *,
    config: CrossValidationConfig,
) -> None:
    """Rebuild the response model, or the comparison, from the published Chicago biopsy features."""
    from core.application.context import create_context
    from core.application.slides.chicago import compare_chicago_models, train_chicago_model

    context = create_context(read_only=True)
    inputs = context, annotations_path, features_path, output_directory, config
    with open_execution("Training", scheduler, workers, device) as execution:
        summary = (
            compare_chicago_models(*inputs, execution)
            if is_comparison
            else train_chicago_model(*inputs, execution, dataset_directory)
        )
    _finish_run(context, summary, output_directory, install=install)


def run_simulation(
    output_directory: RunDirectoryOption,
    sigmas: Annotated[
        list[float] | None,
        typer.Option("--sigma", help="Noise level; repeat it for several.", show_default="6, 10, 14, 20"),
    ] = None,
    dataset_count: Annotated[int, typer.Option("--repeats", help="Datasets per σ, to compare the procedures.")] = 10,
    variance_dataset_count: Annotated[
        int, typer.Option("--variance-sets", help="Datasets per σ, to measure the variance between fits.")
    ] = 3,
    variance_fit_count: Annotated[int, typer.Option("--trainings", help="Fits on each of the latter.")] = 5,
    install: InstallOption = False,
    trial_count: TrialCountOption = 10,
    max_epochs: MaxEpochsOption = 400,
    seed: SeedOption = 0,
    scheduler: SchedulerOption = None,
    workers: WorkersOption = None,
) -> None:
    """Rerun the paper's study of selection procedures on synthetic data."""
    from core.application.context import create_context
    from core.application.slides.studies import SimulationConfig, simulate_selection

    context = create_context(read_only=True)
    config = SimulationConfig(
        tuple(sigmas or SimulationConfig.sigmas),
        dataset_count,
        trial_count,
        variance_dataset_count,
        variance_fit_count,
        max_epochs,
        seed,
    )
    with open_execution("Simulating", scheduler, workers) as execution:
        summary = simulate_selection(context, output_directory, config, execution)
    _finish_run(context, summary, output_directory, install=install)


def _finish_run(context: Context, summary: Summary, output_directory: Path, *, install: bool) -> None:
    from core.application.slides.runs import REPORT_FILE, install_run
    from core.reports.slides.run_report import format_headlines

    for headline in format_headlines(summary):
        typer.echo(headline)
    typer.echo(f"The report is {output_directory / REPORT_FILE}", err=True)
    if install:
        typer.echo(f"The dashboard now offers it as {install_run(context, output_directory)}", err=True)
