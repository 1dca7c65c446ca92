import json

import numpy as np
import pandas as pd

from core.sequential import load_model
from tests.support.commands import run_command
from tests.support.site_cohorts import build_site_frame
from tests.support.table_cohorts import build_synthetic_frame

FAST_OPTIONS = ("--splits", 2, "--workers", 1)


def test_two_class_model_trains_and_predicts(tmp_path):
    cohort_path, model_directory = tmp_path / "cohort.csv", tmp_path / "model"
    frame = build_synthetic_frame(120)
    frame.assign(outcome=np.where(frame["outcome"] == "pcr", "good", "poor")).to_csv(cohort_path, index=False)

    training = run_command("train", cohort_path, "--out", model_directory, *FAST_OPTIONS)
    prediction = run_command("predict", cohort_path, "--model", model_directory, "--format", "json")

    assert "Stage 2 good response AUC" in training.stdout
    assert "no pathology" not in training.stderr
    assert {result["prediction"] for result in json.loads(prediction.stdout)} == {"good", "poor"}
    assert sorted(tmp_path.iterdir()) == [cohort_path, model_directory]


def test_train_applies_joins_mappings_and_predictor_options(tmp_path):
    features_path, clinical_path = tmp_path / "features.csv", tmp_path / "clinical.csv"
    site, rng = build_site_frame(120), np.random.default_rng(1)
    extra_columns = {name: rng.normal(size=len(site)) for name in ("Volume [mm3]", "BMI", "Target")}
    site.filter(regex="patient_id|original").assign(**extra_columns).to_csv(features_path, index=False)
    clinical = site[["patient_id", "age", "tumour_size_mm", "er"]]
    clinical = clinical.assign(Ansprechen=site["outcome"].map({"pcr": "Good", "residual": "Poor"}))
    clinical[:2:-1].to_csv(clinical_path, index=False)

    result = run_command(
        *("train", features_path, "--join", clinical_path, "--out", tmp_path / "model", *FAST_OPTIONS),
        *("--column", "Ansprechen=outcome", "--before-biopsy", "Volume*", "--after-biopsy", "age"),
    )

    assert "3 without a match" in result.stderr
    model = load_model(tmp_path / "model")
    assert model.classes == ("good", "poor")
    assert model.feature_names == ("original_firstorder_Mean", "original_glcm_Id", "Volume [mm3]")
    assert model.stage2_fields == ("tumour_size_mm", "er")


def test_evaluate_applies_its_options_and_notes_missing_pathology(tmp_path):
    cohort_path, output_directory = tmp_path / "cohort.csv", tmp_path / "evaluation"
    build_synthetic_frame(120)[["patient_id", "age", "ct", "cn", "outcome"]].to_csv(cohort_path, index=False)

    result = run_command(
        *("evaluate", cohort_path, "--out", output_directory, "--recipe", "routine", "--seed", 7, *FAST_OPTIONS),
        *("--score", "inverse-probability", "--calibration", "ordinal"),
    )

    assert "most patients have no pathology" in result.stderr
    assert "Taken as known before the biopsy: age, ct, cn." in result.stderr
    rows = pd.read_csv(output_directory / "predictions.csv")[["split", "recipe", "score", "calibration"]]
    assert rows.drop_duplicates().to_numpy().tolist() == [
        [seed, "routine", "inverse-probability", "ordinal"] for seed in (7, 8)
    ]
