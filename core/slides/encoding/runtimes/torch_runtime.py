"""Runs an encoder with torch. On CUDA, filling a batch, copying it and computing the previous one overlap."""

import re
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from PIL.Image import Resampling

from core.slides.encoding.networks.tile_network import TileNetwork
from core.slides.encoding.runtimes.agreement import CHECKED_TILE_COUNT, MIN_COSINE, compute_cosines
from core.slides.encoding.tile_reader import resize_with_pillow
from core.slides.encoding.weights import EncoderWeights
from core.system.devices import Device
from core.system.errors import ModelError

_BATCH_SIZES = {Device.CUDA: 256, Device.MPS: 64, Device.CPU: 16}  # for tiles of 224 pixels
_MAX_BATCH_SIZE = 1024
_BUFFER_COUNT = 3
_INTERPOLATION_MODES = {Resampling.BILINEAR: "bilinear", Resampling.BICUBIC: "bicubic"}


@dataclass(frozen=True)
class _Batch:
    tiles: torch.Tensor  # a host buffer, which must not be refilled until the batch is collected
    features: torch.Tensor  # valid once `event` has completed
    event: torch.cuda.Event | None
    precision: str


class TorchRuntime:
    """Every batch is padded to one size, so the same kernels run and a tile's features do not depend on its batch.

    The precision "auto" starts in float16, and changes to float32 if that disagrees with the CPU or overflows.
    """

    def __init__(self, weights: EncoderWeights, precision: str, device: Device) -> None:
        self.device, self._weights = device, weights
        self.precision = "float16" if precision == "auto" else precision
        self._can_widen = precision == "auto"
        self.batch_size = max(1, min(_MAX_BATCH_SIZE, _BATCH_SIZES[device] * 224**2 // weights.input_px**2))
        is_cuda, shape = device == Device.CUDA, (self.batch_size, weights.input_px, weights.input_px, 3)
        self._buffers = [torch.zeros(shape, dtype=torch.uint8, pin_memory=is_cuda) for _ in range(_BUFFER_COUNT)]
        self._copy_stream = torch.cuda.Stream() if is_cuda else None
        self._network = TileNetwork(weights)
        self._is_on_device = False
        if is_cuda:
            torch.backends.cudnn.allow_tf32 = False  # TF32 has the mantissa of float16.

    def find_disagreement(self, tiles: np.ndarray) -> str | None:
        """Return why the device does not reproduce the CPU's float32 on the first of `tiles`, or None if it does."""
        tiles = tiles[:CHECKED_TILE_COUNT]
        reference = self._network if self._network.is_reference else TileNetwork(self._weights)
        with torch.inference_mode():
            expected = reference(torch.tensor(tiles)).numpy()
        while (cause := self._compare_features(tiles, expected)) and self._can_widen:
            self._widen_to_float32()
        return cause

    def encode_blocks(self, blocks: Iterable[np.ndarray]) -> Generator[np.ndarray]:
        """Yield the features of the tiles of `blocks` in order, a batch at a time."""
        running: deque[_Batch] = deque()
        try:
            for tiles, tile_count in self._fill_buffers(blocks):
                running.append(self._submit(tiles, tile_count))
                if len(running) == _BUFFER_COUNT:
                    yield self._collect(running.popleft())
            while running:
                yield self._collect(running.popleft())
        finally:
            if self._copy_stream:  # After an error or a cancellation, a copy may still be reading a buffer.
                self._copy_stream.synchronize()

    @staticmethod
    def resize_tiles(tiles: np.ndarray, side_px: int, resampling: Resampling) -> np.ndarray:
        """torch has Pillow's filters, to one grey level, at three times the speed."""
        if tiles.shape[1] == side_px or resampling not in _INTERPOLATION_MODES:
            return resize_with_pillow(tiles, side_px, resampling)
        images, mode = torch.from_numpy(tiles).permute(0, 3, 1, 2), _INTERPOLATION_MODES[resampling]
        return torch.nn.functional.interpolate(images, side_px, mode=mode, antialias=True).permute(0, 2, 3, 1).numpy()

    def _compare_features(self, tiles: np.ndarray, expected: np.ndarray) -> str | None:
        try:
            actual = np.concatenate(list(self.encode_blocks([tiles])))
        except RuntimeError as error:  # For example, this build of torch has no kernels for the GPU.
            return str(error).strip().partition("\n")[0] or type(error).__name__
        cosine = float(compute_cosines(actual, expected).min())
        return None if cosine >= MIN_COSINE else f"cosine {cosine:.4f}"

    def _fill_buffers(self, blocks: Iterable[np.ndarray]) -> Iterator[tuple[torch.Tensor, int]]:
        buffer_index = tile_count = 0
        for block in blocks:
            while len(block):
                buffer = self._buffers[buffer_index]
                copied, block = np.split(block, [len(buffer) - tile_count])
                buffer.numpy()[tile_count : tile_count + len(copied)] = copied
                tile_count += len(copied)
                if tile_count == len(buffer):
                    yield buffer, tile_count
                    buffer_index, tile_count = (buffer_index + 1) % _BUFFER_COUNT, 0
        if tile_count:
            yield self._buffers[buffer_index], tile_count

    def _submit(self, tiles: torch.Tensor, tile_count: int) -> _Batch:
        """Queue the work without waiting for it. Out of device memory, halve `batch_size` and repeat."""
        while True:
            try:
                features = self._compute_features(tiles, tile_count)
                break
            except RuntimeError as error:
                if not re.search("out of memory|ALLOC_FAILED", str(error)):  # MPS and cuBLAS have no exception type.
                    raise
                if self.batch_size == 1:
                    raise ModelError(
                        f"The encoder '{self._weights.name}' does not fit in the free memory of the {self.device} "
                        "device. Stop other programs that use it, or use --device cpu."
                    ) from error
            self.batch_size //= 2
        event = None
        if self._copy_stream:
            event = torch.cuda.Event(blocking=True)
            event.record()
        return _Batch(tiles, features, event, self.precision)

    def _compute_features(self, tiles: torch.Tensor, tile_count: int) -> torch.Tensor:
        if not self._is_on_device:
            self._network.move_to(self.device, getattr(torch, self.precision))
            self._is_on_device = True
        with torch.inference_mode():
            chunks = (tiles[start : start + self.batch_size] for start in range(0, tile_count, self.batch_size))
            features = torch.cat([self._network(self._copy_to_device(chunk)) for chunk in chunks])
            return features[:tile_count].float().to("cpu", non_blocking=self._copy_stream is not None)

    def _copy_to_device(self, tiles: torch.Tensor) -> torch.Tensor:
        if not self._copy_stream:
            return tiles.to(self.device)
        with torch.cuda.stream(self._copy_stream):
            tiles = tiles.to(self.device, non_blocking=True)
        compute_stream = torch.cuda.current_stream()
        compute_stream.wait_stream(self._copy_stream)
        tiles.record_stream(compute_stream)
        return tiles

    def _collect(self, batch: _Batch) -> np.ndarray:
        features = _wait_for_features(batch)
        if self._can_widen and not np.isfinite(features).all():
            self._widen_to_float32()
        if batch.precision == self.precision:
            return features
        return _wait_for_features(self._submit(batch.tiles, len(features)))

    def _widen_to_float32(self) -> None:
        self._network, self._is_on_device = TileNetwork(self._weights), False  # The loaded weights are rounded.
        self.precision, self._can_widen = "float32", False


def _wait_for_features(batch: _Batch) -> np.ndarray:
    if batch.event:
        batch.event.synchronize()
    return batch.features.numpy().copy()  # The copy releases the pinned memory.
