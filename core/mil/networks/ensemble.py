"""The networks selected in one outer fold, with the projection that they were trained on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from core.mil.data.projection import BagDistribution, Projection
from core.mil.networks.slide_network import SlideNetwork
from core.mil.networks.threads import use_single_torch_thread
from core.slides.feature_files import TILES_PER_BLOCK


@dataclass(frozen=True)
class EnsembleOutput:
    probability: float  # uncalibrated
    distances: tuple[float, float]  # of the median tile and of the mean tile from the training data


@dataclass(frozen=True)
class Ensemble:
    networks: list[SlideNetwork]
    projection: Projection
    bag_distribution: BagDistribution
    sample_size: int

    @use_single_torch_thread()
    def predict_bag(self, features: np.ndarray) -> EnsembleOutput:
        bag = self.projection.transform_bag(_split_blocks(features))
        tiles = torch.from_numpy(bag.tiles)
        probability = np.mean([network.predict_probability(tiles, self.sample_size) for network in self.networks])
        bag_distance = self.bag_distribution.compute_distance(bag.tiles.mean(axis=0))
        return EnsembleOutput(float(probability), (bag.tile_distance, bag_distance))

    @use_single_torch_thread()
    def score_tiles(self, features: np.ndarray) -> np.ndarray:
        scores = []
        for block in _split_blocks(features):
            tiles = torch.from_numpy(self.projection.transform_bag([block]).tiles)
            logits = torch.stack([network.compute_tile_logits(tiles) for network in self.networks])
            scores.append(logits.double().sigmoid().mean(dim=0).numpy())
        return np.concatenate(scores)


def _split_blocks(features: np.ndarray) -> Iterator[np.ndarray]:
    for start in range(0, len(features), TILES_PER_BLOCK):
        yield np.asarray(features[start : start + TILES_PER_BLOCK], np.float32)
