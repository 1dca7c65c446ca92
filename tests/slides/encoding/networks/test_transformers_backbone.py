import json

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

from core.slides.encoding import find_weights
from core.system.digests import compute_files_digest
from tests.support.slide_encoders import TRANSFORMER_SIZE, encode_with_torch, generate_tile, randomise_weights

IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


def save_model(directory, model_type, processor=None, **config):
    config = transformers.AutoConfig.for_model(model_type, **config or TRANSFORMER_SIZE)
    model = randomise_weights(transformers.AutoModel.from_config(config))
    model.save_pretrained(directory)
    if processor:
        processor.save_pretrained(directory)
    return model


def assert_features_match(directory, expected, tile):
    np.testing.assert_allclose(encode_with_torch(directory, tile), expected, atol=1e-4)


def compute_released_digest(directory):
    paths = (directory / name for name in ("config.json", "preprocessor_config.json", "model.safetensors"))
    return compute_files_digest(path for path in paths if path.exists())


@pytest.mark.parametrize(
    ("options", "tile_px", "matches_release"),
    [
        ({}, 224, True),
        ({"resample": 3}, 256, True),
        ({"resample": 2}, 256, False),
        ({"do_normalize": False}, 224, False),
        ({"do_rescale": False, "image_mean": 127.5, "image_std": 64}, 224, False),
        ({"rescale_factor": 1 / 127.5}, 224, False),
    ],
)
def test_preprocessing_matches_processor(tmp_path, options, tile_px, matches_release):
    processor, tile = transformers.ViTImageProcessorPil(**options), generate_tile(tile_px)
    model = save_model(tmp_path, "vit", processor)
    assert_features_match(tmp_path, model(**processor(tile, return_tensors="pt")).last_hidden_state[:, 0], tile)
    digest = find_weights(str(tmp_path), tile_px=tile_px).digest
    assert (digest == compute_released_digest(tmp_path)) == matches_release


def test_omitted_settings_take_processor_defaults(tmp_path):
    model, tile = save_model(tmp_path, "vit"), generate_tile()
    (tmp_path / "preprocessor_config.json").write_text('{"feature_extractor_type": "ViTFeatureExtractor"}')
    output = model(**transformers.ViTImageProcessorPil()(tile, return_tensors="pt"))
    assert_features_match(tmp_path, output.last_hidden_state[:, 0], tile)


def test_clip_uses_nested_processor_config(tmp_path):
    processor, tile = transformers.CLIPImageProcessorPil(), generate_tile()
    text_config = TRANSFORMER_SIZE | {"vocab_size": 8}
    model = save_model(tmp_path, "clip", vision_config=TRANSFORMER_SIZE, text_config=text_config)
    processor_config = {"image_processor": json.loads(processor.to_json_string())}
    (tmp_path / "processor_config.json").write_text(json.dumps(processor_config))
    assert_features_match(tmp_path, model.vision_model(**processor(tile, return_tensors="pt")).pooler_output, tile)
    assert find_weights(str(tmp_path)).digest != compute_released_digest(tmp_path)


def test_beit_uses_mean_pooling(tmp_path):
    processor, tile = transformers.BeitImageProcessorPil(size=224, do_center_crop=False), generate_tile()
    model = save_model(tmp_path, "beit", processor)
    assert_features_match(tmp_path, model(**processor(tile, return_tensors="pt")).pooler_output, tile)
    assert find_weights(str(tmp_path)).digest != compute_released_digest(tmp_path)


def test_dinov2_without_processor_uses_224_pixels(tmp_path):
    model, tile = save_model(tmp_path, "dinov2", **TRANSFORMER_SIZE, image_size=518), generate_tile()
    output = model(**transformers.ViTImageProcessorPil(**IMAGENET)(tile, return_tensors="pt"))
    assert_features_match(tmp_path, output.pooler_output, tile)
    legacy_weights = find_weights(f"{tmp_path}:recipe=0.1.0")
    assert (legacy_weights.input_px, legacy_weights.digest) == (518, compute_released_digest(tmp_path))
    assert find_weights(str(tmp_path)).digest != legacy_weights.digest


def test_masked_autoencoder_encodes_every_patch(tmp_path):
    processor, tile = transformers.ViTImageProcessorPil(**IMAGENET), generate_tile()
    save_model(tmp_path, "vit_mae", processor)
    model = transformers.AutoModel.from_pretrained(tmp_path, mask_ratio=0.0).requires_grad_(False)
    assert_features_match(tmp_path, model(**processor(tile, return_tensors="pt")).last_hidden_state[:, 0], tile)
    assert torch.equal(encode_with_torch(tmp_path, tile), encode_with_torch(tmp_path, tile))
    assert find_weights(f"{tmp_path}:recipe=0.1.0").digest != compute_released_digest(tmp_path)


def test_bin_weights_equal_safetensors(tmp_path):
    save_model(tmp_path, "vit")
    expected = encode_with_torch(tmp_path, generate_tile())
    torch.save(load_file(tmp_path / "model.safetensors"), tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").unlink()
    assert_features_match(tmp_path, expected, generate_tile())
