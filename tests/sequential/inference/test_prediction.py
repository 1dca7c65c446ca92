import json

import numpy as np
import pytest

from core.datasets.examples import EXAMPLES
from core.sequential import PatientResult, choose_model, describe_used_columns, load_model, predict
from core.sequential.inference.examples import build_example_patients
from core.sequential.inference.pooled_projection import project_features
from core.system.errors import InputError
from core.tables import read_frame
from tests.support.table_cohorts import build_synthetic_frame

PATHOLOGY = ["er", "pr", "her2", "grade"]


def build_patients(count=60, without=()):
    return build_synthetic_frame(count, seed=1).drop(columns=list(without))


def test_status_follows_the_retention_rule(model):
    before = predict(read_frame(build_patients(200, PATHOLOGY)), model)
    assert {result.status for result in before} == {"retained", "referred"}
    for result in before:
        assert result.stage2 is None
        assert result.stage1.set == tuple(name for name, p in result.stage1.p_values.items() if p > 0.1)
        assert result.prediction == (result.stage1.set[0] if result.status == "retained" else None)
        assert (result.referral_reason == "wide_set") == (len(result.stage1.set) > 1)
        assert sum(result.stage1.probabilities.values()) == pytest.approx(1)
    for result in predict(read_frame(build_patients()), model):
        assert (result.status, result.prediction) == ("complete", result.stage2.best_fit)


def test_stage_1_ignores_pathology_outcome_and_extra_columns(model):
    full = build_patients()
    altered = full.assign(er="positive", her2="negative", grade=1, outcome="pcr", Ki67=80, ypT=3)
    tables = (full, altered, full.drop(columns=[*PATHOLOGY, "outcome"]))
    first, second, third = ([result.stage1 for result in predict(read_frame(frame), model)] for frame in tables)
    assert first == second == third


def test_results_are_deterministic_and_independent_of_the_batch(model):
    table = read_frame(build_patients(40))
    results = predict(table, model)
    assert results == predict(table, model)
    assert results == [predict(table.take([index]), model)[0] for index in range(40)]


def test_results_round_trip_through_json(model):
    frame = build_patients(6)
    frame.loc[:2, PATHOLOGY] = None
    frame.loc[5, "age"] = 400
    results = predict(read_frame(frame), model)
    assert [PatientResult.from_json(json.loads(json.dumps(result.to_json()))) for result in results] == results


def test_pending_her2_is_unknown_not_negative(model):
    table = read_frame(build_patients(1))
    pending, unknown, negative = (
        predict(table.with_fields(0, {"her2": status}), model)[0].stage2 for status in ("pending", None, "negative")
    )
    assert pending == unknown
    assert pending.probabilities != negative.probabilities


def test_small_epsilon_gives_full_sets_with_a_notice(model):
    [result] = predict(read_frame(build_patients(1)), model, epsilon=0.001)
    assert len(result.stage1.set) == 3
    assert "needs 999 calibration patients" in result.notices[0]


def test_empty_set_is_referred(model):
    results = predict(read_frame(build_patients(60, PATHOLOGY)), model, epsilon=0.9, tau=3)
    empty = [result for result in results if not result.stage1.set]
    assert empty
    assert {(result.status, result.statement.headline) for result in empty} == {
        ("referred", "No outcome fits this patient.")
    }


@pytest.mark.parametrize("rule", [{"epsilon": 0}, {"epsilon": 10}, {"epsilon": float("nan")}, {"tau": 4}])
def test_invalid_epsilon_or_tau_is_rejected(model, rule):
    with pytest.raises(InputError, match="must be"):
        predict(read_frame(build_patients(1)), model, **rule)


def test_referral_names_the_helpful_unknown_field(model):
    results = predict(read_frame(build_patients(20, [*PATHOLOGY, "cn"])), model)
    assert all("Adding cN" in result.referral.detail for result in results if result.status == "referred")
    assert any(result.status == "referred" for result in results)


@pytest.mark.parametrize(
    ("invalid_values", "message"),
    [
        ({f"texture_{k}": np.nan for k in range(8)}, "Row 4: 8 of the 12 features are blank or absent"),
        ({f"texture_{k}": 5000.0 for k in range(12)}, "Row 4: 12 of the 12 features are far from"),
        ({"texture_3": 2e12}, "Row 4, column texture_3: 2e+12 is far outside"),
        ({"texture_3": np.inf}, "texture_3"),
        ({"age": 480}, "age"),
    ],
)
def test_invalid_row_is_blocked_without_affecting_others(model, invalid_values, message):
    clean = build_patients(5)
    corrupted = clean.copy()
    corrupted.loc[2, list(invalid_values)] = list(invalid_values.values())
    expected, results = (predict(read_frame(frame), model) for frame in (clean, corrupted))
    blocked = results.pop(2)
    assert (blocked.status, blocked.stage1, blocked.prediction) == ("blocked", None, None)
    assert message in " ".join(blocked.problems)
    assert results == expected[:2] + expected[3:]


def test_both_rows_of_a_duplicate_identifier_are_blocked(model):
    frame = build_patients(3).assign(patient_id=["007", "7", "007"])
    assert [result.status for result in predict(read_frame(frame), model)] == ["blocked", "complete", "blocked"]


def test_row_is_blocked_only_if_it_has_neither_stage_1_fields_nor_receptors():
    frame = build_patients(2)[["patient_id", "er", "texture_1"]].assign(er=["positive", None])
    with_receptor, empty = predict(read_frame(frame))
    assert (with_receptor.status, empty.status) == ("complete", "blocked")
    assert "nothing to predict from" in empty.problems[0]


def test_shipped_model_is_chosen_by_available_features():
    assert choose_model(build_example_patients()).name == "radiomics"
    assert choose_model(read_frame(build_patients(2))).name == "routine"


@pytest.mark.parametrize("name", ["radiomics", "routine"])
def test_examples_are_referred_then_settled_or_uncertain(name):
    shipped = load_model(name)
    table = build_example_patients(shipped)
    assert [result.status for result in predict(table, shipped)] == ["referred"] * 3
    for index, example in enumerate(EXAMPLES):
        table = table.with_fields(index, example.biopsy)
    _, certain, uncertain = predict(table, shipped)
    assert len(certain.stage2.set) < len(uncertain.stage2.set)


def test_partial_pathology_cannot_bypass_the_gate_and_is_provisional(model):
    table = read_frame(build_patients(1, PATHOLOGY))
    assert predict(table.with_fields(0, {"histology": "ductal"}), load_model("routine"))[0].stage2 is None
    [result] = predict(table.with_fields(0, {"er": "negative"}), model)
    assert result.provisional
    assert result.conclusion.evidence.startswith("Accuracy was measured with PR, HER2 and grade known")


def test_only_fields_used_by_the_model_block_a_row(model):
    table = read_frame(build_patients(2).assign(menopause=["sometimes", "pre"]))
    assert [result.status for result in predict(table, model)] == ["blocked", "complete"]
    assert [result.status for result in predict(table, load_model("routine"))] == ["complete", "complete"]


def test_too_few_features_select_the_routine_model():
    table = read_frame(build_example_patients().to_frame().iloc[:, :350])
    assert {(result.model, result.problems) for result in predict(table)} == {("routine", ())}
    assert "529 features, too few" in describe_used_columns(table, choose_model(table))


@pytest.mark.parametrize(
    ("cells", "expected_name"), [([""] * 3, "radiomics"), ([""] * 4, "routine"), (["", "", "", "?!"], "radiomics")]
)
def test_model_suits_most_rows_of_a_mixed_table(cells, expected_name):
    examples = build_example_patients()
    frame = examples.to_frame().iloc[[0, 1, 2] * 2].assign(patient_id=list("ABCDEF")).astype(object)
    for index, cell in enumerate(cells):
        frame.iloc[index, -examples.features.shape[1] :] = cell
    table = read_frame(frame)
    model = choose_model(table)
    assert model.name == expected_name
    assert ("Most rows have too few" in describe_used_columns(table, model)) == (expected_name == "routine")


def test_projecting_the_features_first_leaves_assessments_unchanged():
    shipped = load_model("radiomics")
    inputs = shipped.encode_table(build_example_patients(shipped))
    projected_model, projected_inputs = project_features(shipped, inputs)
    assert projected_inputs.features.shape[1] < 20
    for stage_number in (1, 2):
        actual, expected = projected_model.assess(stage_number, projected_inputs), shipped.assess(stage_number, inputs)
        np.testing.assert_allclose(np.column_stack(actual), np.column_stack(expected))
