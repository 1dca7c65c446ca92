from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from core.sequential import explain, load_model, predict
from core.sequential.training.splits import split_folds
from core.sequential.validation import recalibrate_model, validate
from core.sequential.validation.recalibration import FOLD_COUNT
from core.system.errors import InputError
from core.tables import read_frame
from tests.support.site_cohorts import build_site_frame


def validate_frame(frame, model_name="routine"):
    return validate(read_frame(frame), load_model(model_name))


@pytest.fixture(scope="module")
def site():
    return build_site_frame(300)


@pytest.fixture(scope="module")
def validation(site):
    return validate_frame(site)


@pytest.fixture(scope="module")
def recalibrated(validation):
    return recalibrate_model(validation)


def test_binary_metrics_match_scikit_learn(site, validation):
    stages = [result.stage2 for result in predict(read_frame(site), load_model("routine"))]
    y_true = (site["outcome"] == "pcr").to_numpy()
    probabilities = np.array([stage.probabilities["pcr"] for stage in stages])
    covered = [is_pcr in {name == "pcr" for name in stage.set} for stage, is_pcr in zip(stages, y_true, strict=True)]
    log_odds = np.log(probabilities / (1 - probabilities))
    slope = LogisticRegression(alpha=1e-9, tol=1e-9).fit(log_odds[:, None], y_true).coef_[0, 0]
    metrics = validation.metrics[2]
    assert metrics["auc"].value == pytest.approx(roc_auc_score(y_true, probabilities))
    assert metrics["coverage"].value == pytest.approx(np.mean(covered))
    assert metrics["calibration_slope"].value == pytest.approx(slope, rel=1e-3)
    assert all(estimate.low < estimate.value < estimate.high for estimate in metrics.values())


def test_recalibration_restores_coverage_and_calibration_on_new_patients(validation, recalibrated):
    table = read_frame(build_site_frame(1500, seed=1))
    before, after = (validate(table, model).metrics[2] for model in (validation.model, recalibrated[0]))
    assert before["coverage"].value < 0.85 < after["coverage"].value < 0.96
    assert abs(after["mean_probability"].value - after["observed"].value) < 0.07
    assert abs(before["mean_probability"].value - before["observed"].value) > 0.2


def test_no_patient_is_scored_by_a_model_calibrated_on_them(site, recalibrated):
    """Changing one patient's inputs changes the others' results, except in that patient's own fold."""
    changed = site.copy()
    changed.loc[0, ["age", "tumour_size_mm"]] = [20, 5]
    _, repeated = recalibrate_model(validate_frame(changed))
    unchanged = [
        (new.stage1, new.referral) == (old.stage1, old.referral)
        for new, old in zip(repeated.results, recalibrated[1].results, strict=True)
    ]
    [own_fold] = (rows for _, rows in split_folds(repeated.cohort.labels, FOLD_COUNT, 0) if 0 in rows)
    assert all(unchanged[row] for row in own_fold[1:])
    assert sum(unchanged) < 1.5 * len(own_fold)


def test_recalibrated_model_ignores_fields_that_the_site_lacks(site, recalibrated):
    model, patient = recalibrated[0], read_frame(site[:1])
    staged = patient.with_fields(0, {"ct": 4, "cn": 3, "grade": 3})
    [result] = predict(staged, model)
    assert {"ct", "cn", "grade"} <= set(result.ignored_fields)
    [expected] = predict(patient, model)
    assert replace(result, ignored_fields=expected.ignored_fields) == expected
    assert (model.classes, model.stage1_fields) == (("pcr", "residual"), ("age", "tumour_size_mm"))
    assert explain(staged, model, result).outcome == "pcr"


def test_post_treatment_stage_gives_three_classes(site):
    validation = validate_frame(site.drop(columns="outcome").assign(ypT=["ypT0", "ypT1c", "ypT3"] * 100, ypN="ypN0"))
    assert validation.cohort.labels.tolist() == [0, 1, 2] * 100
    assert recalibrate_model(validation)[0].classes == ("pcr", "early", "advanced")


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda site: site[:12], "at least 20"),
        (lambda site: site[:40], "at least 45"),
        (lambda site: site.drop(columns="outcome"), "No patient has an outcome"),
        (lambda site: site.assign(outcome=[0, 1] * 150), "If 1 means pCR, map the column"),
        (lambda site: site.assign(outcome=["good", "poor"] * 150), "HEADING=pcr"),
        (lambda site: site.assign(outcome=["pcr", "early"] * 150), "No patient has the outcome advanced"),
    ],
)
def test_unusable_cohort_is_rejected(site, modify, message):
    with pytest.raises(InputError, match=message):
        recalibrate_model(validate_frame(modify(site)))


def test_recalibrated_model_has_its_own_metadata(site):
    grades = np.where(np.arange(len(site)) < 147, 2 + np.arange(len(site)) % 2, np.nan)
    validation = validate_frame(site.assign(grade=grades))
    metadata, parent_metadata = recalibrate_model(validation)[0].metadata, validation.model.metadata
    assert metadata["recalibration"] == {
        "parent": "routine",
        "parent_digest": validation.model.digest,
        "patient_count": 300,
    }
    assert metadata["dropped_fields"] == {"grade": 0.49}
    assert metadata["population"]["tumour_size_mm"][1] == round(site["tumour_size_mm"].median())
    assert "Grade" in parent_metadata["importance"][1]
    assert "Grade" not in metadata["importance"][1]
    assert not {"effects", "within_cohort_checks", "three_class_check"} & set(metadata)


def test_subtype_baseline_uses_the_training_rates(site, validation):
    counts = validation.model.outcome_counts["triple-negative"]
    is_triple_negative = ((site["er"] == "negative") & (site["her2"] == "negative")).to_numpy()
    probabilities = validation.subtype_baseline.select_patients(is_triple_negative).probabilities[:, 0]
    assert probabilities == pytest.approx(counts["pcr"] / sum(counts.values()), abs=0.002)


def generate_shifted_site(patient_count, seed):
    """In HR-/HER2+, a tenth of the patients, pCR is a coin toss. In the other subtypes it is nearly determined."""
    site, rng = build_site_frame(patient_count, seed), np.random.default_rng(seed + 1000)
    is_hr_positive, is_her2_positive = site["er"] == "positive", site["her2"] == "positive"
    rates = np.where(is_hr_positive, 0.04, np.where(is_her2_positive, 0.5, 0.96))
    return site.assign(outcome=np.where(rng.random(patient_count) < rates, "pcr", "residual"))


def test_recalibrated_coverage_holds_within_each_subtype_under_shift():
    new_patients, coverages = read_frame(generate_shifted_site(1200, 99)), []
    for seed in range(5):
        model, _ = recalibrate_model(validate_frame(generate_shifted_site(200, seed)))
        covered = validate(new_patients, model).stages[2].covered
        coverages.append(pd.Series(covered).groupby(new_patients.fields["subtype"]).mean())
    assert pd.concat(coverages, axis=1).mean(axis=1).min() > 0.87


def test_format_1_model_is_recalibrated_within_each_subtype():
    fixtures = Path(__file__).parents[1] / "release" / "fixtures"
    model = load_model(fixtures / "table-models" / "logistic")
    features = pd.read_csv(fixtures / "tables" / "cohort.csv")[list(model.feature_names)].dropna()
    local, new_patients = (
        read_frame(
            generate_shifted_site(count, seed).join(
                features.sample(count, replace=True, random_state=seed, ignore_index=True)
            )
        )
        for count, seed in ((300, 0), (1200, 99))
    )
    recalibrated, _ = recalibrate_model(validate(local, model))
    covered = validate(new_patients, recalibrated).stages[2].covered
    assert pd.Series(covered).groupby(new_patients.fields["subtype"]).mean().min() > 0.85
