import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from core import conformal as cp
from core.clinical import SUBTYPES
from core.sequential import ReferralReason, load_model, predict, predict_by_regimen, predict_by_subtype
from core.sequential.evaluation.pooled import evaluate_pooled_model
from core.sequential.evaluation.results import load_evaluation
from core.sequential.inference.pooled_contributions import compute_pooled_contributions
from core.sequential.model.inputs import Sample
from core.sequential.model.storage import save_model
from core.sequential.pooled_builder import build_pooled_model
from core.sequential.validation.pooled_recalibration import recalibrate_pooled_model
from core.tables import read_frame
from tests.support.pooled_cohorts import build_grouped_cohort, generate_hospitals
from tests.support.table_cohorts import build_synthetic_frame

UNKNOWN_FIELDS = [(), ("grade",), ("age", "ct", "cn", "node_status", "grade"), ("her2",)]


@pytest.fixture(scope="module")
def frame():
    return generate_hospitals(8)[0]


@pytest.fixture(scope="module")
def model(frame):
    return build_pooled_model(build_grouped_cohort(frame))[0]


@pytest.fixture(scope="module")
def new_patients(model):
    """Return the inputs, labels and true probabilities of patients from 60 other hospitals."""
    frame, probabilities = generate_hospitals(60, 100, seed=1)
    return model.encode_table(read_frame(frame)), (frame["outcome"] != "pcr").to_numpy(int), probabilities


def encode_patients(model, **columns):
    row_count = max((len(values) for values in columns.values() if isinstance(values, list)), default=1)
    return model.encode_table(read_frame(pd.DataFrame({"patient_id": list("abcdefgh"[:row_count]), **columns})))


def measure_subtype_coverage(assessment, labels, subtypes):
    is_covered = cp.is_covered(cp.prediction_sets(assessment.p_values, 0.1), labels)
    return np.array([is_covered[subtypes == code].mean() for code in range(len(SUBTYPES))])


@pytest.mark.parametrize("unknown_fields", UNKNOWN_FIELDS)
def test_sets_cover_each_subtype_at_new_hospitals(model, new_patients, unknown_fields):
    inputs, labels, _ = new_patients
    for stage_number in (1, 2):
        assessment = model.assess(stage_number, inputs.hide_fields(unknown_fields))
        assert measure_subtype_coverage(assessment, labels, inputs.subtypes).min() > 0.86


def test_probabilities_intervals_and_sets_are_informative_at_new_hospitals(model, new_patients):
    inputs, labels, expected = new_patients
    assessment = model.assess(2, inputs)
    low, high = assessment.intervals.T
    assert np.abs(assessment.probabilities[:, 0] - expected).mean() < 0.07
    assert np.mean((low <= expected) & (expected <= high)) > 0.9
    assert np.mean(high - low) < 0.35
    assert measure_subtype_coverage(assessment, labels, inputs.subtypes).max() < 0.94


def test_intervals_widen_with_variation_between_hospitals():
    widths = []
    for deviation in (0, 1):
        cohort = build_grouped_cohort(generate_hospitals(8, hospital_deviation=deviation)[0])
        widths.append(np.diff(build_pooled_model(cohort)[0].assess(2, cohort.sample.inputs).intervals).mean())
    assert widths[1] > 1.4 * widths[0]


def test_left_out_results_do_not_depend_on_that_hospitals_outcomes(frame):
    flipped = frame["outcome"].map({"pcr": "residual", "residual": "pcr"}).where(frame["hospital"] == "Hospital 0")
    before, after = (
        evaluate_pooled_model(build_grouped_cohort(table)).rows.filter(regex="^cohort$|p_|prob_")
        for table in (frame, frame.assign(outcome=flipped.fillna(frame["outcome"])))
    )
    is_left_out = before["cohort"] == "Hospital 0"
    pd.testing.assert_frame_equal(before[is_left_out], after[is_left_out])
    assert not before[~is_left_out].equals(after[~is_left_out])


def test_stored_results_of_a_private_cohort_keep_its_metrics_but_not_its_fields(frame):
    cohort = build_grouped_cohort(frame.assign(cohort=np.where(frame["hospital"] == "Hospital 0", "Chicago", None)))
    model, evaluation = build_pooled_model(cohort)
    stored, exact = (
        each.predictions.sort_values(["cohort", "outcome", "stage1_prob_pcr"])
        for each in (evaluation, evaluate_pooled_model(cohort))
    )
    np.testing.assert_array_equal(stored["stage1_prob_pcr"], exact["stage1_prob_pcr"])
    for epsilon in (0.05, 0.1, 0.29):
        assert (stored["stage2_p_pcr"] > epsilon).sum() == (exact["stage2_p_pcr"] > epsilon).sum()

    is_private = stored["cohort"] == "Hospital 0"
    has_true_subtype = stored["subtype"].to_numpy() == exact["subtype"].to_numpy()
    assert has_true_subtype[is_private].mean() < 0.5 < 0.8 < has_true_subtype[~is_private].mean()
    stage2 = stored[is_private].filter(regex="^stage2_(p|prob)_")
    np.testing.assert_allclose(stage2, stage2.round(2))
    by_code = stored.sort_values("patient_id")
    np.testing.assert_array_equal(model.stage1_out_of_sample.p_values[:, 0], by_code["p_pcr"])
    np.testing.assert_array_equal(model.stage2_out_of_sample.p_values[:, 0], by_code["stage2_p_pcr"])


def test_stage_1_ignores_the_biopsy_and_the_regimen(model, new_patients):
    inputs = new_patients[0]
    actual, expected = model.assess(1, inputs), model.assess(1, inputs.keep_fields(model.stage1_fields))
    np.testing.assert_array_equal(actual.p_values, expected.p_values)
    np.testing.assert_array_equal(actual.probabilities, expected.probabilities)


def test_saved_model_gives_the_same_results_one_patient_at_a_time(model, new_patients, tmp_path):
    save_model(model, tmp_path)
    loaded, inputs = load_model(tmp_path), new_patients[0][:20]
    actual = [loaded.assess(2, inputs[index : index + 1]).p_values[0] for index in range(len(inputs))]
    np.testing.assert_array_equal(actual, model.assess(2, inputs).p_values)


def test_contributions_sum_to_the_log_odds_of_the_probability(model, new_patients):
    for stage, inputs in ((model.stage1, new_patients[0]), (model.stage2, new_patients[0].hide_fields(["her2"]))):
        amounts, base = compute_pooled_contributions(stage, inputs, ())
        expected = logit(stage.assess(inputs).probabilities[:, 0])
        np.testing.assert_allclose(base + amounts.sum(axis=1), expected, atol=1e-4)


def test_recalibration_corrects_a_shifted_hospital(model, new_patients):
    inputs, _, probabilities = new_patients
    shifted = 1 / (1 + np.exp(-logit(probabilities) - 1.5))
    sample = Sample(inputs, (np.random.default_rng(0).random(len(inputs)) > shifted).astype(int), 2)
    local = recalibrate_pooled_model(model, sample[np.arange(0, 6000, 6)], model.stage2_fields, np.arange(1000), 0)
    before, after = model.assess(2, inputs), local.assess(2, inputs)
    assert measure_subtype_coverage(before, sample.labels, inputs.subtypes).min() < 0.8
    assert measure_subtype_coverage(after, sample.labels, inputs.subtypes).min() > 0.85
    assert after.probabilities[:, 0].mean() == pytest.approx(shifted.mean(), abs=0.03)


class TestShippedRoutine:
    @pytest.fixture
    def routine(self):
        return load_model("routine")

    def predict_pcr(self, routine, **columns):
        return routine.assess(2, encode_patients(routine, age=50, ct=2, **columns)).probabilities[:, 0]

    def test_regimen_changes_the_probability(self, routine):
        regimens = ["docetaxel", "AC-T", None, "AC-T + pembrolizumab", "KEYNOTE-522"]
        single, standard, blank, pembrolizumab, both = self.predict_pcr(
            routine, hr="negative", her2="negative", regimen=regimens
        )
        assert single < standard == blank < pembrolizumab - 0.1 < both - 0.1

    def test_blank_regimen_assumes_anti_her2_therapy(self, routine):
        without, single, blank, dual = self.predict_pcr(
            routine, hr="negative", her2="positive", regimen=["AC-T", "TCH", None, "TCHP"]
        )
        assert without < single < blank < dual

    def test_regimen_without_chemotherapy_blocks_its_row(self, routine):
        regimens = ["trastuzumab + pertuzumab", "pembrolizumab", "letrozole", "T-DM1", None]
        frame = pd.DataFrame({"patient_id": list("abcde"), "hr": "negative", "her2": "positive", "regimen": regimens})
        results = predict(read_frame(frame), routine)
        assert [len(result.problems) for result in results] == [1, 1, 1, 0, 0]
        assert "no chemotherapy" in results[0].problems[0]

    @pytest.mark.parametrize("epsilon", [0.01, 0.1, 0.4])
    def test_gate_does_not_retain_an_untested_stage_of_residual_disease(self, routine, epsilon):
        frame = pd.DataFrame({"patient_id": ["a", "b"], "age": 50, "ct": [4, 1], "cn": [3, 0]})
        results = predict(read_frame(frame), routine, epsilon=epsilon, tau=3)
        assert results[0].stage1.best_fit == "advanced"
        assert [result.referral_reason for result in results] == [ReferralReason.GATE] * 2

    @pytest.mark.parametrize("name", ["routine", "radiomics"])
    def test_chicago_results_are_redacted(self, name):
        rows = load_evaluation(load_model(name).directory).predictions.query("cohort == 'Chicago'")
        stage2 = rows.filter(regex="^stage2_(p|prob)_")
        np.testing.assert_allclose(stage2, stage2.round(2))
        by_outcome = rows.sort_values("patient_id").groupby("outcome")["stage1_prob_pcr"]
        assert by_outcome.is_monotonic_increasing.tolist() == [True, True]

    def test_summary_fields_lie_between_the_detailed_ones(self, routine):
        n1, positive, n2 = self.predict_pcr(routine, hr="negative", her2="negative", cn=["N1", "positive", "N2"])
        assert n1 > positive > n2
        both, hr_only, er_only = self.predict_pcr(
            routine,
            her2="negative",
            hr="positive",
            er=["positive", None, "positive"],
            pr=["positive", None, "negative"],
        )
        assert both < hr_only < er_only

    def test_most_probable_class_is_in_every_non_empty_set(self, routine):
        assessment = routine.assess(2, routine.encode_table(read_frame(generate_hospitals()[0])))
        assert set(assessment.predictions) == {0, 1, 2}
        np.testing.assert_array_equal(assessment.predictions, assessment.probabilities.argmax(axis=1))
        best = cp.true_class_scores(assessment.p_values, assessment.predictions)
        np.testing.assert_array_equal(best, assessment.p_values.max(axis=1))

    def test_stage_1_is_the_prevalence_weighted_mean_over_subtypes(self, routine):
        inputs = encode_patients(routine, age=[35, 70], ct=[1, 4], her2="positive", regimen="TCHP")
        by_subtype = np.array(list(predict_by_subtype(routine, inputs).values()))
        expected = routine.stage1.predictor.subtype_prior.prevalence @ by_subtype
        np.testing.assert_allclose(routine.assess(1, inputs).probabilities[:, 0], expected)

    def test_regimen_estimates_mark_the_planned_class(self, routine):
        patient = encode_patients(routine, age=50, hr="positive", her2="positive", regimen="ddAC-THP")
        [estimates] = predict_by_regimen(routine, patient)
        assert [estimate.is_planned for estimate in estimates] == [False, False, True]
        assert estimates[2].probability == pytest.approx(routine.assess(2, patient).probabilities[0, 0])
        assert predict_by_regimen(routine, patient.hide_fields(["her2"])) == [[]]


def test_regimen_estimates_are_equal_alone_and_in_a_batch():
    model = load_model("routine")
    inputs = model.encode_table(read_frame(build_synthetic_frame(40, feature_count=0).assign(regimen="AC-T")))
    batch = predict_by_regimen(model, inputs)
    assert len({tuple(estimate.label for estimate in estimates) for estimates in batch}) > 1
    for index, estimates in enumerate(batch):
        [expected] = predict_by_regimen(model, inputs[np.array([index])])
        assert [(item.label, item.is_planned) for item in estimates] == [
            (item.label, item.is_planned) for item in expected
        ]
        assert [item.probability for item in estimates] == pytest.approx([item.probability for item in expected])


def test_keynote_522_probability_is_near_the_trial_rate():
    patient = pd.DataFrame({"hr": ["negative"], "her2": ["negative"], "regimen": ["KEYNOTE-522"]})
    [result] = predict(read_frame(patient), load_model("routine"))
    assert result.stage2.probabilities["pcr"] == pytest.approx(0.648, abs=0.03)
