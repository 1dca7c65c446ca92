import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from core.metrics.probability_calibration import (
    apply_platt_scaling,
    apply_probability_calibration,
    fit_calibration_slopes,
    fit_platt_scaling,
    fit_probability_calibration,
)


@pytest.fixture
def overconfident():
    """Log odds, probabilities, and binary outcomes whose true slope is 0.5."""
    rng = np.random.default_rng(0)
    log_odds = rng.normal(0.5, 2, 400)
    y_true = rng.random(400) < 1 / (1 + np.exp(0.7 - 0.5 * log_odds))
    return log_odds, 1 / (1 + np.exp(-log_odds)), y_true


def fit_reference(x, y, weights):
    fitted = LogisticRegression(alpha=1e-9, tol=1e-10).fit(x[:, None], y, sample_weight=weights)
    return fitted.coef_[0, 0], fitted.intercept_[0]


def test_calibration_corrects_class_weights_and_overconfidence_without_reversing_the_ranking():
    rng = np.random.default_rng(0)
    expected = rng.dirichlet([6, 12, 3], 6000)
    labels = (rng.random((6000, 1)) > expected.cumsum(axis=1)).sum(axis=1)
    distorted = np.array([(expected / [2, 4, 1]) ** power for power in (1.5, -1)])
    distorted /= distorted.sum(axis=-1, keepdims=True)
    slopes, offsets = fit_probability_calibration(distorted, labels)
    calibrated = apply_probability_calibration(distorted, slopes[:, None], offsets[:, None])
    assert np.abs(calibrated[0] - expected).mean() < 0.01
    assert slopes[1] > 0
    np.testing.assert_allclose(calibrated[1].mean(axis=0), expected.mean(axis=0), atol=0.015)


def test_weighted_calibration_slopes_match_scikit_learn(overconfident):
    log_odds, probabilities, y_true = overconfident
    weights = np.random.default_rng(1).poisson(1, (300, 400)).astype(float)
    slopes = fit_calibration_slopes(y_true, probabilities, weights)
    for row in (0, 150, 299):
        assert slopes[row] == pytest.approx(fit_reference(log_odds, y_true, weights[row])[0], rel=1e-4)


def test_calibration_slope_is_nan_for_a_single_class(overconfident):
    assert np.isnan(fit_calibration_slopes(np.ones(400, bool), overconfident[1], np.ones((2, 400)))).all()


def test_platt_scaling_matches_scikit_learn_on_smoothed_targets(overconfident):
    log_odds, probabilities, y_true = overconfident
    targets = np.where(y_true, (y_true.sum() + 1) / (y_true.sum() + 2), 1 / ((~y_true).sum() + 2))
    expected = fit_reference(np.tile(log_odds, 2), np.repeat([1, 0], 400), np.concatenate([targets, 1 - targets]))
    assert fit_platt_scaling(y_true.astype(int), probabilities) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("signal", [-1, 0], ids=["reversed", "constant"])
def test_platt_scaling_without_signal_gives_the_base_rate(overconfident, signal):
    _, probabilities, y_true = overconfident
    probabilities = 0.5 + signal * (probabilities - 0.5)
    calibrated = apply_platt_scaling(probabilities, *fit_platt_scaling(y_true.astype(int), probabilities))
    np.testing.assert_allclose(calibrated, y_true.mean(), atol=0.005)


def test_platt_scaling_of_separated_classes_stops_at_the_smoothed_targets():
    labels = np.repeat([0, 1], 8)
    calibrated = apply_platt_scaling(labels.astype(float), *fit_platt_scaling(labels, labels.astype(float)))
    np.testing.assert_allclose(calibrated, np.where(labels, 0.9, 0.1), atol=1e-4)
