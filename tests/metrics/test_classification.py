import numpy as np
import pytest
from sklearn import metrics

from core.metrics.classification import (
    compute_auc,
    compute_confusion_matrix,
    compute_macro_f1,
    compute_proportion,
)


@pytest.mark.parametrize("seed", range(4))
def test_weighted_metrics_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels, predictions = rng.integers(3, size=(2, 80))
    scores, weights = rng.integers(10, size=80) / 10, rng.integers(4, size=(2, 80)).astype(float)
    actual = [
        compute_proportion(labels == predictions, weights=weights),
        compute_proportion(predictions == 2, labels == 2, weights),
        compute_macro_f1(labels, predictions, 3, weights),
        compute_auc(labels == 0, scores, weights),
    ]
    expected = [
        metrics.accuracy_score(labels, predictions, sample_weight=weights[1]),
        metrics.recall_score(labels, predictions, average=None, sample_weight=weights[1])[2],
        metrics.f1_score(labels, predictions, average="macro", sample_weight=weights[1]),
        metrics.roc_auc_score(labels == 0, scores, sample_weight=weights[1]),
    ]
    assert [values[1] for values in actual] == pytest.approx(expected)
    assert (compute_confusion_matrix(labels, predictions, 3) == metrics.confusion_matrix(labels, predictions)).all()
