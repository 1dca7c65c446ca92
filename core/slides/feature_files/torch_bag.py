"""Parses a `.pt` bag, as CLAM, TRIDENT and Slideflow write it. Only tensors are unpickled."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from core.slides.feature_files.header import FeatureHeader, check_shape
from core.system.errors import InputError


class TorchBag:
    """One tensor [tiles, features], or a dictionary with `features` or `feats` and optionally `coords`."""

    excluded_tiles = None

    def __init__(self, path: Path) -> None:
        import torch

        self._path = path
        try:
            content = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
        except Exception as error:  # The unpickler raises any type, with advice to use the unsafe loader.
            raise InputError(
                f"{path.name} is damaged, or contains objects other than tensors, which are never loaded."
            ) from error
        entries = content if isinstance(content, dict) else {"features": content}
        tensors = {key: value.detach() for key, value in entries.items() if isinstance(value, torch.Tensor)}
        features = tensors.get("features", tensors.get("feats"))
        if features is None or features.layout != torch.strided or features.is_complex():
            raise InputError(f"{path.name} has no tensor of tile features. Is it a model's checkpoint?")
        shape = check_shape(path, tuple(features.shape))
        is_numpy_type = features.dtype in (torch.float16, torch.float32)
        self.features = (features if is_numpy_type else features.float()).numpy()
        self.coords: Any = tensors["coords"].double().numpy() if "coords" in tensors else None
        index_path = path.with_suffix(".index.npz")
        is_slideflow = self.coords is None and index_path.is_file()
        if is_slideflow:
            self.coords = _read_tile_centres(index_path)
        self.header = FeatureHeader("slideflow" if is_slideflow else "torch", *shape)

    def matches_checksum(self) -> bool | None:
        """Return None if the file has no checksums. torch writes them, but does not check them."""
        if not zipfile.is_zipfile(self._path):
            return None
        with zipfile.ZipFile(self._path) as archive:
            return archive.testzip() is None if any(entry.CRC for entry in archive.infolist()) else None


def _read_tile_centres(path: Path) -> np.ndarray:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return arrays["arr_0"]
    except Exception as error:  # NumPy, zipfile and zlib each raise their own types.
        raise InputError(f"{path.name} is not a readable index of tile positions.") from error
