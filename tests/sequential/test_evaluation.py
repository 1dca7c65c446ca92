from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from core.sequential import TrainingConfig
from core.sequential.evaluation.gate import EPSILON_GRID, decode_gate_decisions, encode_gate_decisions
from core.sequential.evaluation.results import load_evaluation
from core.sequential.evaluation.runner import run_evaluation, run_splits
from core.sequential.evaluation.variant import RetentionRule
from core.sequential.training.splits import TEST_PROPORTION, split_stratified
from tests.support.table_cohorts import build_cohort, build_synthetic_frame

ROUTINE = TrainingConfig(recipe="routine")


@pytest.fixture(scope="module")
def cohort():
    return build_cohort(build_synthetic_frame(240), "routine")


@pytest.fixture(scope="module")
def evaluation(cohort, tmp_path_factory):
    directory = tmp_path_factory.mktemp("evaluation")
    run_evaluation(cohort, directory / "work", ROUTINE, split_count=3).save(directory)
    return load_evaluation(directory)


def test_metrics_match_scikit_learn(evaluation):
    rows, variant = evaluation.predictions, evaluation.get_variant()
    retained = (rows[["p_pcr", "p_early", "p_advanced"]] > 0.1).sum(axis=1) == 1
    rows = rows.assign(final=rows["stage1_prediction"].where(retained, rows["stage2_prediction"]))
    splits = [split for _, split in rows.groupby("split")]
    expected_f1 = np.mean([f1_score(split["outcome"], split["final"], average="macro") for split in splits])
    expected_auc = np.mean([roc_auc_score(split["outcome"] == "pcr", split["stage2_prob_pcr"]) for split in splits])
    assert variant.estimate_macro_f1(variant.get_final_predictions(RetentionRule())).value == pytest.approx(expected_f1)
    assert variant.estimate_auc(2).value == pytest.approx(expected_auc)


def test_ordinal_sets_are_contiguous_supersets(evaluation):
    split, ordinal = (
        evaluation.get_variant(calibration=name).get_prediction_sets(2, 0.1) for name in ("split", "ordinal")
    )
    assert (split == [True, False, True]).all(axis=1).any()
    assert not (ordinal == [True, False, True]).all(axis=1).any()
    assert (ordinal >= split).all()


def test_gate_opens_with_signal_and_closes_with_shuffled_labels(cohort, evaluation, tmp_path):
    labels = np.random.default_rng(0).permutation(cohort.sample.labels)
    shuffled_cohort = replace(cohort, sample=replace(cohort.sample, labels=labels))
    shuffled, _ = run_splits(shuffled_cohort, ROUTINE, tmp_path, seeds=range(2))
    rule, gated_rule = RetentionRule(0.3, 2), RetentionRule(0.3, 2, gate=True)
    assert evaluation.get_variant().get_retained_mask(gated_rule).mean() > 0.2
    assert shuffled.get_variant().get_retained_mask(rule).mean() > 0.3
    assert not shuffled.get_variant().get_retained_mask(gated_rule).any()


def test_stored_gate_decisions_match_the_gate(model):
    out_of_sample = model.stage1_out_of_sample
    encoded = pd.Series(encode_gate_decisions(out_of_sample, ("age",)))
    rules = [(epsilon, tau) for epsilon in EPSILON_GRID[::3] for tau in (1, 2, 3)]
    expected = [[out_of_sample.is_gate_open(("age",), label, *rule) for label in range(3)] for rule in rules]
    assert [decode_gate_decisions(encoded, *rule).tolist() for rule in rules] == expected
    assert 0 < np.mean(expected) < 1


def test_rule_for_budget_meets_the_budget(evaluation):
    variant = evaluation.get_variant()
    assert (~variant.get_retained_mask(RetentionRule())).mean() > 0.3
    assert (~variant.get_retained_mask(variant.find_rule_for_budget(0.3, gate=False))).mean() <= 0.3


def test_predictions_are_independent_of_other_test_patients(tmp_path):
    cohort = build_cohort(build_synthetic_frame(150))
    inputs = cohort.sample.inputs
    others = split_stratified(cohort.sample.labels, TEST_PROPORTION, 0)[1][10:]
    features, field_values = inputs.features.copy(), inputs.field_values.copy()
    features[others] *= 50
    field_values[others] = field_values[others[::-1]]
    changed_sample = replace(cohort.sample, inputs=replace(inputs, features=features, field_values=field_values))
    before, after = (
        run_splits(replace(cohort, sample=sample), TrainingConfig(), tmp_path, seeds=[0])[0].predictions
        for sample in (cohort.sample, changed_sample)
    )
    assert "gate_open" in before
    pd.testing.assert_frame_equal(before[:10], after[:10])
    assert not before[10:].equals(after[10:])
