import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from benchmarks.plain_conan import PlainConan
from core.mil.data.projection import Projection
from core.mil.networks.architectures import ARCHITECTURES
from core.mil.networks.hyperparameters import Hyperparameters
from core.mil.networks.layers import DenseBlock
from core.mil.networks.weights_codec import decode_network, encode_network
from core.mil.training.config import Schedule
from tests.support.slide_cohorts import FEATURE_COUNT, SIGNAL_TILE_COUNT, generate_tiles
from tests.support.slide_networks import create_tile_cache, fit_test_network


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("signal_label", [0, 1])
def test_network_learns_and_orients_tile_logits_to_target(architecture, signal_label, tmp_path):
    rng, has_signal = np.random.default_rng(0), np.arange(94) % 2
    labels = has_signal if signal_label else 1 - has_signal
    cache = create_tile_cache(tmp_path, [generate_tiles(flag, rng) for flag in has_signal])
    network, _ = fit_test_network(cache, labels, architecture, Schedule(40 if architecture == "CHOWDER" else 15))

    test_indices = np.arange(64, 94)
    probabilities = [network.predict_probability(cache.read_bag(index), 60) for index in test_indices]
    assert roc_auc_score(labels[test_indices], probabilities) > 0.9
    signal_bags = [cache.read_bag(index) for index in test_indices if has_signal[index]]
    logits = np.concatenate([network.compute_tile_logits(bag) for bag in signal_bags])
    assert roc_auc_score(np.arange(len(logits)) % 30 < SIGNAL_TILE_COUNT, logits if signal_label else -logits) > 0.9


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_tile_logit_equals_single_tile_prediction_after_round_trip(architecture, tmp_path):
    rng = np.random.default_rng(0)
    cache = create_tile_cache(tmp_path, [generate_tiles(0, rng, tile_count=1 + index % 9) for index in range(64)], 10)
    network, _ = fit_test_network(cache, np.arange(64) % 2, architecture, Schedule(1))
    identity = Projection(np.zeros(FEATURE_COUNT), np.eye(FEATURE_COUNT), np.ones(FEATURE_COUNT + 1))
    decoded = decode_network(encode_network(network, ""), "", architecture, Hyperparameters(), identity)
    bag = cache.read_bag(8)
    expected = [network.predict_probability(tile[None], 10) for tile in bag]
    assert decoded.compute_tile_logits(bag).sigmoid().tolist() == pytest.approx(expected, abs=1e-5)
    assert decoded.predict_probability(bag.flip(0), 10) == pytest.approx(network.predict_probability(bag, 10), abs=1e-5)


def test_conan_loss_matches_plain_implementation(tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(64) % 2
    cache = create_tile_cache(tmp_path, [generate_tiles(label, rng) for label in labels], dtype=torch.float32)
    network, _ = fit_test_network(cache, labels, "CONAN-c", Schedule(2))
    plain = PlainConan(FEATURE_COUNT, Hyperparameters()).eval()
    blocks = [module for module in network.modules() if isinstance(module, DenseBlock)]
    with torch.no_grad():
        for block, (linear, norm, *_) in zip(blocks, [*plain.tile_layers, plain.scorer, *plain.head[:2]], strict=True):
            weight = block.linear.weight
            if block is network.head_layers[0]:  # PlainConan puts the ten scores first, not next to their tiles.
                columns = np.arange(weight.shape[1])
                weight = weight[:, np.argsort(~((columns % 33 == 0) & (columns < 330)), kind="stable")]
            linear.weight[:], linear.bias[:] = weight, 0
            norm.load_state_dict(block.norm.state_dict())
        output = plain.head[2]
        output.weight[0], output.bias[0] = 0, 0
        output.weight[1], output.bias[1] = network.output.linear.weight[0], network.output.bias[0]

        batch, targets = cache.sample_batch(np.arange(8), rng), torch.tensor(labels[:8])
        expected = torch.nn.functional.cross_entropy(plain(batch.tiles[batch.sample_indices]), targets)
        assert network.compute_loss(batch, targets.float()).item() == pytest.approx(expected.item(), rel=1e-4)
