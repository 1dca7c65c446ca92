import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from core.application.context import Context
from core.application.training import RunSettings, evaluate_recipe, train_model
from core.jobs import JobCancelledError
from core.jobs.execution import ExecutionOptions
from core.reports.table_models.headline_metrics import HeadlineMetric, compute_headline_metrics
from core.sequential.evaluation.results import load_evaluation
from core.sequential.model.recipes import TrainingConfig
from core.system.errors import InputError
from tests.support.table_cohorts import build_cohort, build_synthetic_frame

CONFIG = TrainingConfig(recipe="routine")
SETTINGS = RunSettings(CONFIG, split_count=2)


def cancel_after_first_split(completed_count, total_count, message):
    if completed_count:
        raise JobCancelledError("cancelled by the test")


@pytest.fixture(scope="module")
def cohort():
    return build_cohort(build_synthetic_frame(240), "routine")


@pytest.fixture(scope="module")
def evaluation_directory(cohort, tmp_path_factory):
    directory = tmp_path_factory.mktemp("evaluation")
    evaluate_recipe(Context(tmp_path_factory.mktemp("data")), cohort, directory, SETTINGS)
    return directory


def test_headline_metrics_match_predictions_csv(evaluation_directory):
    rows = pd.read_csv(evaluation_directory / "predictions.csv")
    assert len(rows) == 2 * 72
    assert not rows.duplicated(["split", "patient_id"]).any()
    is_retained = (rows[["p_pcr", "p_early", "p_advanced"]] > 0.1).sum(axis=1) == 1
    rows["prediction"] = rows["stage1_prediction"].where(is_retained, rows["stage2_prediction"])
    splits = [split for _, split in rows.groupby("split")]
    expected = {
        HeadlineMetric.SEQUENTIAL_MACRO_F1: np.mean(
            [f1_score(split["outcome"], split["prediction"], average="macro") for split in splits]
        ),
        HeadlineMetric.STAGE2_AUC: np.mean(
            [roc_auc_score(split["outcome"] == "pcr", split["stage2_prob_pcr"]) for split in splits]
        ),
        HeadlineMetric.RETENTION_RATE: is_retained.mean(),
        HeadlineMetric.RETAINED_ACCURACY: (rows["outcome"] == rows["prediction"])[is_retained].mean(),
    }

    metrics = compute_headline_metrics(load_evaluation(evaluation_directory).get_variant())

    assert {metric: metrics[metric].value for metric in expected} == pytest.approx(expected)
    report = (evaluation_directory / "report.html").read_text(encoding="utf-8")
    assert str(metrics[HeadlineMetric.STAGE2_AUC]) in re.sub("</?span[^>]*>", "", report)


def test_cancelled_evaluation_resumes_with_identical_results(context, cohort, evaluation_directory, tmp_path):
    with pytest.raises(JobCancelledError):
        evaluate_recipe(context, cohort, tmp_path, SETTINGS, ExecutionOptions(progress=cancel_after_first_split))
    with pytest.raises(InputError, match="no finished evaluation"):
        load_evaluation(tmp_path)
    [first_split_path] = (tmp_path / "parts").glob("*.parquet")
    modification_time = first_split_path.stat().st_mtime_ns

    evaluate_recipe(context, cohort, tmp_path, SETTINGS)

    assert first_split_path.stat().st_mtime_ns == modification_time
    assert (tmp_path / "predictions.csv").read_bytes() == (evaluation_directory / "predictions.csv").read_bytes()


def test_finished_evaluation_accepts_only_the_same_run(context, cohort, evaluation_directory):
    expected = (evaluation_directory / "predictions.csv").read_bytes()
    with pytest.raises(InputError, match="other data or settings"):
        evaluate_recipe(context, cohort, evaluation_directory, RunSettings(CONFIG, split_count=1))
    evaluate_recipe(context, cohort, evaluation_directory, SETTINGS)
    assert (evaluation_directory / "predictions.csv").read_bytes() == expected


@pytest.mark.parametrize("use_case", [train_model, evaluate_recipe])
def test_non_empty_output_directory_is_rejected(context, cohort, tmp_path, use_case):
    existing_path = tmp_path / "predictions.csv"
    existing_path.write_text("existing")
    with pytest.raises(InputError, match="not empty"):
        use_case(context, cohort, tmp_path, SETTINGS)
    assert list(tmp_path.iterdir()) == [existing_path]
    assert existing_path.read_text() == "existing"


def test_cancelled_training_resumes_and_writes_no_identifier(context, cohort, tmp_path):
    model_directory = tmp_path / "site-model"
    with pytest.raises(JobCancelledError):
        train_model(context, cohort, model_directory, SETTINGS, ExecutionOptions(progress=cancel_after_first_split))
    assert not model_directory.exists()

    completed_counts = []
    execution = ExecutionOptions(progress=lambda completed_count, *_: completed_counts.append(completed_count))
    model = train_model(context, cohort, model_directory, SETTINGS, execution)

    assert completed_counts[0] == 1
    assert list(tmp_path.iterdir()) == [model_directory]
    card = (model_directory / "card.md").read_text(encoding="utf-8")
    assert card.startswith("# Model card: site-model")
    assert model.digest[:12] in card
    assert "SYNTHETIC-" not in card + load_evaluation(model_directory).rows.to_csv()
