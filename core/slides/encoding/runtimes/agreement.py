"""The agreement with float32 on the CPU that another precision or device must have before it is used."""

import numpy as np

MIN_COSINE = 0.999  # between the two feature vectors of a tile
CHECKED_TILE_COUNT = 8


def compute_cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the cosine of each pair of rows. It is NaN, which meets no threshold, for a zero or non-finite row."""
    with np.errstate(invalid="ignore"):
        return np.vecdot(first, second) / (np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1))
