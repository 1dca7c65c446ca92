import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from core.metrics.classification import compute_auc
from core.metrics.intervals import Estimate, bootstrap_metric, estimate_delong_auc, estimate_proportion


def test_repeated_patients_do_not_narrow_interval():
    is_success, patient_indices = np.arange(40) % 4 > 0, np.arange(40)
    estimate = estimate_proportion(is_success, np.ones(40, bool), patient_indices)
    assert estimate == estimate_proportion(np.tile(is_success, 25), np.ones(1000, bool), np.tile(patient_indices, 25))
    assert estimate.low < 0.65 < 0.85 < estimate.high


def test_interval_without_failures_has_wilson_lower_bound():
    all_rows = np.ones(10, bool)
    assert estimate_proportion(all_rows, all_rows, np.arange(10)).low == pytest.approx(0.722, abs=0.001)


def test_delong_interval_agrees_with_scikit_learn_and_the_bootstrap():
    generator = np.random.default_rng(0)
    is_positive = generator.random(400) < 0.3
    scores = (generator.normal(size=400) + is_positive).round(1)
    estimate = estimate_delong_auc(is_positive, scores)
    expected = bootstrap_metric(lambda weights: compute_auc(is_positive, scores, weights), np.arange(400))
    assert estimate.value == pytest.approx(roc_auc_score(is_positive, scores))
    assert (estimate.low, estimate.high) == pytest.approx((expected.low, expected.high), abs=0.01)


def test_delong_interval_is_wide_for_a_small_separated_sample():
    estimate = estimate_delong_auc(np.arange(6) > 2, np.arange(6.0))
    assert estimate.value == 1
    assert estimate.low < 0.5


def test_formatted_interval_never_repeats_a_bound():
    assert Estimate(1, 0.9985, 1).format_percent() == "100% (99.9% to 100.0%)"
    assert str(Estimate(0.5, 0.5, 0.5)) == "0.500"
