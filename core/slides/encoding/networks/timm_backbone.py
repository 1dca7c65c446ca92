"""Loads a model in timm's format and pools its output."""

from collections.abc import Mapping
from typing import Any

import timm
import torch
from timm.layers import SwiGLUPacked

from core.slides.encoding.model_files import list_weight_files
from core.slides.encoding.recipe import Config, Pooling, get_pretrained_config, read_config
from core.slides.encoding.weights import EncoderWeights

# UNI2-h's config.json names a different network. Its publisher passes these arguments in code.
_UNI2_ARGUMENTS = {"embed_dim": 1536, "depth": 24, "num_heads": 24, "mlp_ratio": 2.66667 * 2, "no_embed_class": True}
_UNI2_REGISTER_COUNT = 8

type StateDict = Mapping[str, torch.Tensor]


class TimmBackbone(torch.nn.Module):
    """Maps normalised pixels [N, 3, H, W] to [N, D]."""

    def __init__(self, weights: EncoderWeights) -> None:
        super().__init__()
        self.model = _load_model(weights)
        self.pooling = weights.recipe.pooling

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        output = self.model(pixels)
        if isinstance(output, list):  # the feature map of one stage
            output = output[0]
        if output.ndim == 2:
            return output
        if output.ndim == 4:
            return output.mean((1, 2) if getattr(self.model, "output_fmt", None) == "NHWC" else (2, 3))
        # Register tokens lie between the class token and the patch tokens.
        patch_mean = output[:, getattr(self.model, "num_prefix_tokens", 0) :].mean(1)
        if self.pooling is Pooling.CLASS_AND_MEAN_TOKENS:
            return torch.cat([output[:, 0], patch_mean], dim=1)
        return patch_mean if getattr(self.model, "cls_token", None) is None else output[:, 0]


def _load_model(weights: EncoderWeights) -> Any:
    config = read_config(weights.directory / "config.json")
    paths = list_weight_files(weights.directory)
    path = next((path for path in paths if path.stem in ("model", "pytorch_model")), paths[0])
    state_dict = timm.models.load_state_dict(str(path), weights_only=True)
    arguments = build_model_arguments(config, state_dict, weights.input_px)
    if weights.stage is not None:
        arguments |= {"features_only": True, "out_indices": [weights.stage]}
    # timm tolerates missing weights when it drops a classifier itself, so that is done here.
    classifier = get_pretrained_config(config).get("classifier")
    classifier = classifier or getattr(timm.get_pretrained_cfg(config["architecture"]), "classifier", None) or ()
    prefixes = tuple(f"{name}." for name in ([classifier] if isinstance(classifier, str) else classifier))
    overlay = {
        "state_dict": {key: tensor for key, tensor in state_dict.items() if not key.startswith(prefixes)},
        "num_classes": 0,
        "source": "",  # Otherwise timm reads the directory instead of `state_dict`.
        "input_size": (3, weights.input_px, weights.input_px),
    }
    return timm.create_model(
        f"local-dir:{weights.directory}", pretrained=True, pretrained_cfg_overlay=overlay, **arguments
    )


def build_model_arguments(config: Config, state_dict: StateDict, input_px: int) -> dict[str, Any]:
    """Return the arguments of `timm.create_model` that complete or replace the `model_args` of `config`.

    Pathology models leave arguments to their model cards. The shapes of the weights determine most of them.
    """
    arguments: dict[str, Any] = {}
    if isinstance(config.get("global_pool"), str):
        arguments["global_pool"] = config["global_pool"]
    is_vit = config["architecture"].startswith("vit_") and "pos_embed" in state_dict
    if is_vit:
        if "blocks.0.ls1.gamma" in state_dict:
            arguments["init_values"] = 1e-5  # This enables LayerScale; the value is replaced by the weights.
        if "reg_token" in state_dict:
            arguments["reg_tokens"] = state_dict["reg_token"].shape[1]
        first_layer, second_layer = (state_dict.get(f"blocks.0.mlp.fc{number}.weight") for number in (1, 2))
        if first_layer is not None and second_layer is not None and len(first_layer) == 2 * second_layer.shape[1]:
            arguments |= {"mlp_layer": SwiGLUPacked, "act_layer": torch.nn.SiLU}
        if (config["architecture"], arguments.get("reg_tokens")) == ("vit_giant_patch14_224", _UNI2_REGISTER_COUNT):
            arguments |= _UNI2_ARGUMENTS
    stored_arguments = config.get("model_args") or {}
    arguments = {key: value for key, value in arguments.items() if key not in stored_arguments}
    if is_vit or "img_size" in stored_arguments:
        arguments["img_size"] = input_px
    return arguments | {"num_classes": 0}
