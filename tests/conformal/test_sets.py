import numpy as np
import pytest

from core.conformal import (
    check_epsilon,
    check_tau,
    compute_set_metrics,
    confidence,
    credibility,
    forced_prediction,
    is_retained,
    is_retained_size,
    p_values,
    prediction_sets,
)
from core.system.errors import InputError


@pytest.mark.parametrize(("epsilon", "score"), [(0.05, 19), (1 - 0.95, 19), (0.1, 18), (1 - 0.9, 18)])
def test_p_value_equal_to_epsilon_is_excluded(epsilon, score):
    p = p_values(np.arange(19.0), np.array([[score, score - 1]]))
    assert p[0, 0] == pytest.approx(epsilon)
    assert prediction_sets(p, epsilon).tolist() == [[False, True]]


def test_forced_prediction_breaks_tie_by_lower_score():
    p, scores = np.array([[0.4, 0.4, 0.1]]), np.array([[0.52, 0.48, 0.9]])
    assert forced_prediction(p, scores).tolist() == [1]
    assert (confidence(p)[0], credibility(p)[0]) == (0.6, 0.4)


@pytest.mark.parametrize(("tau", "retained_sizes"), [(0, []), (1, [1]), (2, [1, 2])])
def test_only_nonempty_sets_up_to_tau_are_retained(tau, retained_sizes):
    sets = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [1, 1, 1]], dtype=bool)
    assert np.flatnonzero(is_retained(sets, tau)).tolist() == retained_sizes
    assert [size for size in range(4) if is_retained_size(size, tau)] == retained_sizes


@pytest.mark.parametrize("epsilon", [0, 1, 1.5, float("nan")])
def test_epsilon_outside_open_unit_interval_is_rejected(epsilon):
    with pytest.raises(InputError, match=f"got {epsilon:g}"):
        check_epsilon(epsilon)


@pytest.mark.parametrize("tau", [-1, 1.5, 4])
def test_tau_outside_class_count_is_rejected(tau):
    with pytest.raises(InputError, match=f"got {tau}"):
        check_tau(tau, 3)


def test_set_metrics_match_worked_example():
    sets = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0], [1, 1, 1]], dtype=bool)
    assert compute_set_metrics(sets, np.array([0, 0, 2, 1, 2])) == pytest.approx(
        {
            "coverage": 0.6,
            "empty_rate": 0.2,
            "multiple_rate": 0.4,
            "single_rate": 0.4,
            "single_coverage": 0.5,
            "true_single_rate": 0.2,
        }
    )
