"""Decodes the JPEG tiles of an SVS or TIFF level directly. OpenSlide spends most of a read on compositing them."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import simplejpeg
from numpy.lib.stride_tricks import sliding_window_view

_JPEG_COMPRESSION = 7
_RGB_PHOTOMETRIC = 2
_START_OF_IMAGE = b"\xff\xd8"
# TIFF keeps the colour space in a tag. This Adobe segment tells libjpeg that the components are RGB, not YCbCr.
_RGB_SEGMENT = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
_MAX_CACHE_BYTES = 384 << 20  # 512 tiles of 512 pixels
_MAX_CACHED_TILE_COUNT = 512
_READ_BUFFER_BYTES = 1 << 17


class CorruptTileError(Exception):
    """A stored tile is absent, or is not a valid JPEG image of the declared size."""


class JpegLevel:
    """A thread-safe reader of one TIFF page. `convert_colours` is applied to each decoded tile."""

    def __init__(self, path: Path, page: Any, convert_colours: Callable[[np.ndarray], np.ndarray]) -> None:
        self._path, self._convert_colours = path, convert_colours
        self._offsets, self._byte_counts = page.dataoffsets, page.databytecounts
        self.size, self.tile_px = (page.imagewidth, page.imagelength), page.tilewidth
        self._column_count = page.chunked[1]
        self._header = _START_OF_IMAGE + (_RGB_SEGMENT if page.photometric == _RGB_PHOTOMETRIC else b"")
        self._header += (page.jpegtables or b"")[2:-2]
        self._shared_tiles: dict[int, np.ndarray] = {}
        self._cache_capacity = min(_MAX_CACHED_TILE_COUNT, _MAX_CACHE_BYTES // (3 * self.tile_px**2))
        self._lock = threading.Lock()

    def read_squares(self, origins: np.ndarray, side_px: int) -> np.ndarray:
        """Return uint8 [N, side_px, side_px, 3] for the top-left `origins`, which should be near each other."""
        step, start, stop = self.tile_px, origins.min(axis=0), origins.max(axis=0) + side_px
        if (stop > self.size).any():
            raise CorruptTileError
        first_column, first_row = (start // step).tolist()
        offsets = origins - (first_column * step, first_row * step)
        column_count, row_count = (offsets.max(axis=0) + side_px - 1) // step + 1
        is_needed = np.zeros((row_count, column_count), bool)
        for x, y in offsets.tolist():
            is_needed[y // step : (y + side_px - 1) // step + 1, x // step : (x + side_px - 1) // step + 1] = True
        canvas = np.empty((row_count, step, column_count, step, 3), np.uint8)
        with self._path.open("rb", buffering=_READ_BUFFER_BYTES) as file:
            for row, column in np.argwhere(is_needed).tolist():
                index = (first_row + row) * self._column_count + first_column + column
                is_border = row in (0, row_count - 1) or column in (0, column_count - 1)
                canvas[row, :, column] = self._get_tile(file, index, is_border)
        windows = sliding_window_view(canvas.reshape(row_count * step, -1), (side_px, 3 * side_px))
        return windows[offsets[:, 1], 3 * offsets[:, 0]].reshape(-1, side_px, side_px, 3)

    def find_detailed_tile(self) -> tuple[int, int]:
        """Return the origin of the complete stored tile with the most bytes."""
        column_count, row_count = (max(1, side // self.tile_px) for side in self.size)
        byte_counts = np.reshape(self._byte_counts, (-1, self._column_count))[:row_count, :column_count]
        row, column = divmod(int(byte_counts.argmax()), column_count)
        return column * self.tile_px, row * self.tile_px

    def _get_tile(self, file: BinaryIO, index: int, is_border: bool) -> np.ndarray:
        """A tile on the border of a block is kept for the neighbouring blocks."""
        if (tile := self._shared_tiles.get(index)) is not None:
            return tile
        file.seek(self._offsets[index])
        content = file.read(self._byte_counts[index])
        tile = np.empty((self.tile_px, self.tile_px, 3), np.uint8)
        try:
            # Unlike Pillow and imagecodecs, simplejpeg reports corrupt data instead of filling it in.
            decoded = simplejpeg.decode_jpeg(self._header + content[2:], buffer=tile, strict=True)
        except ValueError as error:
            raise CorruptTileError from error
        if decoded.shape != tile.shape or not content.startswith(_START_OF_IMAGE):
            raise CorruptTileError
        tile = self._convert_colours(tile)
        if is_border:
            with self._lock:
                self._shared_tiles[index] = tile
                if len(self._shared_tiles) > self._cache_capacity:
                    del self._shared_tiles[next(iter(self._shared_tiles))]
        return tile


def find_jpeg_page(path: Path, size: tuple[int, int]) -> Any:
    """Return the page of `size` if it has square JPEG tiles of three interleaved channels, or else None."""
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        page = next((page for page in tiff.pages if page.shape == (size[1], size[0], 3)), None)
    if not isinstance(page, tifffile.TiffPage) or page.compression != _JPEG_COMPRESSION:
        return None
    return page if page.is_tiled and page.tilewidth == page.tilelength else None
