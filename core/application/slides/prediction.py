"""Assesses many slides or feature files. An invalid input does not stop the others."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from core.application.access import Permission, require_permission
from core.application.context import Context
from core.application.slides.encoding import ensure_features
from core.application.slides.heatmaps import export_heatmap
from core.conformal import DEFAULT_EPSILON, check_epsilon
from core.jobs import ProgressCallback
from core.mil import Assessment, SlideModel
from core.mil.assessment import InvalidInput, SlidePrediction
from core.mil.data.cohort import ExcludedSlide, list_feature_files, match_slides
from core.mil.data.labels import read_slide_table
from core.mil.heatmap_scoring import score_slide
from core.slides import Slide, SlideFeatures, read_features
from core.slides.feature_files import FEATURE_SUFFIXES
from core.slides.readers.dicom import list_series
from core.slides.sources import RECORDED_SCALE, ScaleOptions, get_slide_name, resolve_slides
from core.system.devices import Device
from core.system.errors import InputError
from core.system.files import write_file_atomically
from core.tables import ReadOptions


def group_inputs(
    input_paths: Sequence[Path], patients_path: Path | None = None, options: ReadOptions | None = None
) -> tuple[dict[str, list[Path]], list[ExcludedSlide]]:
    """Return each patient's files and the unmatched slides. A directory gives its feature files or DICOM slides.

    Without `patients_path`, each file is its own group, named after its stem.
    """
    paths = resolve_slides(path for input_path in input_paths for path in _expand_path(input_path))
    names = list(map(get_slide_name, paths))
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Several files are named {duplicates[0]}. Give each slide once.")
    paths_by_stem = dict(zip(names, paths, strict=True))
    if patients_path is None:
        return {stem: [path] for stem, path in paths_by_stem.items()}, []

    table = read_slide_table(patients_path, options)
    stems = match_slides(table["slide"], paths_by_stem)
    if not stems:
        raise InputError(f"No slide in {patients_path.name} matches an input file.")
    excluded = [ExcludedSlide(slide, "no file") for slide in table["slide"] if slide not in stems]
    excluded += [ExcludedSlide(stem, "not in the table") for stem in sorted(paths_by_stem.keys() - stems.values())]
    patients = table[table["slide"].isin(stems)].groupby("patient_id", sort=False)["slide"]
    groups = {str(patient_id): [paths_by_stem[stems[slide]] for slide in slides] for patient_id, slides in patients}
    return groups, excluded


def predict_slides(
    context: Context,
    model: SlideModel,
    groups: dict[str, list[Path]],
    *,
    epsilon: float = DEFAULT_EPSILON,
    scale: ScaleOptions = RECORDED_SCALE,
    encoder: str | None = None,
    precision: str = "auto",
    device: Device = Device.AUTO,
    heatmap_directory: Path | None = None,
    progress: ProgressCallback | None = None,
    on_slide_opened: Callable[[Slide], None] | None = None,
) -> list[SlidePrediction]:
    """Return one prediction per group, or raise InputError if every group is invalid.

    `precision` and `device` apply to the encoder. The slide networks are small, and predict on the CPU in float32.
    `heatmap_directory` gets one subdirectory per file: all exports for a slide, tile scores for a feature file.
    """
    require_permission(context, Permission.PROCESS_IMAGES)
    check_epsilon(epsilon)
    report_progress = progress or (lambda *_: None)

    def load_and_export(path: Path) -> SlideFeatures:
        slide = None if path.suffix in FEATURE_SUFFIXES else scale.open_slide(path)
        if slide and on_slide_opened:
            on_slide_opened(slide)
        features_path = (
            ensure_features(
                context, slide, model, encoder=encoder, precision=precision, device=device, progress=progress
            )
            if slide
            else path
        )
        bag = read_features(features_path)
        model.check_header(bag.header)
        if heatmap_directory and slide:
            export_heatmap(
                slide, score_slide(slide, model, features_path).heatmap, heatmap_directory / get_slide_name(path)
            )
        elif heatmap_directory:
            _write_tile_scores(heatmap_directory / path.stem / "tiles.csv", bag, model)
        return bag

    predictions, errors = [], []
    for index, (name, paths) in enumerate(groups.items()):
        report_progress(index, len(groups), "")
        headers = []
        try:
            bags = [load_and_export(path) for path in paths]
            features = np.concatenate([bag.features for bag in bags]) if len(bags) > 1 else bags[0].features
            headers = [bag.header for bag in bags]
            assessment = model.assess_bag(features, epsilon, headers)
        except InputError as error:
            errors.append(f"{name}: {error}")
            assessment = Assessment(model.target_class, epsilon, abstention=InvalidInput(str(error)))
        predictions.append(SlidePrediction(name, list(map(get_slide_name, paths)), assessment, headers))
    report_progress(len(groups), len(groups), "")
    if len(errors) == len(groups):
        raise InputError("\n".join(errors))
    return predictions


def _expand_path(path: Path) -> list[Path]:
    return list(list_feature_files(path).values()) if path.is_dir() and not list_series(path) else [path.absolute()]


def _write_tile_scores(path: Path, bag: SlideFeatures, model: SlideModel) -> None:
    """Keep the feature file's row order and coordinate unit."""
    coordinates = {} if bag.coords is None else {"x": bag.coords[:, 0], "y": bag.coords[:, 1]}
    table = pd.DataFrame({**coordinates, "score": model.score_tiles(bag.features)})
    if (is_unfamiliar := model.find_unfamiliar_tiles(bag.features)) is not None:
        table = table.assign(score=table["score"].mask(is_unfamiliar), unfamiliar=is_unfamiliar.astype(int))
    write_file_atomically(path, table.to_csv(index=False, float_format="%.6g", na_rep="nan"))
