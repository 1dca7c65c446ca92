"""Computes a slide's heatmap and assessment from one feature file."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from core.conformal import DEFAULT_EPSILON
from core.mil.assessment import Assessment
from core.mil.model import SlideModel
from core.slides import Heatmap, Slide, Tiling, read_feature_blocks, read_features, read_header, read_positions
from core.slides.encoding import EncodingSettings
from core.slides.encoding.options import EncoderOptions, parse_encoder_name
from core.slides.example import is_example
from core.slides.feature_files import FeatureHeader, read_excluded_tiles
from core.slides.slide import list_slide_files
from core.slides.tiling import find_edge_tiles
from core.system.devices import Device
from core.system.digests import compute_files_digest
from core.system.errors import InputError, ModelError


@dataclass(frozen=True)
class ScoredSlide:
    heatmap: Heatmap
    assessment: Assessment


def get_tiling(model: SlideModel) -> Tiling:
    source = model.source
    if not (source.layout == "neoresponse" and source.encoder and source.tile_px and source.tile_mpp):
        raise ModelError(
            f"The model {model.name} was trained on another tool's features, which cannot be computed here. "
            "Encode the slide with that tool, then run `neoresponse slide heatmap` with --features."
        )
    return Tiling(source.tile_px, source.tile_mpp)


def get_encoding_settings(
    model: SlideModel,
    encoder_root: Path | None = None,
    *,
    encoder: str | None = None,
    precision: str = "auto",
    device: Device = Device.AUTO,
) -> EncodingSettings:
    """Return the tiling and encoder that `model` was trained with. `encoder` overrides the weights' location."""
    source, tiling = model.source, get_tiling(model)
    location, options = parse_encoder_name(str(source.encoder))
    location = parse_encoder_name(encoder)[0] if encoder else location
    settings = EncodingSettings(tiling, location + options.format_suffix(), precision, encoder_root, device=device)
    weights = settings.find_weights()
    if source.encoder_digest in (None, weights.digest):
        return settings
    if source.encoder_digest != weights.files_digest:
        raise ModelError(f"The weights of '{location}' are not those that the model {model.name} was trained with.")
    if not weights.supports_legacy_recipe:
        raise ModelError(
            f"The model {model.name} was trained on features of '{location}' that release 0.1.0 computed wrongly. "
            "Encode its cohort again and train a new model."
        )
    # The model is valid only for the preprocessing that it was trained and calibrated with.
    return replace(settings, encoder=location + EncoderOptions(uses_legacy_recipe=True).format_suffix())


def match_training_colours(slide: Slide, model: SlideModel) -> Slide:
    """Return the reader to encode for `model`. Features of release 0.1.0 were computed without ICC profiles."""
    has_legacy_colours = model.source.is_profile_applied is None
    return slide.reopen_without_profile() if has_legacy_colours and slide.is_profile_applied else slide


def score_slide(
    slide: Slide,
    model: SlideModel,
    features_path: Path,
    *,
    tile_size: float | None = None,
    epsilon: float = DEFAULT_EPSILON,
) -> ScoredSlide:
    """`features_path` may have any layout. `tile_size`, in level-0 pixels, is used if the file records none."""
    header = read_header(features_path)
    model.check_header(header)
    coords, tile_size = read_positions(features_path, slide.mpp, tile_size)
    if not _matches_slide(header, slide) or (coords >= slide.size).any():
        raise InputError(f"{features_path.name} was made from another slide.")
    needs_profile = match_training_colours(slide, model).is_profile_applied
    if header.layout == "neoresponse" and needs_profile and not header.is_profile_applied:
        raise InputError(f"{features_path.name} was made without the slide's ICC colour profile. Encode it again.")
    heatmap = build_heatmap(slide, model, coords, round(tile_size), read_feature_blocks(features_path))
    edge_tiles = find_edge_tiles(slide, coords, heatmap.tile_size)
    heatmap = replace(heatmap, excluded_tiles=np.concatenate([read_excluded_tiles(features_path), edge_tiles]))
    # A demo model abstains on any input, so the whole bag need not be loaded.
    bag = next(read_feature_blocks(features_path)) if model.is_demo else read_features(features_path).features
    return ScoredSlide(heatmap, model.assess_bag(bag, epsilon, [header]))


def build_heatmap(
    slide: Slide, model: SlideModel, coords: np.ndarray, tile_size: int, feature_blocks: Iterable[np.ndarray]
) -> Heatmap:
    """Score `feature_blocks`, whose rows correspond to `coords`. The result has no excluded tiles."""
    results = [(model.score_tiles(block), model.find_unfamiliar_tiles(block)) for block in feature_blocks]
    masks = [mask for _, mask in results if mask is not None]
    return Heatmap(
        coords,
        tile_size,
        np.concatenate([scores for scores, _ in results]),
        np.empty((0, 3), int),
        low_label=model.other_class,
        high_label=model.target_class,
        model_name=model.name,
        is_demo_model=model.is_demo,
        is_example_slide=is_example(slide),
        is_unfamiliar=np.concatenate(masks) if masks else None,
        left_out_aucs=model.left_out_aucs,
    )


def _matches_slide(header: FeatureHeader, slide: Slide) -> bool:
    if header.slide_digest not in (None, slide.digest):
        # Release 0.1.0 identified a DICOM series by whichever of its files was opened.
        return any(compute_files_digest([path])[:32] == header.slide_digest for path in list_slide_files(slide.path))
    # CLAM records the size of a pyramid level, from which level 0's follows only approximately.
    return header.slide_size is None or any(
        np.allclose(header.slide_size, size, rtol=1e-3) for size in (slide.size, slide.bounds[2:])
    )
