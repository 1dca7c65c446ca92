import numpy as np
import pytest

from core.datasets.duke import import_duke
from core.sequential.training.cohort import Cohort
from core.sequential.training.leakage import review_columns
from core.system.errors import InputError
from core.tables import ReadOptions, read_frame, read_joined
from tests.support.site_cohorts import build_site_frame

RADIOMIC = ("original_firstorder_Mean", "original_glcm_Id")
VOLUME = "original_shape_MeshVolume"
ALLOWED = ("Volume [mm3]", "BMI")


@pytest.fixture(scope="module")
def leaky_frame():
    site, rng = build_site_frame(120), np.random.default_rng(1)
    pcr = site["outcome"] == "pcr"
    leaks_by_name = ["Target", "RCBClass", "survDays", "Ki67<20", "ER_intensity_mean", "post_nac_glcm_Idm", "Scan ID"]
    leaks_by_value = {
        "original_firstorder_Flag": pcr * 1,
        "score": pcr * 10 + rng.normal(size=120),
        "marker": (site["er"] == "positive") * 1,
        "counter": np.arange(120),
        "diagnostics_Mask_VoxelNum": pcr * 1,
    }
    return site.assign(**{name: rng.normal(size=120) for name in (*leaks_by_name, *ALLOWED)}, **leaks_by_value)


def test_only_radiomic_columns_are_used_by_default(leaky_frame):
    cohort = Cohort.from_table(read_frame(leaky_frame))
    assert cohort.feature_names == RADIOMIC
    assert "Column marker is never a predictor: its values give away hormone-receptor" in " ".join(
        cohort.exclusion_notes
    )


def test_wildcard_confirmation_excludes_rejected_columns(leaky_frame):
    review = review_columns(read_frame(leaky_frame))
    assert review.select_predictors(["*"]).features == (*RADIOMIC, *ALLOWED)
    assert review.select_predictors(["volume [mm3]"], ["*_Id"]).features == (RADIOMIC[0], ALLOWED[0])


def test_post_treatment_names_are_rejected():
    volume = VOLUME
    post_treatment = [f"{volume}_post", f"{volume}_after_NAC", f"post_{volume}", f"delta_{volume}", f"PostTx_{volume}"]
    post_treatment += ["pT", "pN", "pN stage", "pathologic_size", "TRG"]
    ambiguous = [f"T3_{volume}", f"{volume}_visit2", f"post1_{volume}", f"{volume}_change"]
    baseline = [f"{prefix}_{volume}" for prefix in ("pre", "T2w", "PT", "post_contrast")] + ["Energy_tissue_PostCon"]
    review = review_names([*post_treatment, *ambiguous, *baseline, "Pt weight"])
    assert review.unconfirmed == ("Pt weight",)
    assert (list(review.rejected), list(review.ambiguous), list(review.radiomic)) == (
        post_treatment,
        ambiguous,
        baseline,
    )


def test_rejected_column_cannot_be_selected(leaky_frame):
    table = read_frame(leaky_frame)
    with pytest.raises(InputError, match="Target cannot be a predictor"):
        review_columns(table).select_predictors(["target"])
    with pytest.raises(InputError, match="score cannot be a predictor"):
        Cohort.from_table(table, features=["score"])


def test_unconfirmed_columns_alone_are_an_error(leaky_frame):
    with pytest.raises(InputError, match=r"BMI.*--before-biopsy"):
        Cohort.from_table(read_frame(leaky_frame[["patient_id", "outcome", "BMI"]]))


def test_outcome_that_duplicates_a_receptor_status_gets_a_warning(leaky_frame):
    table = read_frame(leaky_frame.assign(outcome=leaky_frame["marker"]), ReadOptions(outcome_order="1,0"))
    cohort = Cohort.from_table(table)
    assert "outcome almost exactly repeats hormone-receptor status" in cohort.exclusion_notes[0]
    assert "repeats" not in " ".join(Cohort.from_table(read_frame(leaky_frame)).exclusion_notes)


def test_every_duke_feature_is_allowed(shared_data):
    assert len(review_columns(read_frame(import_duke(shared_data / "duke"))).radiomic) == 529


def test_ispy1_target_is_rejected_under_any_name(shared_data):
    directory = shared_data / "ispy1"
    options = ReadOptions(sheet=("TCIA Patient Clinical Subset", "TCIA Outcomes Subset"), id_prefix="ISPY1-")
    table = read_joined([directory / "radiomics-zscored.csv.gz", directory / "clinical-and-outcomes.xlsx"], options)
    assert len(review_columns(table).select_predictors(["T1_*"]).features) == 370
    assert {"Target", "RFS", "MRI LD 1-3dAC"} <= set(review_columns(table).rejected)
    table.features.columns = [name.replace("Target", "T1_E_GLCM_Extra") for name in table.features]
    assert "hormone-receptor status" in review_columns(table).rejected["T1_E_GLCM_Extra"]


def review_names(names):
    rng = np.random.default_rng(0)
    columns = {name: rng.uniform(15, 60, size=40) for name in names}
    return review_columns(read_frame(build_site_frame(40)[["patient_id", "outcome"]].assign(**columns)))


@pytest.mark.parametrize(
    ("baseline", "later"),
    [
        ([f"T0_{VOLUME}"], [f"T1_{VOLUME}", f"T2_{VOLUME}"]),
        (["FTV_V10"], ["FTV_V20", "FTV_V30"]),
        (["LD visit 1", "FTV_tp1", "MRI1_LD"], ["LD visit 2", "FTV_tp2", "MRI2_LD"]),
        (["ftvT0", "LD_week0"], ["ftvT1", "LD_week3", "LD at 12 weeks", "ADC_day21", "ADC_wk6"]),
        (["LD_baseline"], ["FTV_pch_T0_T1", "FTV_T1/T0", "LD ratio to baseline", "LD_pct_change", "ΔFTV"]),
        (["LD_pre"], ["LD_early_treatment", "LD second scan", "shrinkage"]),
    ],
)
def test_later_scans_are_never_predictors(baseline, later):
    review = review_names([*baseline, *later])
    assert list(review.select_predictors(["*"]).features) == baseline
    assert list(review.rejected) == [name for name in later if name not in review.scan_headers]


@pytest.mark.parametrize(
    ("baseline", "ambiguous"),
    [
        ([], [f"T1_{VOLUME}", f"T2_{VOLUME}"]),
        ([], ["FTV_V20", "LD_T1", "LD % change", "LD_ratio", "LD_w3"]),
        (["FTV_1", VOLUME], ["FTV_2", "FTV_3", f"{VOLUME}.1"]),
        ([f"T1w_{VOLUME}", f"T2_weighted_{VOLUME}", "feature_1", "feature_2", "V1", "V2"], []),
    ],
)
def test_ambiguous_columns_need_confirmation_by_name(baseline, ambiguous):
    review = review_names([*baseline, *ambiguous])
    assert set(review.select_predictors(["*", "*shape*"] if VOLUME in baseline else ["*"]).features) == set(baseline)
    assert set(review.select_predictors(["*", *ambiguous]).features) == {*baseline, *ambiguous}


def test_ambiguous_columns_alone_are_an_error_that_names_their_marker():
    frame = build_site_frame(60).rename(columns=lambda name: name.replace("original", "T1_original"))
    with pytest.raises(InputError, match=r"later scan.*--before-biopsy 'T1_\*'"):
        Cohort.from_table(read_frame(frame))
    assert len(review_columns(read_frame(frame)).select_predictors(["T1_*"]).features) == 2


def test_ispy2_wildcard_admits_only_the_baseline_scan(shared_data):
    review = review_columns(read_joined(sorted((shared_data / "ispy2").glob("*.xlsx"), reverse=True), ReadOptions()))
    expected = ("VOLUME_TUM_BLU_V10", "SPHERICITY_T0", "BPE_5slice_mean_T0")
    assert (review.select_predictors(["*"]).features, len(review.rejected)) == (expected, 18)
