import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from core.slides.encoding import Encoder, EncodingSettings, find_weights, load_encoder
from core.system.devices import Device
from core.system.errors import InputError, ModelError
from tests.support.slide_images import create_stroma_image, create_tumour_image

# Converts and runs an encoder with an empty cache, printing any connection, DNS lookup or fork.
AUDITED_SCRIPT = """
import sys
sys.addaudithook(lambda event, _: event.startswith(("socket.connect", "socket.getaddr", "os.fork")) and print(event))
import numpy
from core.slides.encoding import find_weights, load_encoder
find_weights(), find_weights("timm/resnet18.a1_in1k")
print(load_encoder(find_weights(sys.argv[1]), "auto").encode_tiles(numpy.zeros((1, 224, 224, 3), "uint8")).shape)
print([name for name, module in sys.modules.items() if name.startswith("openvino_telemetry") and module])
"""


@pytest.fixture(scope="module")
def tiles():
    return np.stack([create_stroma_image((224, 224)), create_tumour_image((224, 224))])


@pytest.mark.parametrize(("name", "feature_count"), [("microsoft/resnet-50", 2048), ("facebook/dinov2-small", 384)])
def test_features_match_transformers(tiles, name, feature_count):
    import torch
    from transformers import AutoModel

    weights, pixels = find_weights(name), (tiles / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    with torch.no_grad():
        model = AutoModel.from_pretrained(weights.directory)
        expected = model(torch.from_numpy(pixels).float().permute(0, 3, 1, 2)).pooler_output.flatten(1)
    float32_features = load_encoder(weights, "float32").encode_tiles(tiles)
    assert float32_features.shape == (2, feature_count)
    np.testing.assert_allclose(float32_features, expected, atol=2e-3)

    encoder = load_encoder(weights, "auto")
    features = encoder.encode_tiles(tiles)
    assert torch.cosine_similarity(torch.from_numpy(features), expected).min() > 0.998
    assert (encoder.encode_tiles(tiles[::-1])[::-1] == features).all()


def test_cached_encoder_sends_no_telemetry_and_opens_no_connection(tmp_path, tiny_encoder):
    env = {name: value for name, value in os.environ.items() if name not in ("CI", "XDG_CACHE_HOME")}
    find_weights("timm/resnet18.a1_in1k")
    env |= {"HOME": str(tmp_path), "HF_HUB_CACHE": str(find_weights().directory.parents[2])}
    result = subprocess.run(
        [sys.executable, "-c", AUDITED_SCRIPT, tiny_encoder], env=env, capture_output=True, text=True
    )
    assert result.stdout.splitlines() == ["(1, 16)", "[]"], result.stderr
    assert not (tmp_path / "intel").exists()  # OpenVINO's telemetry stores its client ID here.


def test_offline_error_names_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(ModelError, match=r"could not be downloaded: huggingface.co cannot be reached.*give its path"):
        find_weights()


def test_installed_encoder_is_found_by_name(tiny_encoder):
    assert find_weights(tiny_encoder.name, tiny_encoder.parent).digest == find_weights(str(tiny_encoder)).digest


def test_incomplete_or_truncated_weights_are_rejected(tmp_path, tiny_encoder):
    directory = shutil.copytree(tiny_encoder, tmp_path / "encoder")
    config_path, weights_path = directory / "config.json", directory / "model.safetensors"
    config_path.write_text(json.dumps(json.loads(config_path.read_text()) | {"depths": [2]}))
    with pytest.raises(ModelError, match=r"lacks \d+ weights"):
        load_encoder(find_weights(str(directory)), "auto")
    weights_path.write_bytes(weights_path.read_bytes()[:500])
    with pytest.raises(ModelError, match="could not be loaded"):
        load_encoder(find_weights(str(directory)), "auto")
    weights_path.rename(directory / "pytorch_model.bin")
    with pytest.raises(ModelError, match="could not be loaded"):
        load_encoder(find_weights(str(directory)), "auto")


def test_corrupt_converted_network_is_converted_again(tiles, tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path)
    weights = find_weights(str(tiny_encoder))
    expected = Encoder(weights, "float32", Device.CPU).encode_tiles(tiles)
    (path,) = tmp_path.glob("encoders/*/network.bin")
    for content in (bytes(path.stat().st_size), path.read_bytes()[:100]):
        path.write_bytes(content)
        np.testing.assert_array_equal(Encoder(weights, "float32", Device.CPU).encode_tiles(tiles), expected)


def test_unknown_precision_is_rejected():
    with pytest.raises(InputError, match="float32"):
        EncodingSettings(precision="int4")
