"""Small encoders with random weights, and a way to run them without the slow OpenVINO conversion."""

import numpy as np
import torch
from PIL import Image

from core.slides.encoding import find_weights
from core.slides.encoding.networks.tile_network import TileNetwork

TRANSFORMER_SIZE = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}


def generate_tile(side_px=224):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (side_px, side_px, 3), np.uint8))


def randomise_weights(model):
    """Default initialisation makes some blocks nearly the identity, which would hide a wrong architecture."""
    generator = torch.Generator().manual_seed(0)
    for parameter in model.parameters():
        parameter.data = 0.3 * torch.randn(parameter.shape, generator=generator)
    return model.eval().requires_grad_(False)


def encode_with_torch(name, tile):
    weights = find_weights(str(name), tile_px=tile.width)
    pixels = np.array(tile.resize((weights.input_px, weights.input_px), weights.recipe.resampling))
    with torch.no_grad():
        return TileNetwork(weights)(torch.from_numpy(pixels[None]))
