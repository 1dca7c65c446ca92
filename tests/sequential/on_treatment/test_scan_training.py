import numpy as np
import pytest

from core.application.training import RunSettings, TrainingConfig, build_cohort, review_columns
from core.clinical import Availability, Visit
from core.clinical.feature_blocks import FeatureBlock, FeatureSource
from core.metrics.classification import compute_auc
from core.reports.table_models.card import render_card
from core.reports.table_models.cohort_summary import list_cohort_notes
from core.reports.table_models.validation_report import build_validation_sections
from core.sequential import load_model, predict
from core.sequential.on_treatment_builder import cross_fit_stage3
from core.sequential.training.on_treatment import ScanSample
from core.sequential.validation import recalibrate_model, validate
from core.system.errors import InputError
from core.tables import read_frame
from tests.support.scan_cohorts import build_scan_frame
from tests.support.table_cohorts import add_feature_block, build_saved_model

ROUTINE = TrainingConfig(recipe="routine")


def build_site_cohort(table, *on_treatment):
    return build_cohort(table, review_columns(table).select_predictors(on_treatment=on_treatment))


def read_with_settings(frame, settings_digest):
    source = FeatureSource("assay", "1", settings_digest)
    return add_feature_block(read_frame(frame), FeatureBlock(frame[["ctdna"]], source, Availability.ON_TREATMENT))


@pytest.fixture(scope="module")
def site_model(tmp_path_factory):
    frame = build_scan_frame().drop(columns=["menopause", "pr", "grade"])
    return build_saved_model(
        build_site_cohort(read_with_settings(frame, "a"), "ctdna=early"), tmp_path_factory.mktemp("site"), ROUTINE
    )


def test_site_model_uses_scans_and_declared_columns_on_new_patients(site_model):
    assert [model.key for model in site_model.stage3.models] == [("mid", ("size",)), ("early", ("columns",))]
    frame = build_scan_frame(1500, seed=1)
    for dropped, visit in (([], Visit.MID), (["size_mid_mm"], Visit.EARLY)):
        validation = validate(read_frame(frame.drop(columns=dropped)), site_model)
        assert {result.stage3.visit for result in validation.results} == {visit}
        stage2, stage3 = validation.stages[2], validation.stages[3]
        aucs = [compute_auc(stage.labels == 0, stage.probabilities[:, 0]) for stage in (stage2, stage3)]
        assert aucs[1] > aucs[0] + 0.04
        assert stage3.covered.mean() > 0.86
    assert "ctdna (early)" in render_card(site_model)


def test_columns_from_other_settings_are_refused_by_stage3_alone(site_model):
    frame = build_scan_frame(3).drop(columns="size_mid_mm")
    same, other = (predict(read_with_settings(frame, digest), site_model)[0] for digest in "ab")
    assert same.stage3.measures == ("columns",)
    assert (other.stage3, other.stage2) == (None, same.stage2)
    assert "other settings" in other.notices[-1]


def test_later_columns_never_enter_the_inputs_of_stages_1_and_2():
    frame = build_scan_frame(feature_count=3)
    expected = build_site_cohort(read_frame(frame.drop(columns=["size_mid_mm", "ctdna"])))
    later = frame.assign(mid_original_glcm_Id=frame["ctdna"] + 1, size_early_mm="unreadable")
    table = read_frame(later)
    block = FeatureBlock(frame[["ctdna"]].set_axis(["texture_9"], axis=1), availability=Availability.ON_TREATMENT)
    table = add_feature_block(table, block)
    review = review_columns(table)
    predictors = review.select_predictors(["*"], on_treatment=["ctdna"])
    assert build_cohort(table, predictors).digest == expected.digest
    for name in ("texture_9", "mid_original_glcm_Id"):
        assert review.assign_visits([name]) == {name: Visit.MID}
        for declaration in ({"before_biopsy": [name]}, {"from_biopsy": [name]}):
            with pytest.raises(InputError, match="cannot be a predictor"):
                review.select_predictors(**declaration)


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ("ypT size", "cannot be a predictor"),
        ("RFS", "cannot be a predictor"),
        ("marker", "give away"),
        ("ctdna=late", "not a visit"),
        ("absent", "matches"),
    ],
)
def test_surgical_results_cannot_be_declared_on_treatment(declaration, message):
    frame = build_scan_frame()
    frame = frame.assign(**{"ypT size": frame["ctdna"], "RFS": frame["age"], "marker": (frame["outcome"] == "pcr") * 1})
    with pytest.raises(InputError, match=message):
        review_columns(read_frame(frame)).assign_visits([declaration])


def test_cross_validation_never_uses_the_label_of_a_test_patient():
    """A patient's cross-validated probability is the same whatever that patient's label was given to stage 2."""
    cohort = build_site_cohort(read_frame(build_scan_frame()))
    noise = np.random.default_rng(0).uniform(0.2, 0.6, len(cohort.sample))

    def cross_validate(first_patient_effect):
        def fit_stage2(is_excluded):
            return noise[is_excluded] + (0 if is_excluded[0] else first_patient_effect)

        [test] = cross_fit_stage3(ScanSample(cohort.sample, cohort.scans), fit_stage2, 5, seed=0).models[0].tests
        is_first = test.stage2_probabilities == noise[0].round(4)
        return test.probabilities[is_first].tolist(), test.probabilities.tolist()

    (expected, all_before), (actual, all_after) = cross_validate(0), cross_validate(0.3)
    assert actual == expected != []
    assert all_after != all_before


def test_recalibration_refits_the_scans_that_the_site_has():
    model, frame = load_model("routine"), build_scan_frame(200)
    frame["size_mid_mm"] = (frame["size_mid_mm"] * 1.8).clip(upper=250)
    before = validate(read_frame(frame), model)
    assert "By scan" in [section.title for section in build_validation_sections(before)]
    local_model, after = recalibrate_model(before, on_treatment_columns={"ctdna": Visit.MID})
    biases = [
        abs(item.stages[3].probabilities[:, 0].mean() - (frame["outcome"] == "pcr").mean()) for item in (before, after)
    ]
    assert biases[1] < 0.03 < 0.1 < biases[0]
    assert after.stages[3].covered.mean() > 0.87
    refitted = {item.key for item in local_model.stage3.models if not item.is_inherited}
    assert refitted == {("mid", ("size", "columns")), ("mid", ("size",)), ("mid", ("columns",))}
    [result] = predict(read_frame(frame[:1].assign(size_presurgery_mm=5)), local_model)
    assert "Too few local patients" in result.stage3.basis


@pytest.mark.parametrize(
    ("recipe", "scan_count", "expected"), [("routine", 30, "no stage 3"), ("paper", 150, "paper recipe")]
)
def test_training_says_why_there_is_no_stage3(recipe, scan_count, expected):
    frame = build_scan_frame(feature_count=3)
    frame.loc[scan_count:, "size_mid_mm"] = np.nan
    table = read_frame(frame)
    cohort = build_cohort(table, review_columns(table).select_predictors(), RunSettings(TrainingConfig(recipe=recipe)))
    assert expected in list_cohort_notes(cohort, recipe)[-1]


def test_shipped_stage3_meets_its_stored_figures():
    models = {model.key: model for model in load_model("routine").stage3.models}
    [mid] = models["mid", ("size", "volume")].tests
    _, external = models["presurgery", ("size",)].tests
    assert (mid.cohort, len(mid.labels), external.cohort, external.is_external) == ("I-SPY 2", 384, "I-SPY 1", True)
    assert compute_auc(mid.labels == 0, mid.probabilities) > 0.8
    assert compute_auc(external.labels == 0, external.probabilities) > 0.79
    for test in (model.tests[0] for model in models.values()):
        is_covered = test.p_values[np.arange(len(test.labels)), test.labels] > 0.1
        assert min(is_covered[test.subtypes == code].mean() for code in range(4)) >= 0.87


def test_baseline_volume_can_be_confirmed_as_a_feature():
    frame = build_scan_frame()
    table = read_frame(frame.assign(volume_ml=frame["tumour_size_mm"] ** 3 / 4000))
    cohort = build_cohort(table, review_columns(table).select_predictors(["volume_ml"]))
    assert cohort.feature_names == ("volume_ml",)
    np.testing.assert_allclose(cohort.sample.inputs.features[:, 0], table.fields["volume_ml"])


def test_recalibration_refuses_columns_that_too_few_patients_have():
    frame = build_scan_frame(60)
    frame.loc[30:, "ctdna"] = np.nan
    with pytest.raises(InputError, match="a visit needs 45 patients"):
        recalibrate_model(validate(read_frame(frame), load_model("routine")), on_treatment_columns={"ctdna": Visit.MID})
