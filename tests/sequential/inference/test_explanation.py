from dataclasses import replace

import numpy as np
import pytest

from core.sequential import TrainingConfig, explain, load_model, predict
from core.sequential.inference.examples import build_example_patients
from core.sequential.inference.feature_names import format_feature_name
from core.sequential.model.learners import LEARNERS
from core.sequential.training.cohort import Cohort
from core.sequential.training.fitting import build_stage_plans
from core.tables import read_frame
from tests.support.table_cohorts import build_synthetic_frame

HYPERPARAMETERS = {"C": 1.0, "trees": 20, "max_depth": 3, "min_samples_leaf": 2, "learning_rate": 0.3}


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("class_count", [2, 3])
def test_shap_values_sum_to_the_output_with_correct_axes(name, class_count):
    x = np.random.default_rng(0).normal(size=(200, 3))
    y = np.where(x[:, 0] > 0.5, class_count - 1, np.arange(200) % (class_count - 1))
    learner = LEARNERS[name].fit(x, y, HYPERPARAMETERS, 0)
    patients = np.array([[0.0, 0, 0], [2, 0, 0], [0, 0, 0]])
    values, base = learner.compute_shap_values(patients)
    np.testing.assert_allclose(values.sum(axis=1) + base, learner.predict_output(patients), atol=1e-5)
    assert np.unravel_index(values.argmax(), values.shape) == (1, 0, class_count - 1)


def test_logistic_regression_matches_scikit_learn_and_shap():
    import shap
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(60, 4)), rng.integers(3, size=60)
    for labels in (y % 2, y):
        learner = LEARNERS["logistic"].fit(x, labels, HYPERPARAMETERS, 0)
        reference = LogisticRegression(class_weight="balanced").fit(x, labels)
        np.testing.assert_allclose(learner.predict_proba(x), reference.predict_proba(x))
    np.testing.assert_allclose(learner.compute_shap_values(x)[0], shap.LinearExplainer(reference, x).shap_values(x))


@pytest.mark.parametrize(
    "config", [*(TrainingConfig(learner=name) for name in LEARNERS), TrainingConfig(calibration="cross")], ids=str
)
def test_informative_feature_leads_under_its_original_name(model, config):
    frame = build_synthetic_frame(150, feature_count=30)[
        ["patient_id", "outcome", *(f"texture_{index}" for index in range(30))]
    ]
    signal = np.random.default_rng(0).normal(50 + 20 * (frame["outcome"] == "advanced"), 8)
    frame.insert(1, "Uptake<20 [mm3]", signal)
    frame.insert(1, "Empty", np.nan)
    frame.insert(3, "Flat", 1.0)
    table = read_frame(frame)
    cohort = Cohort.from_table(table, features=["Uptake<20 [mm3]", "Flat", *frame.filter(like="texture")])
    assert "Column Flat is the same for everyone and is not used." in cohort.exclusion_notes

    stage = build_stage_plans(config, cohort.fields)[0].fit(cohort.sample, 0)[0].calibrate("margin", config.calibration)
    fitted = replace(model, stage1=stage, feature_names=cohort.feature_names)
    [result] = predict(read_frame(build_synthetic_frame(1).drop(columns=["er", "pr", "her2", "grade"])), model)
    explanation = explain(table.take([signal.argmax()]), fitted, result, "advanced")
    assert (explanation.contributions[0].label, explanation.contributions[0].amount > 0) == ("Uptake<20 [mm3]", True)
    assert explanation.base + sum(item.amount for item in explanation.contributions) == pytest.approx(
        explanation.output, abs=1e-5
    )


def test_unknown_field_contributes_nothing(model):
    patient = read_frame(build_synthetic_frame(1, seed=3)).with_fields(0, {"cn": None, "her2": "positive"})
    explanation = explain(patient, model, predict(patient, model)[0], "pcr")
    amounts = {str(item): item.amount for item in explanation.contributions}
    assert amounts["cN: unknown"] == pytest.approx(0)
    assert [label for label in amounts if "HER2" in label] == [f"Receptors: {patient.fields['subtype'][0]}"]


@pytest.mark.parametrize("learner", ["logistic", "xgboost"])
def test_two_class_output_is_the_log_odds(model, learner):
    frame = build_synthetic_frame(150).assign(
        outcome=lambda rows: rows["outcome"].where(rows["outcome"] == "pcr", "residual")
    )
    table = read_frame(frame)
    cohort, patient = Cohort.from_table(table), table.take([0])
    stage = build_stage_plans(TrainingConfig(learner=learner), cohort.fields)[0].fit(cohort.sample, 0)[0]
    fitted = replace(model, stage1=stage.calibrate("margin", "split"), classes=cohort.classes)
    explanation = explain(patient, fitted, replace(predict(patient, model)[0], stage2=None), "pcr")
    [(pcr, residual)] = fitted.stage1.predictors[0].predictor.predict_proba(model.encode_table(patient))
    assert (explanation.unit, explanation.output) == ("log-odds", pytest.approx(np.log(pcr / residual), abs=1e-4))


@pytest.mark.parametrize("name", ["routine", "radiomics", None])
def test_receptors_are_one_contribution_with_the_direction_of_their_subtype(model, name):
    model = load_model(name) if name else model
    patient = build_example_patients(model).take([0])
    for status, subtype, sign in (("negative", "triple-negative", 1), ("positive", "HR+/HER2-", -1)):
        patient = patient.with_fields(0, {"er": status, "pr": status, "her2": "negative"})
        contributions = explain(patient, model, predict(patient, model)[0], "pcr").contributions
        [receptors] = [item for item in contributions if item.label in ("Receptors", "ER", "PR", "HER2", "Subtype")]
        assert (str(receptors), np.sign(receptors.amount)) == (f"Receptors: {subtype}", sign)


def test_duke_features_have_distinct_readable_names():
    names = [format_feature_name(name) for name in load_model("radiomics").feature_names]
    assert len(set(names)) == 529
    assert not [name for name in names if "_" in name]
    assert format_feature_name("wavelet-LLH_glcm_JointEntropy") == "Joint Entropy (glcm, wavelet-LLH)"
