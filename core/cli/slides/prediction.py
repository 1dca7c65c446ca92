"""The commands that apply a slide model: `slide heatmap` and `slide predict`."""

from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

import typer

from core.cli.options import DEFAULT_EPSILON, EpsilonOption
from core.cli.reading_options import OptionResolver, add_label_table_options
from core.cli.slides.options import (
    DeviceOption,
    LocalEncoderOption,
    MppOption,
    OverrideMppOption,
    PrecisionOption,
    print_excluded_slides,
    warn_if_mpp_is_ignored,
)
from core.system.devices import Device

ModelOption = Annotated[
    str,
    typer.Option("--model", help="tumour-demo, lymphocytes, an installed slide model's name, or a model's directory."),
]


def draw_heatmap(
    slide_path: Annotated[Path, typer.Argument(metavar="SLIDE", help="A whole slide, or a PNG, JPEG or TIFF image.")],
    output_directory: Annotated[
        Path, typer.Option("--out", help="The directory for the images and tables.", file_okay=False)
    ],
    model_name: ModelOption = "tumour-demo",
    mpp: MppOption = None,
    override_mpp: OverrideMppOption = None,
    epsilon: EpsilonOption = DEFAULT_EPSILON,
    precision: PrecisionOption = "auto",
    device: DeviceOption = Device.AUTO,
    encoder: LocalEncoderOption = None,
    features_path: Annotated[
        Path | None,
        typer.Option("--features", help="Use this feature file: an .h5 of any supported tool, or a .pt bag."),
    ] = None,
    tile_size: Annotated[
        int | None,
        typer.Option("--tile-size", help="A tile's side in level-0 pixels, if the file records none.", min=1),
    ] = None,
) -> None:
    """Draw a model's tile scores over a slide, and export them as CSV and as GeoJSON for QuPath."""
    from core.application.context import create_context
    from core.application.jobs import show_terminal_progress
    from core.application.slides.encoding import ensure_features
    from core.application.slides.files import ScaleOptions
    from core.application.slides.heatmaps import export_heatmap, score_slide
    from core.application.slides.models import select_model_for_features
    from core.reports.slides.assessment import format_assessment, format_cautions
    from core.reports.slides.heatmap import (
        explain_scores,
        format_limits,
        format_origin_notice,
        format_provenance,
        format_score_summary,
    )

    context = create_context(read_only=True)
    slide = ScaleOptions(mpp, override_mpp).open_slide(slide_path)
    model = select_model_for_features(context, model_name, [features_path] if features_path else [])
    _warn_if_legacy_model(model.name)
    warn_if_mpp_is_ignored(slide_path.name, slide.mpp, mpp, override_mpp)
    if features_path is None:
        with show_terminal_progress("Slide") as progress:
            features_path = ensure_features(
                context, slide, model, encoder=encoder, precision=precision, device=device, progress=progress
            )
    result = score_slide(slide, model, features_path, tile_size=tile_size, epsilon=epsilon)
    file_names = export_heatmap(slide, result.heatmap, output_directory)
    typer.echo("\n".join([format_provenance(result.heatmap), format_score_summary(result.heatmap)]))
    typer.echo("\n".join([format_assessment(result.assessment), *format_cautions(result.assessment)]))
    if model.left_out_aucs:
        typer.echo(f"{explain_scores(result.heatmap)} {format_limits(model.left_out_aucs)}")
    if any(origin := slide.bounds[:2]):
        typer.echo(format_origin_notice(origin), err=True)
    typer.echo(f"Wrote {', '.join(file_names)} to {output_directory}", err=True)


@add_label_table_options
def predict_response(
    input_paths: Annotated[
        list[Path],
        typer.Argument(metavar="INPUTS", exists=True, help="Slides, .h5 or .pt feature files, or feature directories."),
    ],
    model_name: ModelOption,
    patients_path: Annotated[
        Path | None,
        typer.Option(
            "--patients", exists=True, dir_okay=False, help="Table with slide and patient_id: pools a patient's slides."
        ),
    ] = None,
    epsilon: EpsilonOption = DEFAULT_EPSILON,
    output_format: Annotated[Literal["table", "csv", "json"], typer.Option("--format")] = "table",
    heatmap_directory: Annotated[
        Path | None, typer.Option("--out", file_okay=False, help="A directory for the heatmaps.")
    ] = None,
    mpp: MppOption = None,
    override_mpp: OverrideMppOption = None,
    encoder: LocalEncoderOption = None,
    precision: PrecisionOption = "auto",
    device: DeviceOption = Device.AUTO,
    *,
    resolve_options: OptionResolver,
) -> None:
    """Print the probability of response, p-values and a prediction set for each slide or patient."""
    from core.application.context import create_context
    from core.application.jobs import show_terminal_progress
    from core.application.slides.files import ScaleOptions
    from core.application.slides.models import select_model_for_features
    from core.application.slides.prediction import group_inputs, predict_slides
    from core.reports.slides.predictions import render_predictions_csv, render_predictions_json, render_predictions_text

    context = create_context(read_only=True)
    options = resolve_options(patients_path, context) if patients_path else None
    groups, excluded_slides = group_inputs(input_paths, patients_path, options)
    model = select_model_for_features(context, model_name, chain.from_iterable(groups.values()))
    _warn_if_legacy_model(model.name)
    print_excluded_slides(excluded_slides)
    with show_terminal_progress("Predicting") as progress:
        predictions = predict_slides(
            context,
            model,
            groups,
            epsilon=epsilon,
            scale=ScaleOptions(mpp, override_mpp),
            on_slide_opened=lambda slide: warn_if_mpp_is_ignored(slide.path.name, slide.mpp, mpp, override_mpp),
            encoder=encoder,
            precision=precision,
            device=device,
            heatmap_directory=heatmap_directory,
            progress=progress,
        )
    match output_format:
        case "json":
            typer.echo(render_predictions_json(predictions))
        case "csv":
            typer.echo(render_predictions_csv(model, predictions), nl=False)
        case "table":
            typer.echo(render_predictions_text(predictions))


def _warn_if_legacy_model(model_name: str) -> None:
    from core.application.slides.models import LEGACY_DEMO_MODEL_NAME
    from core.reports.slides.heatmap import LEGACY_DEMO_NOTICE

    if model_name == LEGACY_DEMO_MODEL_NAME:
        typer.echo(f"Using {model_name}. {LEGACY_DEMO_NOTICE} Map the slide itself to use the current one.", err=True)
