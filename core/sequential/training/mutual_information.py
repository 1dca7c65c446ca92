"""Mutual information between each column and the class, vectorized over columns.

This is the nearest-neighbor estimate of Ross (2014). It draws the same tie-breaking noise as scikit-learn's
`mutual_info_classif`, which builds several search trees per column. `benchmarks.search` compares the two.
"""

import numpy as np

from core.sequential.model.preprocessing import compute_column_scales
from core.system.arrays import FloatArray, IntArray

_NEIGHBOR_COUNT = 3


def compute_mutual_information(columns: FloatArray, labels: IntArray, seed: int) -> FloatArray:
    from scipy.special import digamma

    values = columns / compute_column_scales(columns)
    noise = np.random.RandomState(seed).standard_normal(values.shape)
    values += 1e-10 * np.maximum(1, np.abs(values).mean(axis=0)) * noise

    by_class = [np.sort(values[labels == k], axis=0) for k in np.unique(labels) if (labels == k).sum() > 1]
    class_sizes = np.concatenate([np.full(len(rows), len(rows)) for rows in by_class])
    points = np.vstack(by_class)
    # The factor excludes the neighbor that lies exactly on the radius.
    radii = np.vstack([_compute_neighbor_distances(rows) for rows in by_class]) * (1 - 1e-15)
    counts_in_radius = np.array(
        [
            np.searchsorted(ordered, point + radius, "left") - np.searchsorted(ordered, point - radius, "right")
            for ordered, point, radius in zip(np.sort(points.T), points.T, radii.T, strict=True)
        ]
    )
    neighbor_counts = np.minimum(_NEIGHBOR_COUNT, class_sizes - 1)
    constant = digamma(len(points)) + digamma(neighbor_counts).mean() - digamma(class_sizes).mean()
    return np.maximum(0, constant - digamma(np.maximum(counts_in_radius, 1)).mean(axis=1))


def _compute_neighbor_distances(ordered: FloatArray) -> FloatArray:
    """Return each value's distance to its k-th nearest neighbor, which lies in a window of k + 1 sorted values."""
    k, count = min(_NEIGHBOR_COUNT, len(ordered) - 1), len(ordered)
    padded = np.pad(ordered, ((k, k), (0, 0)), constant_values=((-np.inf, np.inf), (0, 0)))
    window_radii = [
        np.maximum(ordered - padded[start : start + count], padded[start + k : start + k + count] - ordered)
        for start in range(k + 1)
    ]
    return np.min(window_radii, axis=0)
