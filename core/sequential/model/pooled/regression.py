"""Logistic regression with normal priors, by the Laplace approximation.

scikit-learn has neither prior means nor a posterior covariance, and the intervals and cohort effects need both.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from core.metrics.probability_calibration import compute_sigmoid
from core.system.arrays import BoolArray, FloatArray, IntArray

_MAX_ITERATIONS = 50
_TOLERANCE = 2e-3
_MAX_STEP = 2.0
_HYPERPRIOR_DEGREES_OF_FREEDOM = 4


class Prior(NamedTuple):
    means: FloatArray
    deviations: FloatArray


class Posterior(NamedTuple):
    means: FloatArray
    covariance: FloatArray
    prior_deviations: FloatArray
    """As estimated for the random effects, and as given for the other coefficients."""


@dataclass(frozen=True, eq=False)
class LogisticProblem:
    """Rows of a weighted regression, whose logit is `design @ coefficients + offsets`."""

    design: FloatArray
    y_true: BoolArray
    weights: FloatArray
    offsets: FloatArray | float = 0.0

    def fit(self, prior: Prior, random_effects: Sequence[slice] = ()) -> Posterior:
        """Return the posterior by Newton's method.

        Each slice of `random_effects` shares a standard deviation that maximizes the marginal likelihood (MacKay's
        update), shrunk toward its value in `prior`.
        """
        means, variances = prior.means.copy(), prior.deviations**2
        for _ in range(_MAX_ITERATIONS):
            gradient, hessian = self._differentiate(means, slice(None))
            covariance = np.linalg.inv(hessian + np.diag(1 / variances))
            step = covariance @ (gradient - (means - prior.means) / variances)
            means += step / max(1, np.abs(step).max() / _MAX_STEP)
            if np.abs(step).max() < _TOLERANCE:
                break
            for columns in random_effects:
                effective_count = (1 - covariance.diagonal()[columns] / variances[columns]).sum()
                squares = (means[columns] ** 2).sum() + _HYPERPRIOR_DEGREES_OF_FREEDOM * prior.deviations[columns] ** 2
                variances[columns] = squares / (effective_count + _HYPERPRIOR_DEGREES_OF_FREEDOM)
        return Posterior(means, covariance, np.sqrt(variances))

    def compute_held_out_means(self, posterior: Posterior, block_indices: IntArray) -> FloatArray:
        """Return [blocks, coefficients]: the fit without each block of rows, by one Newton step from `posterior`."""
        precision, held_out_means = np.linalg.inv(posterior.covariance), []
        for block in range(block_indices.max() + 1):
            gradient, hessian = self._differentiate(posterior.means, block_indices == block)
            held_out_means.append(posterior.means - np.linalg.solve(precision - hessian, gradient))
        return np.array(held_out_means)

    def _differentiate(self, coefficients: FloatArray, rows: BoolArray | slice) -> tuple[FloatArray, FloatArray]:
        """Return the gradient and the negative Hessian of the log likelihood of `rows`."""
        design, weights = self.design[rows], self.weights[rows]
        probabilities = compute_sigmoid(design @ coefficients + np.broadcast_to(self.offsets, len(self.design))[rows])
        scaled = design * np.sqrt(weights * probabilities * (1 - probabilities))[:, None]
        return (weights * (self.y_true[rows] - probabilities)) @ design, scaled.T @ scaled
