import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score
from typer.testing import CliRunner

from core.cli.main import app
from core.sequential import TrainingConfig, load_model
from core.sequential.evaluation.group_metrics import summarize_groups
from core.sequential.evaluation.pooled import evaluate_pooled_model
from core.sequential.evaluation.results import load_evaluation
from core.sequential.evaluation.runner import run_splits
from core.sequential.evaluation.variant import RetentionRule
from core.sequential.pooled_builder import build_pooled_model
from core.system.errors import InputError
from tests.support.pooled_cohorts import build_grouped_cohort, generate_hospitals
from tests.support.table_cohorts import build_synthetic_frame


@pytest.fixture(scope="module")
def frame():
    return generate_hospitals(4, 150)[0]


def test_commands_leave_out_each_value_of_a_sites_own_column(frame, tmp_path):
    frame.to_csv(tmp_path / "sites.csv", index=False)
    for command in ("evaluate", "train"):
        arguments = [command, tmp_path / "sites.csv", "--group-column", "hospital", "--out", tmp_path / command]
        result = CliRunner().invoke(app, list(map(str, arguments)))
        assert result.exit_code == 0, result.output
    predictions = pd.read_csv(tmp_path / "evaluate" / "predictions.csv")
    assert (
        predictions[["patient_id", "cohort"]].to_numpy().tolist()
        == frame[["patient_id", "hospital"]].to_numpy().tolist()
    )
    model = load_model(tmp_path / "train")
    assert model.is_pooled and {"regimen", "ki67_percent", "hr"} <= set(model.stage2_fields)
    stored = load_evaluation(model.directory)
    assert not {"age_band", "race", "scanner"} & set(stored.rows)
    assert sum(group.patient_count for group in stored.subgroups["age_band"]) == len(frame)


def test_group_metrics_match_scikit_learn(frame):
    evaluation = evaluate_pooled_model(build_grouped_cohort(frame))
    rows = evaluation.predictions.query("cohort == 'Hospital 1'")
    [metrics] = (group for group in summarize_groups(evaluation.get_variant(), "cohort") if group.name == "Hospital 1")
    y_true, probabilities = rows["outcome"] == "pcr", rows["stage2_prob_pcr"]
    assert metrics.auc.value == pytest.approx(roc_auc_score(y_true, probabilities))
    assert metrics.brier == pytest.approx(brier_score_loss(y_true, probabilities))
    assert metrics.settled.value == pytest.approx(
        ((rows["stage2_p_pcr"] > 0.1) != (rows["stage2_p_residual"] > 0.1)).mean()
    )
    assert evaluation.get_variant("subtype alone").estimate_auc(2).value < evaluation.get_variant().estimate_auc(2).low


def test_gate_of_a_pooled_evaluation_closes_when_stage_1_has_no_signal(frame):
    variant = evaluate_pooled_model(build_grouped_cohort(frame.assign(ct=2))).get_variant()
    assert variant.get_retained_mask(RetentionRule(tau=2)).all()
    assert not variant.get_retained_mask(RetentionRule(tau=2, gate=True)).any()


def test_any_recipe_is_tested_without_the_left_out_sites_outcomes(tmp_path):
    frame = build_synthetic_frame(240, feature_count=4).assign(site=np.arange(240) // 120 + 1)
    reordered = frame.assign(outcome=[*frame["outcome"][:120][::-1], *frame["outcome"][120:]])
    before, after = (
        run_splits(build_grouped_cohort(table, "radiomics", "site"), TrainingConfig(), tmp_path, seeds=[0])[0]
        .predictions.drop(columns="outcome")
        .set_index("cohort")
        for table in (frame, reordered)
    )
    assert before["patient_id"].tolist() == frame["patient_id"].tolist()
    pd.testing.assert_frame_equal(before.loc["1"], after.loc["1"])
    assert not before.loc["2"].equals(after.loc["2"])


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda frame: frame.assign(hospital=None), "hospital has 0 values"),
        (lambda frame: frame.assign(hospital="Only"), "hospital has 1 values"),
        (lambda frame: frame.assign(hospital=frame["patient_id"]), "hospital has 600 values"),
        (lambda frame: frame[:170], 'Leaving out "Hospital 0" leaves too few'),
        (lambda frame: frame.drop(columns="hospital"), "hospital"),
    ],
)
def test_unusable_groups_are_rejected(frame, modify, message):
    with pytest.raises(InputError, match=message):
        build_grouped_cohort(modify(frame))


def test_spellings_of_one_site_form_one_group(frame):
    frame = frame.copy()
    frame.loc[1:2, "hospital"] = ["HOSPITAL 0", "hospital  0"]
    assert build_grouped_cohort(frame).patients["cohort"].value_counts().to_dict() == {
        f"Hospital {number}": 150 for number in range(4)
    }


def test_model_does_not_store_the_names_of_small_groups(frame):
    frame = frame.copy()
    frame.loc[:2, "hospital"] = ["Clinic A", "Clinic B", "Clinic B"]
    sizes = build_pooled_model(build_grouped_cohort(frame))[1].predictions["cohort"].value_counts()
    assert sizes[sizes < 10].to_dict() == {"Small group 1": 1, "Small group 2": 2}
    assert sizes["Hospital 0"] == 147


def test_excluded_rows_and_sparse_fields_are_noted(frame):
    frame = frame.copy()
    frame.loc[0, "hospital"], frame.loc[1, "regimen"], frame.loc[290:, "ki67_percent"] = None, "letrozole", np.nan
    assert build_grouped_cohort(frame).exclusion_notes[-3:] == (
        "Ki-67 is known for only 288 of 598 patients and is not used: a field needs 50%.",
        "Left out: Row 2 has no hospital.",
        "Left out: Row 3 had endocrine therapy alone.",
    )
