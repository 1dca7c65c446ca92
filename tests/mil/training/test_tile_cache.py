import numpy as np
import psutil
import pytest
import torch

from core.mil.networks.memory import retain_freed_memory
from core.mil.training import tile_cache
from tests.support.slide_networks import create_tile_cache


@pytest.mark.parametrize("max_mapped_bytes", [2**30, 0])
def test_samples_are_uniform_within_requested_bags(max_mapped_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(tile_cache, "_MAX_MAPPED_BYTES", max_mapped_bytes)
    tile_counts, bag_indices = np.array([3, 1, 200, 40]), np.array([2, 0, 3, 1])
    bags = [np.float32([[bag, tile] for tile in range(count)]) for bag, count in enumerate(tile_counts)]
    batch = create_tile_cache(tmp_path, bags, 4000, torch.float32).sample_batch(bag_indices, np.random.default_rng(0))
    samples = batch.tiles[batch.sample_indices]
    assert (samples[..., 0] == torch.tensor(bag_indices)[:, None]).all()
    assert samples[..., 1].mean(dim=1).tolist() == pytest.approx((tile_counts[bag_indices] - 1) / 2, rel=0.05)
    torch.testing.assert_close(batch.tile_weights @ batch.tiles, samples.mean(dim=1))


def test_bag_means_do_not_retain_memory_per_bag(tmp_path, monkeypatch):
    monkeypatch.setattr(tile_cache, "_MAX_MAPPED_BYTES", 0)
    bags = [np.full((5000, 256), value, np.float32) for value in (1, 2)]
    cache, bag_indices = create_tile_cache(tmp_path, bags, 10, torch.float32), np.arange(400) % 2
    retain_freed_memory()
    initial_bytes = psutil.Process().memory_info().rss
    means = cache.compute_bag_means(bag_indices)
    assert psutil.Process().memory_info().rss - initial_bytes < 20 * bags[0].nbytes
    np.testing.assert_array_equal(means, np.tile(bag_indices[:, None] + 1, 256))
