import platform
import shutil

import numpy as np
import pytest

from core.slides.encoding import Encoder, find_weights, load_encoder
from core.slides.encoding.runtimes import openvino_runtime
from core.slides.encoding.runtimes.int8 import _round_kernels
from core.system.devices import Device
from tests.support.slide_images import create_tumour_image

pytestmark = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="int8 is used only on x86")


def build_network(activation):
    """Return two convolutions. Hidden channel 0 responds only to pure blue, which no calibration tile contains."""
    openvino, rng = openvino_runtime.import_openvino(), np.random.default_rng(0)
    ops = openvino.opset13

    def convolve(inputs, weights, biases):
        outputs = ops.convolution(inputs, weights.astype(np.float32), [2, 2], [0, 0], [0, 0], [1, 1])
        return outputs + ops.constant(biases.reshape(1, -1, 1, 1).astype(np.float32))

    stem_weights, stem_biases = rng.normal(size=(16, 3, 1, 1)), rng.uniform(0, 100, 16)
    stem_weights[0].flat, stem_biases[0] = (-4000, -4000, 4000), -4000 * 250
    tile = ops.parameter([1, 224, 224, 3], np.uint8)
    pixels = ops.transpose(ops.convert(tile, "f32"), [0, 3, 1, 2])
    hidden = getattr(ops, activation)(convolve(pixels, stem_weights, stem_biases))
    outputs = ops.relu(convolve(hidden, rng.normal(size=(16, 16, 3, 3)), rng.normal(size=16)))
    return openvino.Model([ops.reduce_mean(outputs, [2, 3])], [tile])


@pytest.fixture
def create_encoder(tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path)
    monkeypatch.setattr(openvino_runtime, "has_bfloat16", lambda: False)
    monkeypatch.setattr(openvino_runtime, "_CALIBRATION_TILE_COUNT", 6)

    def create(precision, activation="relu"):
        monkeypatch.setattr(openvino_runtime, "_convert_to_float32", lambda _: build_network(activation))
        return Encoder(find_weights(str(tiny_encoder)), precision, Device.CPU)

    return create


@pytest.fixture(scope="module")
def tiles():
    image = np.asarray(create_tumour_image((224, 448)))
    return np.stack([image[top : top + 224] for top in range(0, 200, 20)])


def test_auto_uses_int8_and_is_reproducible(create_encoder, tiles, tmp_path):
    expected, encoder = create_encoder("float32").encode_tiles(tiles), create_encoder("auto")
    features = encoder.encode_tiles(tiles)
    assert encoder.precision == "int8"
    relative_errors = np.linalg.norm(features - expected, axis=1) / np.linalg.norm(expected, axis=1)
    assert 1e-5 < relative_errors.min() <= relative_errors.max() < 0.01

    shutil.rmtree(tmp_path / "encoders")
    np.testing.assert_array_equal(create_encoder("auto").encode_tiles(tiles[::-1])[::-1], features)


def test_disagreement_selects_float32_for_that_call_only(create_encoder, tiles):
    clipped_tiles, encoder = tiles.copy(), create_encoder("auto")
    clipped_tiles[5] = (0, 0, 255)
    expected = create_encoder("float32").encode_tiles(clipped_tiles)
    np.testing.assert_array_equal(encoder.encode_tiles(clipped_tiles), expected)
    assert encoder.precision == "float32"
    encoder.encode_tiles(tiles)
    assert encoder.precision == "int8"


def test_network_with_signed_activations_is_not_quantised(create_encoder, tiles, tmp_path):
    encoder = create_encoder("auto", "tanh")
    encoder.encode_tiles(tiles)
    assert encoder.precision == "float32"
    assert len(list(tmp_path.glob("encoders/*/network.xml"))) == 1


def test_error_feedback_reduces_output_error_on_correlated_inputs():
    rng = np.random.default_rng(0)
    weights, mixing = rng.normal(0, 20, (8, 32, 3, 3)), rng.normal(size=(32, 4))
    inputs = np.einsum("cs,nsyx->ncyx", mixing, rng.normal(size=(500, 4, 1, 1)) + rng.normal(0, 0.5, (500, 4, 3, 3)))
    feedback_error, nearest_error = (
        np.tensordot(inputs, rounded - weights, ([1, 2, 3], [1, 2, 3])).std()
        for rounded in (_round_kernels(weights, mixing @ mixing.T), weights.round())
    )
    assert feedback_error < 0.3 * nearest_error


def test_default_encoder_passes_the_check(tiles):
    encoder = load_encoder(find_weights(), "auto", Device.CPU)
    encoder.encode_tiles(tiles[::5])
    assert encoder.precision == ("bfloat16" if openvino_runtime.has_bfloat16() else "int8")
