import numpy as np

from core.conformal import FAILURE_PROBABILITY, certified_error, compute_min_certification_size
from tests.support.probabilities import draw_miscalibrated_probabilities


def test_certified_error_bounds_error_rate_of_retained_patients():
    rng, trial_count = np.random.default_rng(4), 200
    labels, probabilities = draw_miscalibrated_probabilities(rng, 40_000, prior=(0.4, 0.4, 0.4))
    top_probabilities, is_correct = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    error_target = (~is_correct)[top_probabilities >= 0.7].mean() - 0.002
    error_rates = []
    for _ in range(trial_count):
        rows = rng.integers(len(labels), size=3000)
        retained = certified_error(top_probabilities[rows], is_correct[rows], top_probabilities) <= error_target
        if retained.any():
            error_rates.append((~is_correct)[retained].mean())
    assert len(error_rates) >= 20
    assert np.sum(np.array(error_rates) > error_target) <= FAILURE_PROBABILITY * trial_count


def test_error_target_is_first_certified_at_min_certification_size():
    min_size = compute_min_certification_size(0.2)
    bounds = [
        certified_error(np.ones(size), np.ones(size, bool), np.ones(1))[0] for size in (0, min_size - 1, min_size)
    ]
    assert bounds[0] == 1
    assert bounds[1] > 0.2 >= bounds[2]
