"""Locates an encoder, in a local directory or on the Hugging Face hub, and identifies it by digest."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from core.slides.encoding.model_files import fetch_from_hub, list_weight_files
from core.slides.encoding.options import EncoderOptions, parse_encoder_name
from core.slides.encoding.recipe import (
    Pooling,
    Recipe,
    is_timm_config,
    read_config,
    read_legacy_recipe,
    read_timm_recipe,
    read_transformers_recipe,
)
from core.system.digests import compute_digest, compute_files_digest
from core.system.errors import ModelError

DEFAULT_ENCODER = "microsoft/resnet-50"
_DIGESTED_CONFIG_FILES = ("config.json", "preprocessor_config.json")


@dataclass(frozen=True)
class EncoderWeights:
    name: str  # a hub name or a directory's base name, with any options: feature files store no paths
    directory: Path
    digest: str  # identifies the features: equal to `files_digest` if release 0.1.0 computed the same ones
    files_digest: str
    recipe: Recipe
    is_timm: bool
    stage: int | None

    @property
    def input_px(self) -> int:
        return self.recipe.input_px

    @property
    def supports_legacy_recipe(self) -> bool:
        """Release 0.1.0 did not support timm, and its features of a masked autoencoder were random."""
        return not self.is_timm and self.recipe.pooling is not Pooling.UNMASKED_CLASS_TOKEN


def find_weights(
    name: str = DEFAULT_ENCODER, encoder_root: Path | None = None, tile_px: int | None = None
) -> EncoderWeights:
    """Resolve `name` as a directory, then as a subdirectory of `encoder_root`, then as a hub model.

    Only a hub model that is not in the hub cache needs the network. `tile_px` defaults to the model's input size.
    """
    location, options = parse_encoder_name(name)
    location = re.sub("^hf[-_]hub:", "", location)  # timm's prefix, as model cards write it
    if (path := Path(location).expanduser()).is_dir():
        directory = path.resolve()
        location = directory.name
    elif encoder_root and (encoder_root / location).is_dir():
        directory = (encoder_root / location).absolute()
    else:
        directory = fetch_from_hub(location)
    name = location + options.format_suffix()
    if not ((directory / "config.json").is_file() and list_weight_files(directory)):
        raise ModelError(f"The encoder '{name}' needs a config.json and weights in .safetensors, .bin or .pth files.")
    try:
        return _read_weights(name, directory, options, tile_px)
    except (ValueError, TypeError, AttributeError, LookupError) as error:
        raise ModelError(f"The configuration files of the encoder '{name}' are invalid: {error}") from error


def _read_weights(name: str, directory: Path, options: EncoderOptions, tile_px: int | None) -> EncoderWeights:
    config = read_config(directory / "config.json")
    is_timm = is_timm_config(config)
    if options.stage is not None and not is_timm:
        raise ModelError(f"The encoder '{name}' is not in timm's format, which the option `stage` requires.")
    recipe = read_timm_recipe(config) if is_timm else read_transformers_recipe(directory, config)
    config_paths = filter(Path.is_file, (directory / file_name for file_name in _DIGESTED_CONFIG_FILES))
    files_digest = compute_files_digest([*config_paths, *list_weight_files(directory)])
    recipe = replace(recipe, input_px=options.input_px or recipe.input_px)
    digest = compute_digest(files_digest, recipe.to_json(), options.stage)
    weights = EncoderWeights(name, directory, digest, files_digest, recipe, is_timm, options.stage)
    if not weights.supports_legacy_recipe:
        return weights
    legacy_recipe = read_legacy_recipe(directory, config)
    if options.uses_legacy_recipe:
        return replace(weights, digest=files_digest, recipe=legacy_recipe)
    if tile_px in (None, recipe.input_px):  # Without resizing, the resampling filter has no effect.
        legacy_recipe = replace(legacy_recipe, resampling=recipe.resampling)
    return replace(weights, digest=files_digest) if recipe == legacy_recipe else weights
