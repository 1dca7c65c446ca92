from dataclasses import replace

import numpy as np
import pytest

from core import conformal as cp
from core.sequential import TrainingConfig
from core.sequential.training.fitting import build_stage_plans
from tests.support.table_cohorts import build_cohort, build_synthetic_frame

UNKNOWN_FIELDS = [(), ("ct", "cn"), ("her2",), ("age", "tumour_size_mm", "cn", "er", "pr", "grade")]


@pytest.fixture(scope="module")
def population():
    return build_cohort(build_synthetic_frame(8000, feature_count=4))


def measure_coverage(population, config, cohort_count):
    """Return mean coverage [stage, mask, class] over disjoint training cohorts, and the class proportions."""
    test, coverage = population.sample[np.arange(7000, 8000)], []
    for seed in range(cohort_count):
        train = population.sample[np.arange(seed * 172, seed * 172 + 172)]
        for plan in build_stage_plans(config, population.fields):
            fitted, _ = plan.fit(train, seed)
            for fields in UNKNOWN_FIELDS:
                p_values = fitted.assess(test.inputs.hide_fields(fields), config.score, config.calibration).p_values
                covered = cp.is_covered(cp.prediction_sets(p_values, 0.1), test.labels)
                coverage.append([covered[test.labels == label].mean() for label in range(3)])
    return np.reshape(coverage, (cohort_count, 2, len(UNKNOWN_FIELDS), 3)).mean(axis=0), test.class_proportions


def test_split_calibration_covers_each_stage_and_mask(population):
    by_class, proportions = measure_coverage(population, TrainingConfig(), 30)
    assert 0.9 < (by_class @ proportions).min() <= (by_class @ proportions).max() < 0.98


def test_class_conditional_calibration_covers_every_class(population):
    by_class, _ = measure_coverage(population, TrainingConfig(calibration="class-conditional"), 15)
    assert by_class.min() > 0.87


def test_cross_conformal_coverage_is_near_nominal(population):
    by_class, proportions = measure_coverage(population, TrainingConfig(recipe="routine", calibration="cross"), 6)
    assert 0.87 < (by_class @ proportions).min() <= (by_class @ proportions).max() < 0.98


def test_calibration_excludes_patients_who_lack_a_field_that_the_mask_keeps():
    frame = build_synthetic_frame(210).drop(columns="her2")
    frame.loc[::3, "cn"] = None
    cohort = build_cohort(frame)
    fitted, _ = build_stage_plans(TrainingConfig(), cohort.fields)[0].fit(cohort.sample, 0)
    without_cn, with_cn = fitted.assess(cohort.sample.inputs[:2], "margin", "split").calibration_sizes[:, 0]
    assert without_cn == 60
    assert 30 < with_cn < 50


def test_quantile_floor_limits_undercoverage_from_a_biased_calibration_set(population):
    population = replace(population, sample=population.sample.hide_fields(["her2"]))
    train, test = population.sample[np.arange(200)], population.sample[np.arange(7000, 8000)]
    fitted, _ = build_stage_plans(TrainingConfig(), population.fields)[1].fit(train, 0)
    [fold] = fitted.folds
    sample = fold.calibration_sample
    is_correct = fold.predictor.predict_proba(sample.inputs).argmax(axis=1) == sample.labels
    biased = replace(fitted, folds=[replace(fold, calibration_sample=sample[is_correct])])

    def compute_coverage(stage):
        p_values = stage.assess(test.inputs, "margin", "split").p_values
        return cp.is_covered(cp.prediction_sets(p_values, 0.1), test.labels).mean()

    assert compute_coverage(replace(biased, as_published=True)) < 0.75
    assert compute_coverage(biased) > 0.83
