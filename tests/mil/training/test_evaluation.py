import numpy as np
import pytest

from core.mil.assessment import is_above_chance
from core.mil.training.evaluation import estimate_auc


@pytest.mark.parametrize("group_count", [3, 60])
def test_random_scores_are_rarely_above_chance(group_count):
    rng, labels = np.random.default_rng(0), np.arange(60) % 2
    groups = np.arange(60) * group_count // 60
    estimates = [estimate_auc(labels, rng.random(60), groups) for _ in range(300)]
    assert np.mean(list(map(is_above_chance, estimates))) < 0.05
    assert is_above_chance(estimate_auc(labels, labels + rng.normal(0, 0.5, 60), groups))
