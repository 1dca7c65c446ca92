"""The shipped pooled models: their figures on cohorts left out, their files, and their build."""

import numpy as np
import pytest

from core.clinical import SUBTYPES
from core.sequential import load_model
from core.sequential.evaluation.group_metrics import summarize_groups
from core.sequential.evaluation.results import load_evaluation
from core.studies.table_models import train_shipped_model

RESULT_COLUMNS = (
    r"split|(stage[12]_)?(p|prob)_\w+|\w+_prediction|recipe|learner|score|calibration|inputs|gate_open|certified_error"
)


def test_figures_on_left_out_cohorts():
    evaluation = load_evaluation(load_model("routine").directory)
    variant = evaluation.get_variant()
    [overall], [baseline] = (
        summarize_groups(variant, None),
        summarize_groups(evaluation.get_variant("subtype alone"), None),
    )
    assert overall.auc.low > max(0.704, baseline.auc.high)
    assert overall.brier < 0.18
    assert overall.settled.low > 0.45
    assert overall.mean_probability == pytest.approx(overall.observed.value, abs=0.02)
    subtypes = [group for group in summarize_groups(variant, "subtype") if group.name in SUBTYPES]
    assert min(group.coverage.value for group in subtypes) >= 0.9
    assert max(abs(group.mean_probability - group.observed.value) for group in subtypes) < 0.03


@pytest.mark.parametrize("name", ["routine", "radiomics"])
def test_three_classes_on_duke_beat_the_published_macro_f1(name):
    check = load_model(name).metadata["three_class_check"]
    assert check["coverage"] >= 0.89
    assert min(check["macro_f1"], check["macro_f1_without_nodes"]) > 0.525


@pytest.mark.parametrize("name", ["routine", "radiomics", "paper"])
def test_shipped_rows_hold_no_clinical_value_but_cohort_subtype_and_outcome(name):
    rows = load_evaluation(load_model(name).directory).rows
    assert set(rows.columns[~rows.columns.str.fullmatch(RESULT_COLUMNS)]) <= {
        "patient_id",
        "cohort",
        "subtype",
        "outcome",
    }
    assert rows["patient_id"].str.fullmatch(r"R\d{5}").all()


def test_build_reproduces_the_shipped_model(shared_data, tmp_path):
    (model, evaluation), shipped = train_shipped_model("radiomics", shared_data, tmp_path), load_model("radiomics")
    # The sign of a principal component is arbitrary.
    actual, expected = (np.abs(item.stage2.predictor.pcr.coefficients) for item in (model, shipped))
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    actual, expected = (
        np.sort(item.predictions["stage2_prob_pcr"]) for item in (evaluation, load_evaluation(shipped.directory))
    )
    np.testing.assert_allclose(actual, expected, atol=2e-4)
    assert model.metadata["three_class_check"] == pytest.approx(shipped.metadata["three_class_check"], abs=0.01)
