"""Tests on the public Duke cohort."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

from core import conformal as cp
from core.sequential import TrainingConfig, predict
from core.sequential.model.feature_ranges import FeatureRanges
from core.sequential.training.fitting import build_stage_plans
from core.sequential.training.splits import split_stratified
from core.tables import read_frame
from tests.support.table_cohorts import build_cohort


@pytest.fixture(scope="module")
def cohort(duke):
    return build_cohort(duke)


def test_shuffled_outcomes_give_chance_accuracy_and_nominal_coverage(cohort):
    scores = []
    for seed in range(8):
        sample = replace(cohort.sample, labels=np.random.default_rng(seed).permutation(cohort.sample.labels))
        train, test = (sample[rows] for rows in split_stratified(sample.labels, 0.3, seed))
        for plan in build_stage_plans(TrainingConfig(), cohort.fields):
            assessment = plan.fit(train, seed)[0].assess(test.inputs, "margin", "split")
            recall = balanced_accuracy_score(test.labels, assessment.predictions)
            scores.append((recall, cp.is_covered(cp.prediction_sets(assessment.p_values, 0.1), test.labels).mean()))
    balanced_accuracy, coverage = np.reshape(scores, (8, 2, 2)).mean(axis=0).T
    np.testing.assert_allclose(balanced_accuracy, 1 / 3, atol=0.06)
    assert coverage.min() > 0.88


def test_at_most_one_percent_of_held_out_patients_are_blocked(cohort, shared_data):
    features, names, blocked_count = cohort.sample.inputs.features, cohort.feature_names, 0
    for seed in range(25):
        train, test = split_stratified(cohort.sample.labels, 0.3, seed)
        blocked_count += len(FeatureRanges.fit(features[train], names).find_problems(features[test], names, test))
    assert blocked_count <= 0.01 * 25 * 72

    all_patients = pd.read_excel(shared_data / "duke" / "Imaging_Features.xlsx", engine="calamine")
    results = predict(read_frame(all_patients[~all_patients["Patient ID"].isin(cohort.patients["patient_id"])]))
    assert len(results) == 682
    assert np.mean([result.status == "blocked" for result in results]) <= 0.01


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda features: features.set_axis(np.random.default_rng(0).permutation(features.columns), axis=1),
        lambda features: features.set_axis(np.roll(features.columns, 1), axis=1),
        lambda features: features * 10,
        lambda features: (features - features.mean()) / features.std(),
        lambda features: features.assign(BreastVol=features["BreastVol"] / 1000),
        lambda features: features.assign(TumorMajorAxisLength_mm=features["TumorMajorAxisLength_mm"] / 1000),
    ],
    ids=["shuffled", "shifted", "scaled", "z-scored", "millilitres", "metres"],
)
def test_corrupted_features_block_every_row(duke, cohort, corrupt):
    frame = corrupt(duke[list(cohort.feature_names)].copy()).copy().assign(patient_id=duke["patient_id"])[:60]
    assert {result.status for result in predict(read_frame(frame))} == {"blocked"}


def test_features_alone_refer_every_patient(duke, cohort):
    results = predict(read_frame(duke[["patient_id", *cohort.feature_names]]))
    assert {result.status for result in results} == {"referred"}
