"""A fold's projected tiles in one flat, memory-mapped temporary file, optionally resident on a GPU."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from core.mil.networks.memory import copy_to_device
from core.mil.networks.slide_network import Batch
from core.system.files import create_file_atomically

BYTES_PER_VALUE = 2  # bfloat16
# A larger file is mapped one bag at a time, so that its pages do not accumulate in resident memory.
_MAX_MAPPED_BYTES = 2**30
# Matrix kernels are compiled per shape, so batches are padded to a multiple of this many rows.
_ROW_MULTIPLE = 64
_MAX_CHUNK_ROWS, _MAX_CHUNK_BAGS = 2**15, 32
_CPU = torch.device("cpu")


def select_training_dtype(device: torch.device = _CPU) -> torch.dtype:
    """Return the dtype of the tile layers: bfloat16 if `device` has instructions for it."""
    if device.type == "cuda":
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_bfloat16 = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if has_bfloat16 else torch.float32


def write_tile_cache(path: Path, bags: Iterable[np.ndarray]) -> None:
    with create_file_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        for tiles in bags:
            file.write(torch.from_numpy(tiles).bfloat16().view(torch.int16).numpy().data)


class TileCache:
    def __init__(
        self,
        path: Path,
        tile_counts: np.ndarray,
        sample_size: int,
        dtype: torch.dtype | None = None,
        device: torch.device = _CPU,
    ) -> None:
        byte_count, row_count = path.stat().st_size, int(tile_counts.sum())
        self.feature_count = byte_count // BYTES_PER_VALUE // row_count
        self.device = device
        self.dtype = dtype or select_training_dtype(device)
        self._path = path
        self._tile_counts = tile_counts
        self._row_offsets = np.cumsum(tile_counts) - tile_counts
        self._sample_size = sample_size
        # Each batch shape needs its own CUDA graph, so a GPU gets at most four row counts for 16 bags.
        self._row_multiple = _ROW_MULTIPLE * (1 if device == _CPU else math.ceil(4 * sample_size / _ROW_MULTIPLE))
        # The buffers are reused, because each large allocation costs one page fault per page.
        self._read_buffer = torch.empty(0, self.feature_count, dtype=torch.bfloat16)
        self._cast_buffer = torch.empty(0, self.feature_count, dtype=self.dtype)
        self._all_rows = self._map_rows(0, row_count) if byte_count <= _MAX_MAPPED_BYTES else None

    def upload_tiles(self) -> None:
        """Make every tile resident on the GPU. Until then, batches are gathered on the host. Batches are unchanged."""
        row_count = int(self._tile_counts.sum())
        rows = torch.empty(row_count, self.feature_count, dtype=torch.bfloat16, device=self.device)
        for start in range(0, row_count, _MAX_CHUNK_ROWS):
            chunk = rows[start : start + _MAX_CHUNK_ROWS]
            chunk.copy_(self._map_rows(start, len(chunk)))
        self._all_rows = rows

    def read_bag(self, index: int) -> Tensor:
        return self._map_rows(self._row_offsets[index], self._tile_counts[index]).float()

    def compute_bag_means(self, bag_indices: np.ndarray) -> np.ndarray:
        """Return float32 [bags, features]."""
        # A list of small tensors would fragment the heap, and retain about one freed bag for each.
        means = np.empty((len(bag_indices), self.feature_count), np.float32)
        for row, index in enumerate(bag_indices):
            means[row] = self.read_bag(index).mean(dim=0).numpy()
        return means

    def read_bag_chunks(self, bag_indices: np.ndarray) -> Iterator[tuple[Tensor, list[int]]]:
        """Yield the concatenated float32 tiles of several bags at a time, on `device`, with their tile counts."""
        tile_counts = self._tile_counts[bag_indices]
        chunk_size = int(np.clip(_MAX_CHUNK_ROWS // tile_counts.max(initial=1), 1, _MAX_CHUNK_BAGS))
        for start in range(0, len(bag_indices), chunk_size):
            bags = [self._get_bag_rows(index) for index in bag_indices[start : start + chunk_size]]
            yield torch.cat(bags).to(self.device).float(), [len(bag) for bag in bags]

    def sample_batch(self, bag_indices: np.ndarray, rng: np.random.Generator) -> Batch:
        """Sample `sample_size` tiles per bag, with replacement. The next call may overwrite the returned tiles."""
        tile_counts = self._tile_counts[bag_indices]
        offsets = np.cumsum(tile_counts) - tile_counts
        samples = (rng.random((len(bag_indices), self._sample_size)) * tile_counts[:, None]).astype(np.int64)
        samples += offsets[:, None]
        multiplicities = np.bincount(samples.ravel(), minlength=tile_counts.sum())
        is_sampled = multiplicities > 0
        unique_samples = np.flatnonzero(is_sampled)
        batch_rows = np.repeat(np.arange(len(bag_indices)), np.add.reduceat(is_sampled, offsets, dtype=np.int64))

        unique_count = len(unique_samples)
        padding = rng.integers(unique_count, size=-unique_count % self._row_multiple)
        tiles = self._gather_tiles(bag_indices, batch_rows, unique_samples - offsets[batch_rows], padding)
        if self.device != _CPU:
            tiles = tiles.to(self.device).to(self.dtype)
        elif self.dtype != tiles.dtype:
            tiles = self._cast_buffer.resize_(tiles.shape).copy_(tiles)

        tile_weights = np.zeros((len(bag_indices), len(tiles)), np.float32)
        tile_weights[batch_rows, np.arange(unique_count)] = multiplicities[unique_samples] / self._sample_size
        sample_indices = (np.cumsum(is_sampled) - 1)[samples]
        return Batch(tiles, copy_to_device(sample_indices, self.device), copy_to_device(tile_weights, self.device))

    def _gather_tiles(
        self, bag_indices: np.ndarray, batch_rows: np.ndarray, tile_indices: np.ndarray, padding: np.ndarray
    ) -> Tensor:
        """Return tile `tile_indices[i]` of bag `bag_indices[batch_rows[i]]` in row i, then the rows `padding` again.

        `batch_rows` is sorted.
        """
        shape = len(batch_rows) + len(padding), self.feature_count
        if self._all_rows is not None:
            rows = self._row_offsets[bag_indices][batch_rows] + tile_indices
            indices = copy_to_device(np.concatenate([rows, rows[padding]]), self._all_rows.device)
            output = self._read_buffer.resize_(shape) if self._all_rows.is_cpu else self._all_rows.new_empty(shape)
            return torch.index_select(self._all_rows, 0, indices, out=output)
        output = self._read_buffer.resize_(shape)
        boundaries = np.searchsorted(batch_rows, np.arange(len(bag_indices) + 1))
        for bag_index, start, stop in zip(bag_indices, boundaries[:-1], boundaries[1:], strict=True):
            indices = torch.from_numpy(tile_indices[start:stop])
            torch.index_select(self._get_bag_rows(bag_index), 0, indices, out=output[start:stop])
        output[len(batch_rows) :] = output[padding]
        return output

    def _get_bag_rows(self, index: int) -> Tensor:
        first_row, row_count = self._row_offsets[index], self._tile_counts[index]
        if self._all_rows is None:
            return self._map_rows(first_row, row_count)
        return self._all_rows[first_row : first_row + row_count]

    def _map_rows(self, first_row: int, row_count: int) -> Tensor:
        byte_offset = int(first_row) * self.feature_count * BYTES_PER_VALUE
        mapped = np.memmap(self._path, np.int16, "c", byte_offset, (int(row_count), self.feature_count))
        return torch.from_numpy(mapped).view(torch.bfloat16)
