"""Loads a transformers vision model and pools its output."""

from typing import Any

import torch
import transformers

from core.slides.encoding.model_files import list_weight_files
from core.slides.encoding.recipe import Pooling
from core.slides.encoding.weights import EncoderWeights
from core.system.errors import ModelError


class TransformersBackbone(torch.nn.Module):
    """Maps normalised pixels [N, 3, H, W] to [N, D]."""

    def __init__(self, weights: EncoderWeights) -> None:
        super().__init__()
        self.model, missing_keys = _load_vision_model(weights)
        pooling = weights.recipe.pooling
        has_class_token = hasattr(getattr(self.model, "embeddings", None), "cls_token")
        self.uses_class_token = has_class_token and pooling is not Pooling.POOLER
        self.is_masked_autoencoder = pooling is Pooling.UNMASKED_CLASS_TOKEN
        if self.is_masked_autoencoder:
            self.model.config.mask_ratio = 0.0
        # transformers initialises missing weights randomly, except for a LayerNorm's.
        optional_prefix = "pooler." if self.uses_class_token else "pooler.layernorm."
        if missing_keys := sorted(key for key in missing_keys if not key.startswith(optional_prefix)):
            raise ModelError(
                f"The encoder '{weights.name}' lacks {len(missing_keys)} weights, such as {missing_keys[0]}."
            )

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        arguments = {}
        if self.is_masked_autoencoder:  # Patches are sorted by `noise`, which is random by default.
            order = torch.arange(self.model.embeddings.patch_embeddings.num_patches, device=pixels.device)
            arguments["noise"] = order.float().expand(len(pixels), -1)
        output = self.model(pixel_values=pixels, **arguments)
        hidden_state = output.last_hidden_state
        if self.uses_class_token:
            return hidden_state[:, 0]
        if getattr(output, "pooler_output", None) is not None:
            return output.pooler_output.flatten(1)
        return hidden_state.mean((2, 3) if hidden_state.ndim == 4 else 1)


def _load_vision_model(weights: EncoderWeights) -> tuple[Any, list[str]]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model, loading_info = transformers.AutoModel.from_pretrained(
        weights.directory,
        dtype=torch.float32,
        use_safetensors=list_weight_files(weights.directory)[0].suffix == ".safetensors",
        weights_only=True,
        trust_remote_code=False,
        local_files_only=True,
        output_loading_info=True,
    )
    vision_model = getattr(model, "vision_model", model)
    if vision_model.main_input_name != "pixel_values":
        raise ModelError(f"The encoder '{weights.name}' is not an image model.")
    return vision_model, list(loading_info["missing_keys"])
