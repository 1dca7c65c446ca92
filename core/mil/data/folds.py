"""Stratified nested folds that never split a patient or a group."""

import warnings
from dataclasses import dataclass

import numpy as np

from core.mil.data.cohort import Cohort
from core.system.errors import InputError


@dataclass(frozen=True)
class Split:
    """One outer fold, as patient indices into the cohort."""

    test_indices: np.ndarray
    training_indices: np.ndarray
    validation_folds: list[np.ndarray]  # a partition of `training_indices`


def create_nested_splits(cohort: Cohort, outer_fold_count: int, inner_fold_count: int, seed: int) -> list[Split]:
    rng = np.random.default_rng(seed)
    if cohort.groups.max() < 2:
        raise InputError("Nested folds need at least 3 groups. Remove the group column to split by patient.")
    test_folds = _partition_patients(cohort, np.arange(len(cohort.labels)), outer_fold_count, rng)
    return [create_split(cohort, test_indices, inner_fold_count, rng) for test_indices in test_folds]


def create_split(cohort: Cohort, test_indices: np.ndarray, inner_fold_count: int, rng: np.random.Generator) -> Split:
    training_indices = np.setdiff1d(np.arange(len(cohort.labels)), test_indices)
    validation_folds = _partition_patients(cohort, training_indices, inner_fold_count, rng)
    if any(len(set(cohort.labels[np.setdiff1d(training_indices, fold)])) < 2 for fold in validation_folds):
        raise InputError(
            "One class lies in so few groups that a fold would train without it. "
            "Use smaller groups, or remove the group column to split by patient."
        )
    return Split(test_indices, training_indices, validation_folds)


def create_stratified_folds(strata: np.ndarray, fold_count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Partition the indices of `strata`, into no more folds than the largest stratum has members."""
    from sklearn.model_selection import StratifiedKFold

    fold_count = min(fold_count, int(np.bincount(strata).max()))
    splitter = StratifiedKFold(fold_count, shuffle=True, random_state=int(rng.integers(2**31)))
    # Sorted input is allocated to folds in stratum order, which also balances a class made of adjacent strata.
    order = np.argsort(strata, kind="stable")
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # A stratum may be smaller than fold_count.
        return [np.sort(order[fold]) for _, fold in splitter.split(order, strata[order])]


def _partition_patients(
    cohort: Cohort, indices: np.ndarray, fold_count: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """With fewer groups than `fold_count`, each group is a fold."""
    from sklearn.model_selection import StratifiedGroupKFold

    if not cohort.is_grouped:
        return [indices[fold] for fold in create_stratified_folds(cohort.strata[indices], fold_count, rng)]
    labels, groups = cohort.labels[indices], cohort.groups[indices]
    fold_count = min(fold_count, len(set(groups)), *np.bincount(labels, minlength=2))
    if fold_count < 2:
        return [indices]
    splitter = StratifiedGroupKFold(fold_count, shuffle=True, random_state=int(rng.integers(2**31)))
    return [indices[fold] for _, fold in splitter.split(indices, labels, groups) if len(fold)]
