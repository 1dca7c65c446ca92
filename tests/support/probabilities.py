"""Synthetic class probabilities."""

import numpy as np


def draw_tied_probabilities(rng, row_count, class_count=3):
    """Return multiples of 0.1, as a small forest gives, so that ties are frequent."""
    return rng.multinomial(10, rng.dirichlet(np.ones(class_count), row_count)) / 10


def draw_miscalibrated_probabilities(rng, row_count, prior=(1, 1, 1)):
    """Return labels, and the probabilities that an overconfident model gives them."""
    true_probabilities = rng.dirichlet(prior, row_count)
    labels = (rng.random((row_count, 1)) > true_probabilities.cumsum(axis=1)).sum(axis=1)
    weights = true_probabilities**3 * rng.uniform(0.5, 1.5, true_probabilities.shape)
    return labels, weights / weights.sum(axis=1, keepdims=True)
