"""Stratified splits as index arrays. scikit-learn is imported on first use."""

import numpy as np

from core.system.arrays import IntArray

TEST_PROPORTION = 0.3


def split_stratified(labels: IntArray, proportion: float, seed: int) -> tuple[IntArray, IntArray]:
    """Return the remaining indices, and the indices of the held-out `proportion`."""
    from sklearn.model_selection import train_test_split

    held_out_count = round(proportion * len(labels))
    remaining, held_out = train_test_split(
        np.arange(len(labels)), test_size=held_out_count, stratify=labels, random_state=seed
    )
    return remaining, held_out


def split_folds(labels: IntArray, fold_count: int, seed: int) -> list[tuple[IntArray, IntArray]]:
    """Return the remaining and held-out indices of each fold."""
    from sklearn.model_selection import StratifiedKFold

    return list(StratifiedKFold(fold_count, shuffle=True, random_state=seed).split(labels, labels))
