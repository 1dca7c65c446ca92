"""Prediction sets, point predictions and the stage 1 retention rule. `p` has shape (patients, classes)."""

from typing import overload

import numpy as np

from core.system.arrays import BoolArray, FloatArray, IntArray
from core.system.errors import InputError


def check_epsilon(epsilon: float) -> None:
    if not 0 < epsilon < 1:
        raise InputError(f"epsilon (ε) must be above 0 and below 1, such as 0.1, got {epsilon:g}.")


def check_tau(tau: int, class_count: int) -> None:
    if tau not in range(class_count + 1):
        raise InputError(f"tau (τ) must be a whole number from 0 to {class_count}, the number of outcomes, got {tau}.")


def prediction_sets(p: FloatArray, epsilon: float) -> BoolArray:
    """Return a mask with the shape of `p`, True where the p-value is above `epsilon`."""
    # Rounding makes 1 - 0.9 behave as 0.1 when a p-value equals the threshold.
    return p > round(epsilon, 12)


def forced_prediction(p: FloatArray, scores: FloatArray) -> IntArray:
    """Return the index of the class with the highest p-value. The lower non-conformity score breaks a tie."""
    return np.where(p == p.max(axis=1, keepdims=True), scores, np.inf).argmin(axis=1)


def confidence(p: FloatArray) -> FloatArray:
    """Return one minus each row's second highest p-value. It is not the probability of being correct."""
    return 1 - np.sort(p, axis=1)[:, -2]


def credibility(p: FloatArray) -> FloatArray:
    """Return each row's highest p-value, which is low when no class conforms."""
    return p.max(axis=1)


@overload
def is_retained_size(set_size: int, tau: int) -> bool: ...
@overload
def is_retained_size(set_size: IntArray, tau: int) -> BoolArray: ...
def is_retained_size(set_size: int | IntArray, tau: int) -> bool | BoolArray:
    """Return True for a set of 1 to `tau` classes. An empty set gives no prediction, so it is referred."""
    return (set_size >= 1) & (set_size <= tau)


def is_retained(sets: BoolArray, tau: int) -> BoolArray:
    """Apply `is_retained_size` to each row of the mask `sets`."""
    set_sizes: IntArray = np.count_nonzero(sets, axis=1)
    return is_retained_size(set_sizes, tau)
