import pickle
import time

import numpy as np
import pytest

from core import conformal as cp
from core.sequential import TrainingConfig, explain, predict
from core.sequential.model.inputs import FieldEncoding, Inputs, Sample
from core.sequential.model.preprocessing import Term
from core.sequential.training.fitting import StagePlan
from core.sequential.training.mask_selection import STAGE2_MASK_BUDGET
from core.sequential.validation import recalibrate_model, validate
from core.tables import read_frame
from tests.support.table_cohorts import build_cohort, build_saved_model, build_synthetic_frame


def build_sample(patient_count, field_count, seed=0):
    """Numeric fields x0, x1, ..., of which the first two are strong and the others weak."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(patient_count, field_count))
    labels = values @ [2, 1.5, *[0.4] * (field_count - 2)] + rng.logistic(size=patient_count) > 0
    encoding = FieldEncoding(tuple(f"x{index}" for index in range(field_count)), {})
    return Sample(Inputs(np.empty((patient_count, 0)), values, encoding), labels.astype(int), 2)


def fit_stage(sample, mask_budget=STAGE2_MASK_BUDGET, seed=0):
    terms = tuple(map(Term, sample.inputs.encoding.fields))
    return StagePlan(TrainingConfig(recipe="routine"), terms, mask_budget).fit(sample, seed)[0]


def test_model_size_and_time_grow_at_most_linearly_with_the_field_count():
    fit_stage(build_sample(60, 2))  # Keeps import time out of the measurement.
    sizes, seconds = [], []
    for field_count in (10, 20, 80):
        start = time.process_time()
        stage = fit_stage(build_sample(200, field_count)).calibrate("margin", "split")
        seconds.append((time.process_time() - start) / field_count)
        sizes.append(len(pickle.dumps(stage)) / field_count)
    assert sizes == sorted(sizes, reverse=True)
    assert max(seconds) < 3 * seconds[0]


def test_every_patient_gets_the_smallest_superset_and_influential_fields_are_kept():
    masks = fit_stage(build_sample(600, 20)).masks
    missing = np.random.default_rng(0).random((500, 20)) < np.linspace(0, 1, 500)[:, None]
    assigned = masks.hidden[masks.find_indices(missing)]
    assert (assigned >= missing).all()
    assert (assigned > missing).any()
    assert (assigned[:, :2] == missing[:, :2]).all()
    assert (masks.find_indices(masks.hidden) == np.arange(len(masks))).all()
    assert masks.get_hidden_fields(masks.find_index(["x13"])) == ("x13",)


def test_frequent_masks_are_calibrated_exactly_and_rare_ones_are_not_stored():
    sample = build_sample(300, 20)
    frequent, rare = np.arange(20) % 2 == 1, np.arange(20) % 3 == 0
    sample.inputs.field_values[:200, frequent] = np.nan
    sample.inputs.field_values[-5:, rare] = np.nan
    masks = fit_stage(sample, mask_budget=64).masks
    assert [(masks.hidden == mask).all(axis=1).any() for mask in (frequent, rare)] == [True, False]


def test_coverage_holds_for_masks_outside_the_family():
    test, coverage = build_sample(1000, 16, seed=1000), []
    unknown_sets = [("x3", "x8", "x12"), ("x0", "x5", "x9"), tuple(f"x{index}" for index in range(1, 16, 2))]
    for seed in range(25):
        fitted = fit_stage(build_sample(350, 16, seed), mask_budget=64, seed=seed)
        for fields in unknown_sets:
            p_values = fitted.assess(test.inputs.hide_fields(fields), "margin", "split").p_values
            coverage.append(cp.is_covered(cp.prediction_sets(p_values, 0.1), test.labels).mean())
    assert len(fitted.masks.get_hidden_fields(fitted.masks.find_index(unknown_sets[2]))) > len(unknown_sets[2])
    assert np.reshape(coverage, (25, 3)).mean(axis=0) == pytest.approx(0.915, abs=0.03)


def test_calibrating_only_the_needed_masks_gives_the_same_p_values():
    fitted, inputs = fit_stage(build_sample(200, 12), mask_budget=64), build_sample(40, 12, seed=1).inputs
    inputs = inputs.apply_masks(inputs.encoding.fields, np.random.default_rng(0).random((40, 12)) < 0.2)
    expected = fitted.calibrate("margin", "split").assess(inputs).p_values
    assert (fitted.assess(inputs, "margin", "split").p_values == expected).all()


@pytest.mark.parametrize("recalibrated", [False, True])
def test_bounded_model_ignores_masked_fields_and_says_so(tmp_path, monkeypatch, recalibrated):
    for module in ("training.fitting", "validation.recalibration"):
        monkeypatch.setattr(f"core.sequential.{module}.STAGE1_MASK_BUDGET", 4)
    model = build_saved_model(
        build_cohort(build_synthetic_frame(150), "routine"), tmp_path, TrainingConfig(recipe="routine")
    )
    if recalibrated:
        model, _ = recalibrate_model(validate(read_frame(build_synthetic_frame(100, seed=2)), model))
    masks = model.stage1.masks
    assert len(masks) < 16
    assert set(model.stage1_out_of_sample.mask_indices) == set(range(len(masks)))

    # The family has one chain, so the two most influential fields are hidden only together with all the others.
    weakest = set(next(masks.get_hidden_fields(index) for index in range(len(masks)) if masks.hidden[index].sum() == 2))
    frame = build_synthetic_frame(1)[["patient_id", *weakest]]
    results = [predict(read_frame(frame.assign(**values)), model)[0] for values in ({}, {min(weakest): None})]
    assert results[0].stage1.p_values == results[1].stage1.p_values
    assert "Stage 1's set and probabilities do not use" in results[0].notices[0]
    explanation = explain(read_frame(frame), model, results[0])
    assert [item.amount for item in explanation.contributions] == pytest.approx([0] * 4, abs=1e-9)
