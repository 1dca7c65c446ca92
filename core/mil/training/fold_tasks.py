"""The two worker tasks of nested cross-validation: projecting a fold's tiles, and fitting a group of networks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save

from core.metrics.classification import compute_auc
from core.mil.data.folds import Split
from core.mil.data.projection import BagDistribution, fit_projection, read_bag_blocks
from core.mil.networks.architectures import ARCHITECTURES
from core.mil.networks.hyperparameters import Hyperparameters
from core.mil.networks.slide_network import SlideNetwork
from core.mil.networks.threads import use_single_thread
from core.mil.networks.weights_codec import encode_network, encode_projection
from core.mil.training.config import Schedule
from core.mil.training.device_check import resolve_training_device
from core.mil.training.loop import Fit, train_fits
from core.mil.training.mean_tile import fit_mean_tile
from core.mil.training.selection import FitId, compute_log_loss
from core.mil.training.tile_cache import TileCache, write_tile_cache
from core.system.devices import Device
from core.system.errors import ModelError
from core.system.files import write_file_atomically

TILE_CACHE_FILE = "tiles.pack"
PROJECTION_FILE = "projection.safetensors"
WEIGHTS_PREFIX = "weights."


@dataclass(frozen=True)
class FoldData:
    """The inputs shared by every fit of one outer fold. It contains no patient identifier."""

    split: Split
    tile_counts: np.ndarray
    labels: np.ndarray
    sample_size: int
    schedule: Schedule
    seed: tuple[int, ...]


@dataclass(frozen=True)
class FitRequest:
    output_path: Path
    architecture: str
    hyperparameters: Hyperparameters
    fit_id: FitId


def project_fold(fold_directory: Path, data: FoldData, bags: list[tuple[Path, ...]], feature_count: int) -> None:
    """Fit the PCA on the training patients only, then project every patient's tiles."""
    training_indices, test_indices = data.split.training_indices, data.split.test_indices
    bag_means: list[np.ndarray] = []
    tile_distances: list[float] = []

    def project_bags() -> Iterator[np.ndarray]:
        for feature_paths in bags:
            bag = projection.transform_bag(read_bag_blocks(feature_paths))
            bag_means.append(bag.tiles.mean(axis=0))
            tile_distances.append(bag.tile_distance)
            yield bag.tiles
        distribution = BagDistribution.from_bag_means(np.array(bag_means)[training_indices])
        distances = [(tile_distances[index], distribution.compute_distance(bag_means[index])) for index in test_indices]
        arrays = {**encode_projection(projection, distribution), "test_distances": np.array(distances)}
        # Written before the tile cache is complete, because that file marks the task as done.
        write_file_atomically(fold_directory / PROJECTION_FILE, save(arrays))

    with use_single_thread():
        rng = np.random.default_rng(data.seed)
        training_bags = [bags[index] for index in training_indices]
        projection = fit_projection(training_bags, data.tile_counts[training_indices], feature_count, rng)
        write_tile_cache(fold_directory / TILE_CACHE_FILE, project_bags())


def fit_group(data: FoldData, requests: Sequence[FitRequest], device: Device) -> None:
    """Train networks of one inner fold together. The last request's file is written last, and marks the task as done.

    When the device runs out of memory, unfinished fits restart in smaller groups, and finally with the tiles on the
    host. Neither changes a result.
    """
    torch_device = torch.device(resolve_training_device(device))
    cache_path = requests[0].output_path.with_name(TILE_CACHE_FILE)
    pending = [request for request in requests if not request.output_path.exists()]
    group_size, is_resident, last_content = len(pending), torch_device.type != "cpu", b""
    while pending:
        cache = TileCache(cache_path, data.tile_counts, data.sample_size, device=torch_device)
        is_uploading = is_resident
        try:
            if is_resident:
                cache.upload_tiles()
            is_uploading = False
            with use_single_thread():
                for request, network in _train_networks(data, pending[:group_size], cache):
                    content = _encode_fit(network, data, request.fit_id, cache)
                    pending.remove(request)
                    if request is requests[-1]:
                        last_content = content
                    else:
                        write_file_atomically(request.output_path, content)
        except RuntimeError as error:
            if "out of memory" not in str(error) and "CUBLAS_STATUS_ALLOC_FAILED" not in str(error):
                raise
            if group_size > 1 and not is_uploading:
                group_size //= 2
            elif is_resident:
                is_resident = False
            else:
                raise ModelError(
                    f"One fit needs more than the free memory of the {torch_device} device. Stop other programs that "
                    "use it, or use --device cpu. Finished fits are kept."
                ) from error
        del cache
        if torch_device.type == "cuda":
            torch.cuda.empty_cache()  # The memory pools of deleted CUDA graphs are not reused until they are released.
    if last_content:
        write_file_atomically(requests[-1].output_path, last_content)


def _train_networks(
    data: FoldData, requests: Sequence[FitRequest], cache: TileCache
) -> Iterator[tuple[FitRequest, SlideNetwork]]:
    """Yield each network, in evaluation mode, as its training finishes."""
    inner_fold = requests[0].fit_id.inner_fold
    fold_seed = 0 if inner_fold is None else inner_fold + 1
    validation_indices = _get_validation_indices(data, inner_fold)
    training_indices = np.setdiff1d(data.split.training_indices, validation_indices)
    iterative_requests, fits = [], []
    for request in requests:
        rng = np.random.default_rng([*data.seed, request.fit_id.trial + 1, fold_seed])
        network = SlideNetwork(ARCHITECTURES[request.architecture], request.hyperparameters, cache.feature_count, rng)
        if network.architecture.is_linear:
            bag_means = cache.compute_bag_means(training_indices)
            fit_mean_tile(network, bag_means, data.labels[training_indices], request.hyperparameters.weight_decay)
            yield request, network.to(cache.device)
        else:
            network.output.initialize_bias(data.labels[training_indices].mean())
            network.move_to_device(cache.device)
            iterative_requests.append(request)
            fits.append(Fit(network, request.hyperparameters))
    if fits:
        batch_rng = np.random.default_rng([*data.seed, 0, fold_seed, 1])  # The same for every trial.
        indices = training_indices, validation_indices
        for index in train_fits(fits, cache.sample_batch, data.labels, *indices, data.schedule, batch_rng):
            yield iterative_requests[index], fits[index].network


def _encode_fit(network: SlideNetwork, data: FoldData, fit_id: FitId, cache: TileCache) -> bytes:
    """Return a .fit file: the weights, validation metrics and test probabilities, and the backend as metadata."""
    validation_indices = _get_validation_indices(data, fit_id.inner_fold)
    validation_probabilities, test_probabilities = (
        np.array(
            [
                probability
                for chunk in cache.read_bag_chunks(indices)
                for probability in network.predict_probabilities(*chunk, data.sample_size)
            ]
        )
        for indices in (validation_indices, data.split.test_indices)
    )
    metrics = []
    if len(labels := data.labels[validation_indices]):
        metrics = [
            compute_auc(labels == 1, validation_probabilities),
            compute_log_loss(labels, validation_probabilities),
        ]
    arrays = {**encode_network(network, WEIGHTS_PREFIX), "validation": np.array(metrics), "test": test_probabilities}
    precision = str(cache.dtype).removeprefix("torch.")
    backend = ("cpu", "float64") if network.architecture.is_linear else (cache.device.type, precision)
    return save(arrays, dict(zip(("device", "precision"), backend, strict=True)))


def _get_validation_indices(data: FoldData, inner_fold: int | None) -> np.ndarray:
    return np.empty(0, int) if inner_fold is None else data.split.validation_folds[inner_fold]
