import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from core.metrics.probability_calibration import compute_sigmoid
from core.sequential.model.pooled.regression import LogisticProblem, Prior


def build_problem(coefficients, design, rng):
    y_true = rng.random(len(design)) < compute_sigmoid(design @ coefficients)
    return LogisticProblem(design, y_true, rng.uniform(0.5, 1, len(design)))


def test_zero_centered_prior_matches_scikit_learn():
    rng = np.random.default_rng(0)
    problem = build_problem(np.array([1, -2, 0.5]), rng.normal(size=(300, 3)), rng)
    expected = LogisticRegression(alpha=4, fit_intercept=False, tol=1e-9)
    expected.fit(problem.design, problem.y_true, sample_weight=problem.weights)
    np.testing.assert_allclose(problem.fit(Prior(np.zeros(3), np.full(3, 0.5))).means, expected.coef_[0], atol=1e-4)


def test_coefficient_without_data_keeps_its_prior():
    rng = np.random.default_rng(0)
    problem = build_problem(np.ones(2), rng.normal(size=(100, 2)) * [1, 0], rng)
    posterior = problem.fit(Prior(np.array([0, 0.55]), np.array([1, 0.3])))
    assert (posterior.means[1], posterior.covariance[1, 1]) == pytest.approx((0.55, 0.09))


def test_held_out_means_approximate_a_refit():
    rng, prior = np.random.default_rng(0), Prior(np.zeros(3), np.ones(3))
    problem, blocks = build_problem(np.array([1, -1, 0]), rng.normal(size=(600, 3)), rng), np.arange(600) % 3
    posterior = problem.fit(prior)
    rows = blocks != 0
    refit = LogisticProblem(problem.design[rows], problem.y_true[rows], problem.weights[rows]).fit(prior).means
    error = np.linalg.norm(problem.compute_held_out_means(posterior, blocks)[0] - refit)
    assert error < 0.2 * np.linalg.norm(posterior.means - refit)


@pytest.mark.parametrize(("deviation", "low", "high"), [(0.0, 0.0, 0.22), (1.0, 0.7, 1.3)])
def test_random_effect_deviation_is_estimated(deviation, low, high):
    rng = np.random.default_rng(0)
    problem = build_problem(rng.normal(0, deviation, 40), np.eye(40)[np.arange(8000) % 40], rng)
    posterior = problem.fit(Prior(np.zeros(40), np.full(40, 0.3)), [slice(None)])
    assert low < posterior.prior_deviations[0] < high
