import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

from core.sequential.estimator import TwoStageClassifier
from core.system.errors import InputError
from tests.support.table_cohorts import build_synthetic_frame


def build_dataset(patient_count=200, seed=0):
    frame = build_synthetic_frame(patient_count, seed=seed)
    return frame.drop(columns="outcome"), frame["outcome"]


@pytest.mark.parametrize("learner", ["logistic", "forest", "xgboost"])
def test_cross_validation_scores_above_chance(learner):
    scores = cross_val_score(TwoStageClassifier(learner=learner), *build_dataset(300), cv=2, scoring="f1_macro")
    assert scores.mean() > 0.5


def test_prediction_comes_from_the_deciding_stage():
    fitted, (x, _) = TwoStageClassifier().fit(*build_dataset()), build_dataset(seed=1)
    referred, sequential = fitted.refer(x), fitted.predict(x)
    assert (referred == (fitted.predict_set(x).sum(axis=1) != 1)).all()
    assert 0 < referred.mean() < 1
    assert (sequential == fitted.classes_[fitted.predict_p(x).argmax(axis=1)])[~referred].all()
    assert (sequential == fitted.set_params(tau=0).predict(x))[referred].all()
    assert fitted.predict_proba(x).sum(axis=1) == pytest.approx(np.ones(len(x)))


def test_clone_is_deterministic_and_accepts_numeric_labels():
    x, y = build_dataset()
    original = TwoStageClassifier(recipe="routine", random_state=3)
    with pytest.raises(NotFittedError):
        original.predict(x)
    labels = y.map({"pcr": 10, "early": 2, "advanced": 5})
    predictions = original.fit(x, labels).predict(x)
    assert (predictions == clone(original).fit(x, labels).predict(x[x.columns[::-1]])).all()
    assert (predictions == labels).mean() > 0.5


def test_rare_class_and_missing_column_are_named_in_errors():
    x, y = build_dataset()
    with pytest.raises(InputError, match="texture_3"):
        TwoStageClassifier().fit(x, y).predict(x.drop(columns="texture_3"))
    rare = np.where(np.arange(len(y)) < 2, "advanced", y.replace("advanced", "early"))
    with pytest.raises(InputError, match="advanced is too rare: 2 patients"):
        TwoStageClassifier().fit(x, rare)


@pytest.mark.parametrize("interval", [2, 20])
def test_staged_and_unstaged_residual_labels_are_rejected(interval):
    x, y = build_dataset()
    with pytest.raises(InputError, match="y has the classes advanced, early, pcr, residual"):
        TwoStageClassifier().fit(x, y.mask((y != "pcr") & (y.index % interval == 0), "residual"))
