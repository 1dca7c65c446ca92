import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from core.clinical import SCAN_FIELDS, Availability, Visit
from core.clinical.feature_blocks import FeatureBlock
from core.clinical.visits import STAGE3_FIELDS
from core.sequential import PatientResult, explain, load_model, predict
from core.sequential.inference.examples import build_example_patients
from core.tables import read_frame
from tests.support.scan_cohorts import BIOPSIED_PATIENT, predict_fields
from tests.support.table_cohorts import add_feature_block, build_synthetic_frame


@pytest.mark.parametrize("name", ["size_early_mm", "size_mid_mm", "size_presurgery_mm", "volume_mid_ml"])
def test_probability_falls_as_the_remaining_tumour_grows(name):
    stages = [predict_fields(volume_ml=30, **{name: value}).stage3 for value in (0, 5, 20, 40)]
    assert np.diff([stage.probability for stage in stages]).max() < 0
    for stage in stages:
        assert stage.probability_interval[0] < stage.probability < stage.probability_interval[1]
        assert stage.best_fit in stage.set


def test_latest_visit_is_used_with_all_its_measures():
    result = predict_fields(volume_ml=12, size_early_mm=30, size_mid_mm=0, volume_mid_ml=0)
    assert (result.stage3.visit, result.stage3.measures) == (Visit.MID, ("size", "volume"))
    assert (result.prediction, result.stage2.best_fit, result.notices) == ("pcr", "early", ())
    assert result.stage3.course == (("baseline", 40, 12), ("early", 30, None), ("mid", 0, 0))
    assert PatientResult.from_json(json.loads(json.dumps(result.to_json()))) == result


def test_stage3_follows_the_regimen():
    control, immunotherapy = (
        predict_fields(size_mid_mm=15, regimen=regimen).stage3.probability for regimen in ("AC-T", "KEYNOTE-522")
    )
    assert immunotherapy > control + 0.1


@pytest.mark.parametrize(
    ("fields", "expected_use", "expected_notices"),
    [
        ({"mri_method": "a", "mri_method_mid": "A"}, ("mid", "size"), []),
        ({"mri_method": "a"}, ("mid", "size"), ["Only one of"]),
        ({"mri_method": "a", "mri_method_mid": "b"}, None, ["another method"]),
        (
            {"mri_method": "a", "mri_method_mid": "b", "mri_method_early": "a", "size_early_mm": 30},
            ("early", "size"),
            ["another method", "uses the early diameter"],
        ),
        ({"tumour_size_mm": None}, None, ["no baseline diameter"]),
        ({"volume_mid_ml": 2}, ("mid", "size"), ["no baseline volume", "uses the mid-treatment diameter"]),
        ({"volume_presurgery_ml": 2}, ("mid", "size"), ["no baseline volume", "uses the mid-treatment diameter"]),
        ({"size_mid_mm": 150}, ("mid", "size"), ["unusually large"]),
        ({"size_mid_mm": 2.5}, ("mid", "size"), ["unusually large"]),
        ({"size_early_mm": 5, "size_mid_mm": 30}, ("mid", "size"), ["order of the visits"]),
        ({"size_early_mm": 4}, ("mid", "size"), []),
        ({"er": None, "pr": None, "her2": None}, None, ["builds on the biopsy"]),
    ],
)
def test_unusable_or_doubtful_scans_get_a_notice(fields, expected_use, expected_notices):
    result = predict_fields(**{"size_mid_mm": 12} | fields)
    assert (result.stage3 and (result.stage3.visit, *result.stage3.measures)) == expected_use
    assert len(result.notices) == len(expected_notices)
    assert all(text in notice for text, notice in zip(expected_notices, result.notices, strict=True))


def test_unknown_subtype_takes_the_largest_p_values():
    stage3 = load_model("routine").stage3
    assert all(len(model.scores) == 4 for model in stage3.models)
    result = predict_fields(her2=None, size_mid_mm=12)
    assert result.provisional
    assert result.stage3.set == ("pcr", "residual")


def test_paper_model_reports_that_it_ignores_the_scan():
    model = load_model("paper")
    [result] = predict(
        build_example_patients(model).take([0]).with_fields(0, {"er": "positive", "size_mid_mm": 9}), model
    )
    assert result.stage2
    assert result.stage3 is None
    assert "no stage 3" in result.notices[-1]


@pytest.mark.parametrize("model_name", ["routine", "radiomics", "paper"])
@pytest.mark.parametrize("seed", range(2))
def test_no_scan_value_changes_stages_1_and_2(model_name, seed):
    model, rng = load_model(model_name), np.random.default_rng(seed)
    features = build_example_patients(model).features.iloc[rng.integers(3, size=40)].reset_index(drop=True)
    frame = pd.concat([build_synthetic_frame(40, 0, seed), features], axis=1)
    frame.loc[:9, ["er", "pr", "her2", "grade"]] = None
    method_names = [fields.method for fields in SCAN_FIELDS.values()]
    scans = {
        name: rng.choice(["a", "b", ""] if name in method_names else ["0", "3", "25", "-4", "9999", "text", ""], 40)
        for name in STAGE3_FIELDS
    }
    tables = read_frame(frame), read_frame(pd.concat([frame, pd.DataFrame(scans)], axis=1))
    expected, actual = (predict(table, model) for table in tables)
    assert all(result.stage1 for result in expected)
    assert any(result.stage3 for result in actual) == (model_name != "paper")
    assert [replace(result, stage3=None, notices=(), prediction=None) for result in actual] == [
        replace(result, notices=(), prediction=None) for result in expected
    ]
    assert explain(tables[0].take([20]), model, expected[20]) == explain(tables[1].take([20]), model, actual[20])


def test_on_treatment_block_cannot_supply_a_model_feature():
    patient = build_example_patients().take([0]).with_fields(0, BIOPSIED_PATIENT)
    later = add_feature_block(patient, FeatureBlock(patient.features, availability=Availability.ON_TREATMENT))
    assert [predict(table, load_model("radiomics"))[0].status for table in (patient, later)] == ["complete", "blocked"]
