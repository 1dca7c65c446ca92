"""Reads and verifies a feature file of any layout."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from pathlib import Path

import numpy as np

from core.slides.feature_files.hdf5 import Hdf5File, open_hdf5_file
from core.slides.feature_files.header import TILES_PER_BLOCK, FeatureHeader, SlideFeatures
from core.slides.feature_files.torch_bag import TorchBag
from core.system.digests import get_file_version
from core.system.errors import InputError

FEATURE_SUFFIXES = (".h5", ".pt")  # in order of preference
_DISK_BLOCK_BYTES = 4096
_MAX_ENCODER_ZERO_RUN = 512  # values

type FeatureFile = Hdf5File | TorchBag


def read_header(path: Path) -> FeatureHeader:
    """Return the metadata, without verifying the content."""
    with _open_file(path) as file:
        return file.header


def read_features(path: Path) -> SlideFeatures:
    verify_features(path)
    with _open_file(path) as file:
        return SlideFeatures(file.header, _to_finite_float32(path, file.features[:]), _read_coords(path, file))


def read_feature_blocks(path: Path) -> Iterator[np.ndarray]:
    """Yield the features in blocks of `TILES_PER_BLOCK` rows, which bounds memory use."""
    verify_features(path)
    with _open_file(path) as file:
        for block in _iterate_blocks(file):
            yield _to_finite_float32(path, block)


def read_excluded_tiles(path: Path) -> np.ndarray:
    """Return rows of x, y and `TileClass` for the excluded tiles other than glass. Other tools record none."""
    with _open_file(path) as file:
        return np.empty((0, 3), np.int64) if file.excluded_tiles is None else file.excluded_tiles[:]


def read_positions(path: Path, slide_mpp: float, tile_size: float | None = None) -> tuple[np.ndarray, float]:
    """Return each tile's top-left x, y and the tile size, in level-0 pixels. `tile_size` is a fallback."""
    with _open_file(path) as file:
        header, coords = file.header, _read_coords(path, file)
    if coords is None:
        raise InputError(f"{path.name} has no tile coordinates, so its tiles cannot be drawn on a slide.")
    tile_size = header.tile_size or tile_size
    if header.layout == "stamp":
        if not (header.tile_px and header.tile_mpp):
            raise InputError(f"{path.name} does not record its unit and tile size. Encode the slide again.")
        coords, tile_size = coords / slide_mpp, header.tile_px * header.tile_mpp / slide_mpp
    if not tile_size:
        raise InputError(f"{path.name} does not record its tile size. Give it in level-0 pixels (--tile-size).")
    if header.layout == "slideflow":  # It stores the centres of tiles.
        coords = coords - tile_size / 2
    return np.rint(coords).astype(np.int64), float(tile_size)


def verify_features(path: Path) -> None:
    """Raise InputError if the file is corrupt. It is read once per process, until it changes."""
    _check_exists(path)
    if _is_corrupt(path.absolute(), get_file_version(path)):
        raise InputError(
            f"{path.name} is damaged: its content has changed since it was written. Encode the slide again."
        )


@lru_cache(maxsize=4096)
def _is_corrupt(path: Path, version: tuple[int, ...]) -> bool:
    """`version` is only part of the cache key."""
    with _open_file(path) as file:
        header = file.header
        if (matches_checksum := file.matches_checksum()) is not None:
            return not matches_checksum
        # Without a checksum, look for zeroed bytes. Other tools' features may be sparse, so the threshold is higher.
        run_length = _DISK_BLOCK_BYTES // file.features.dtype.itemsize
        if header.cache_key:
            run_length = min(header.feature_count, _MAX_ENCODER_ZERO_RUN)
        return any(_has_zero_run(block, run_length) for block in _iterate_blocks(file))


def _has_zero_run(values: np.ndarray, run_length: int) -> bool:
    if values.all():
        return False
    return bool(np.diff(np.flatnonzero(values), prepend=-1, append=values.size).max() > run_length)


def _open_file(path: Path) -> AbstractContextManager[FeatureFile]:
    _check_exists(path)
    return nullcontext(TorchBag(path)) if path.suffix == ".pt" else open_hdf5_file(path)


def _check_exists(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"The feature file {path} does not exist.")


def _iterate_blocks(file: FeatureFile) -> Iterator[np.ndarray]:
    """`file` must be verified. Parsing its header again would take longer than reading a small bag."""
    for start in range(0, len(file.features), TILES_PER_BLOCK):
        yield file.features[start : start + TILES_PER_BLOCK]


def _read_coords(path: Path, file: FeatureFile) -> np.ndarray | None:
    if file.coords is None:
        return None
    coords, tile_count = file.coords, file.header.tile_count
    if getattr(coords, "shape", None) != (tile_count, 2) or not np.isfinite(coords[:]).all():
        raise InputError(f"{path.name} does not have one x, y pair for each of its {tile_count:,} tiles.")
    return coords[:]


def _to_finite_float32(path: Path, features: np.ndarray) -> np.ndarray:
    features = features.astype(np.float32, copy=False)
    if not np.isfinite(features).all():
        raise InputError(f"{path.name} has NaN or infinite features. Encode the slide again.")
    return features
