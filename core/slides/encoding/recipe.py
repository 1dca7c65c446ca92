"""Reads an encoder's preprocessing and pooling from its configuration files."""

import json
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Resampling

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)
_DEFAULT_INPUT_PX = 224

type Config = dict[str, Any]


class Pooling(StrEnum):
    """The values are part of encoder digests."""

    DEFAULT = "default"  # timm's global pool; in transformers the class token, or else the pooled output
    POOLER = "pooler"
    UNMASKED_CLASS_TOKEN = "unmasked-class"  # for a masked autoencoder, which by default drops random patches
    CLASS_AND_MEAN_TOKENS = "class+mean"


@dataclass(frozen=True)
class Recipe:
    input_px: int
    mean: tuple[float, ...]  # per input channel, for pixel values in [0, 1]
    std: tuple[float, ...]
    resampling: Resampling = Resampling.BICUBIC
    is_bgr: bool = False
    pooling: Pooling = Pooling.DEFAULT

    def to_json(self) -> list[object]:
        return [self.input_px, self.mean, self.std, int(self.resampling), self.is_bgr, self.pooling.value]


def read_config(path: Path) -> Config:
    """Return the JSON object in `path`, or an empty one if the file does not exist."""
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def is_timm_config(config: Config) -> bool:
    return "architecture" in config and config.get("model_type", "timm_wrapper") == "timm_wrapper"


def get_pretrained_config(config: Config) -> Config:
    """Return timm's `pretrained_cfg`. Early exports store its keys at the top level."""
    return config.get("pretrained_cfg", config)


def read_timm_recipe(config: Config) -> Recipe:
    pretrained, arguments = get_pretrained_config(config), config.get("model_args") or {}
    size = (pretrained.get("input_size") or [_DEFAULT_INPUT_PX])[-1]
    if pretrained.get("fixed_input_size") and not arguments.get("dynamic_img_size"):
        size = arguments.get("img_size") or size
    # Virchow returns all tokens, and its model card defines the embedding.
    is_virchow = str(pretrained.get("tag")).startswith("virchow") or (
        config["architecture"] == "vit_huge_patch14_224" and arguments.get("global_pool") == ""
    )
    return Recipe(
        _parse_input_size(size),
        _expand_channels(pretrained.get("mean") or _IMAGENET_MEAN),
        _expand_channels(pretrained.get("std") or _IMAGENET_STD),
        Resampling[(pretrained.get("interpolation") or "bicubic").upper()],
        pooling=Pooling.CLASS_AND_MEAN_TOKENS if is_virchow else Pooling.DEFAULT,
    )


def read_transformers_recipe(directory: Path, config: Config) -> Recipe:
    processor, vision_config = _read_processor_config(directory), config.get("vision_config") or config
    crop_size = processor.get("crop_size") if processor.get("do_center_crop") is not False else None
    # DINOv2's image_size is that of its position embedding; it is trained and used at 224 pixels.
    model_size = None if str(config.get("model_type")).startswith("dinov2") else vision_config.get("image_size")
    pooling = Pooling.DEFAULT
    if config.get("model_type") == "vit_mae":
        pooling = Pooling.UNMASKED_CLASS_TOKEN
    elif config.get("use_mean_pooling"):
        pooling = Pooling.POOLER
    return Recipe(
        _parse_input_size(crop_size or processor.get("size") or model_size),
        *_compute_normalisation(processor),
        Resampling(processor.get("resample", Resampling.BICUBIC)),
        bool(processor.get("do_flip_channel_order")),
        pooling,
    )


def read_legacy_recipe(directory: Path, config: Config) -> Recipe:
    """Return the recipe that release 0.1.0 applied, on which its feature files and models depend."""
    processor = read_config(directory / "preprocessor_config.json")
    return Recipe(
        _parse_input_size(processor.get("crop_size") or processor.get("size") or config.get("image_size")),
        _expand_channels(processor.get("image_mean") or _IMAGENET_MEAN),
        _expand_channels(processor.get("image_std") or _IMAGENET_STD),
    )


def _read_processor_config(directory: Path) -> Config:
    processor = read_config(directory / "processor_config.json").get("image_processor")
    processor = processor or read_config(directory / "preprocessor_config.json")
    class_name = processor.get("image_processor_type") or processor.get("feature_extractor_type")
    if class_name and not {"size", "image_mean", "image_std"} <= processor.keys():
        return _get_processor_defaults(class_name) | processor
    return processor


@cache
def _get_processor_defaults(class_name: str) -> Config:
    import transformers

    processor_class = getattr(transformers, class_name.replace("FeatureExtractor", "ImageProcessor"))
    return {"do_normalize": False} | json.loads(processor_class().to_json_string())


def _compute_normalisation(processor: Config) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Fold the processor's rescaling and normalisation into one mean and standard deviation."""
    mean, std = np.zeros(3), np.ones(3)
    if processor.get("do_normalize", True):
        mean, std = (
            mean + (processor.get("image_mean") or _IMAGENET_MEAN),
            std * (processor.get("image_std") or _IMAGENET_STD),
        )
    if processor.get("include_top"):  # EfficientNet divides twice.
        std = std * processor["image_std"]
    scale = 255.0
    if processor.get("do_rescale", True):
        scale = round(255 * processor.get("rescale_factor", 1 / 255), 6)
        mean += bool(processor.get("rescale_offset"))
    return _expand_channels(mean / scale), _expand_channels(std / scale)


def _expand_channels(values: Any) -> tuple[float, ...]:
    return tuple(np.broadcast_to(np.asarray(values, float), 3).tolist())


def _parse_input_size(size: Any) -> int:
    if isinstance(size, dict):
        size = size.get("height") or size.get("shortest_edge")
    return int((size[0] if isinstance(size, list) else size) or _DEFAULT_INPUT_PX)
