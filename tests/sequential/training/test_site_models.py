"""What a site's own model does with subtypes, further biopsy results and the regimen."""

import numpy as np
import pytest

from core import conformal as cp
from core.sequential import TrainingConfig
from core.sequential.training.cohort import Cohort
from core.sequential.training.fitting import build_stage_plans
from core.sequential.training.provenance import describe_provenance
from core.tables import read_frame
from tests.support.pooled_cohorts import generate_hospitals

CONFIG = TrainingConfig(recipe="routine")


@pytest.fixture(scope="module")
def frame():
    return generate_hospitals(2, 3000, hospital_deviation=0)[0]


@pytest.fixture(scope="module")
def population(frame):
    return Cohort.from_table(read_frame(frame), "routine")


def test_sets_cover_each_subtype_and_hold_the_most_probable_class(population):
    test, coverage = population.sample[np.arange(0, 6000, 2)], []
    for seed in range(6):
        train = population.sample[np.arange(2 * seed + 1, 6000, 16)]
        for plan in build_stage_plans(CONFIG, population.fields):
            assessment = plan.fit(train, seed)[0].assess(test.inputs, "margin", "split")
            sets = cp.prediction_sets(assessment.p_values, 0.1)
            assert cp.is_covered(sets, assessment.probabilities.argmax(axis=1)).all()
            coverage.append(
                [cp.is_covered(sets, test.labels)[test.inputs.subtypes == code].mean() for code in range(4)]
            )
    assert np.reshape(coverage, (6, 2, 4)).mean(axis=0).min() > 0.885


def test_stage_2_learns_from_ki67_hr_and_the_regimen(population):
    stage1_plan, stage2_plan = build_stage_plans(CONFIG, population.fields)
    fitted, inputs = stage2_plan.fit(population.sample[np.arange(0, 6000, 4)], 0)[0], population.sample.inputs

    def compute_brier(hidden_fields):
        probabilities = fitted.assess(inputs.hide_fields(hidden_fields), "margin", "split").probabilities
        return np.mean((probabilities[:, 1] - population.sample.labels) ** 2)

    assert set(stage1_plan.fields) == {"age", "ct", "cn"}
    for field in ("ki67_percent", "hr", "regimen"):
        assert compute_brier([field]) > compute_brier([]) + 0.001, field


def test_terms_follow_the_cohort_column_and_not_the_identifiers(frame):
    def get_credit(**columns):
        return describe_provenance(Cohort.from_table(read_frame(frame[:200].assign(**columns)), "routine"))["credit"]

    assert "CC BY-NC 4.0" in get_credit(cohort="Duke")
    assert "CC BY-NC" not in get_credit(patient_id=[f"Breast_MRI_{number:03d}" for number in range(200)])
