import numpy as np

from core.mil.training.config import Schedule
from tests.support.slide_cohorts import generate_tiles
from tests.support.slide_networks import create_tile_cache, fit_test_network


def test_early_stopping_restores_best_weights(tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(64) % 2
    cache = create_tile_cache(tmp_path, [generate_tiles(label, rng) for label in labels])
    labels[48:] = 1 - labels[48:]  # Training now increases the validation loss.
    stopped, epoch_count = fit_test_network(cache, labels, "Avg-a", Schedule(100, early_stopping_epochs=3))
    assert epoch_count < 100
    expected, _ = fit_test_network(cache, labels, "Avg-a", Schedule(epoch_count - 3, restore_best_weights=False))
    assert stopped.predict_probability(cache.read_bag(0), 60) == expected.predict_probability(cache.read_bag(0), 60)
