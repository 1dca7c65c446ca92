import numpy as np
import pytest

from core.reports.charts import ReliabilityCurve, compute_net_benefit, compute_reliability_curve, plot_reliability


def test_reliability_bins_are_equal_sized_and_ordered_by_probability():
    probabilities = np.arange(12)[::-1] / 12
    curve = compute_reliability_curve("model", probabilities, probabilities > 0.7)
    assert curve.predicted == pytest.approx(np.arange(0.5, 12, 2) / 12)
    assert curve.observed == [0, 0, 0, 0, 0.5, 1]


def test_reliability_chart_draws_intervals_and_escapes_names():
    _, trace = plot_reliability([ReliabilityCurve("<b>", [0.2], [0.3], [(0.1, 0.7)])]).data
    assert trace.name == "&lt;b&gt;"
    assert (*trace.error_y.arrayminus, *trace.error_y.array) == pytest.approx((0.2, 0.4))


def test_net_benefit_weights_false_positives_by_the_threshold_odds():
    y_pred, y_true = np.array([True, True, True, False]), np.array([True, True, False, True])
    assert compute_net_benefit(y_pred, y_true, 0.2) == pytest.approx(2 / 4 - 1 / 4 * 0.25)


def test_reliability_curve_keeps_equal_probabilities_in_one_bin():
    probabilities, y_true = np.repeat([0.1, 0.5], 60), np.tile(np.arange(60) < 15, 2)
    curve = compute_reliability_curve("model", probabilities, y_true, is_independent=True)
    assert curve.predicted == pytest.approx([0.1, 0.5])
    assert curve.observed == [0.25, 0.25]
    assert curve.intervals[0] == pytest.approx((0.158, 0.372), abs=0.001)
