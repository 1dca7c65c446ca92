"""Fits single slide networks on synthetic bags."""

import numpy as np

from core.mil.networks.architectures import ARCHITECTURES
from core.mil.networks.hyperparameters import Hyperparameters
from core.mil.networks.slide_network import SlideNetwork
from core.mil.networks.threads import use_single_thread
from core.mil.training.loop import fit_network
from core.mil.training.tile_cache import TileCache, write_tile_cache


def create_tile_cache(directory, bags, sample_size=60, dtype=None):
    write_tile_cache(directory / "tiles.pack", bags)
    return TileCache(directory / "tiles.pack", np.array([len(bag) for bag in bags]), sample_size, dtype)


def fit_test_network(cache, labels, architecture, schedule):
    """Train on bags 0 to 47 and validate on 48 to 63. Return the network and the epoch count."""
    rng, hyperparameters = np.random.default_rng(1), Hyperparameters(learning_rate=5e-3)
    network = SlideNetwork(ARCHITECTURES[architecture], hyperparameters, cache.feature_count, rng)
    indices = np.arange(48), np.arange(48, 64)
    with use_single_thread():
        return network, fit_network(network, cache.sample_batch, labels, *indices, hyperparameters, schedule, rng)
