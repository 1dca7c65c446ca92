"""A site's own columns: biopsy results reach stage 2 only, and no other column is called MRI."""

import numpy as np
import pytest

from core.application.training import build_cohort
from core.reports.table_models.card import render_card
from core.sequential import explain, predict
from core.sequential.inference.model_choice import describe_used_columns
from core.sequential.training.leakage import review_columns
from core.sequential.validation import recalibrate_model, validate
from core.system.errors import InputError
from core.tables import read_frame
from tests.support.site_cohorts import build_site_frame
from tests.support.table_cohorts import build_saved_model


def build_frame(patient_count, seed=0):
    site, rng = build_site_frame(patient_count, seed), np.random.default_rng(seed + 50)
    is_pcr, is_early_row = site["outcome"] == "pcr", site.index < 0.49 * patient_count
    return site.drop(columns=site.filter(like="original").columns).assign(
        **{"PD-L1": (10 + 4 * is_pcr + rng.normal(0, 3, patient_count)).round()},
        ki67_percent=rng.integers(5, 90, patient_count),
        grade=np.where(is_early_row, rng.integers(1, 4, patient_count), np.nan),
        BMI=rng.normal(27, 4, patient_count).round(1),
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    table = read_frame(build_frame(200))
    predictors = review_columns(table).select_predictors(["*"], from_biopsy=["pd-l1"])
    return build_saved_model(build_cohort(table, predictors), tmp_path_factory.mktemp("site"))


def test_biopsy_column_changes_stage_2_only(model):
    patient = build_frame(60, seed=1)[:1]
    tables = [read_frame(patient.assign(**{"PD-L1": value})) for value in (5, 20)]
    [low], [high] = (predict(table, model) for table in tables)
    assert low.stage1 == high.stage1
    assert high.stage2.probabilities["pcr"] > low.stage2.probabilities["pcr"] + 0.2
    assert "PD-L1: 20" in map(str, explain(tables[1], model, high).contributions)
    assert "PD-L1" in describe_used_columns(tables[1], model)
    assert "ki67_percent" in model.biopsy_fields


def test_patient_without_a_biopsy_column_is_scored(model):
    [result] = predict(read_frame(build_frame(60, seed=1)[:1].drop(columns="PD-L1")), model)
    assert "column:PD-L1" in result.stage2.unknown


def test_biopsy_column_cannot_be_confirmed_for_stage_1():
    with pytest.raises(InputError, match="only stage 2"):
        review_columns(read_frame(build_frame(60))).select_predictors(["PD-L1"])


def test_card_and_result_name_the_columns_and_never_say_mri(model):
    table = read_frame(build_frame(60, seed=1)[:1])
    [result], card = predict(table, model), render_card(model)
    for expected in ("known before the biopsy: BMI", "PD-L1", "grade (known for 49%)"):
        assert expected in card
    assert "MRI" not in f"{card} {result.to_json()} {explain(table, model, result)}"


def test_model_with_a_biopsy_column_is_recalibrated(model):
    recalibrated, _ = recalibrate_model(validate(read_frame(build_frame(100, seed=1)), model))
    assert "PD-L1" in recalibrated.metadata["importance"][1]
    assert "PD-L1" not in recalibrated.metadata["importance"][0]
