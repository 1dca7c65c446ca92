import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.conformal import (
    SCORE_FUNCTIONS,
    class_conditional_p_values,
    cross_conformal_p_values,
    describe_calibration_shortfall,
    inverse_probability,
    is_covered,
    margin,
    ordinal_p_values,
    p_values,
    prediction_sets,
    true_class_scores,
)
from tests.support.probabilities import draw_miscalibrated_probabilities, draw_tied_probabilities

SEEDS = st.integers(0, 10_000)
SCORE_NAMES = st.sampled_from(list(SCORE_FUNCTIONS))


@settings(derandomize=True, max_examples=40, deadline=None)
@given(SEEDS, st.integers(0, 30), st.integers(2, 4), SCORE_NAMES)
def test_p_values_match_brute_force_count(seed, calibration_size, class_count, score_name):
    rng, compute_scores = np.random.default_rng(seed), SCORE_FUNCTIONS[score_name]
    calibration = true_class_scores(
        compute_scores(draw_tied_probabilities(rng, calibration_size, class_count)),
        rng.integers(class_count, size=calibration_size),
    )
    scores = compute_scores(np.vstack([draw_tied_probabilities(rng, 8, class_count), np.eye(class_count)]))
    expected = [
        [(1 + sum(other >= score for other in calibration)) / (calibration_size + 1) for score in row] for row in scores
    ]
    assert p_values(calibration, scores).tolist() == expected


def test_margin_compares_with_highest_other_probability():
    scores = margin(np.array([[0.6, 0.3, 0.1], [0.4, 0.4, 0.2], [1, 0, 0]]))
    np.testing.assert_allclose(scores, [[0.35, 0.65, 0.75], [0.5, 0.5, 0.6], [0, 1, 1]])


@pytest.mark.parametrize(("compute_scores", "crepes_name"), [(margin, "margin"), (inverse_probability, "hinge")])
@pytest.mark.parametrize("is_class_conditional", [False, True])
def test_p_values_match_crepes(compute_scores, crepes_name, is_class_conditional):
    import crepes
    import crepes.extras

    rng = np.random.default_rng(1)
    # Sixteenths are exact in binary, so both formulas for the margin give the same ties.
    calibration_probabilities, probabilities = (
        rng.multinomial(16, rng.dirichlet([1, 1, 1], row_count)) / 16 for row_count in (60, 40)
    )
    labels, compute_crepes_scores = rng.integers(3, size=60), getattr(crepes.extras, crepes_name)
    oracle = crepes.ConformalClassifier().fit(
        compute_crepes_scores(calibration_probabilities, np.arange(3), labels),
        bins=labels if is_class_conditional else None,
    )
    crepes_scores, scores = compute_crepes_scores(probabilities), compute_scores(probabilities)
    calibration = true_class_scores(compute_scores(calibration_probabilities), labels)
    if is_class_conditional:
        expected = np.column_stack(
            [oracle.predict_p(crepes_scores, bins=np.full(40, index), smoothing=False)[:, index] for index in range(3)]
        )
        np.testing.assert_allclose(class_conditional_p_values(calibration, labels, scores), expected)
    else:
        np.testing.assert_allclose(p_values(calibration, scores), oracle.predict_p(crepes_scores, smoothing=False))


@pytest.mark.parametrize(("calibration_size", "epsilon"), [(48, 0.1), (48, 0.2), (30, 0.25)])
def test_sets_match_mapie_with_tied_scores(calibration_size, epsilon):
    from mapie.classification import SplitConformalClassifier
    from sklearn.datasets import make_classification
    from sklearn.ensemble import RandomForestClassifier

    x, y = make_classification(300, n_informative=4, n_classes=3, random_state=0)
    forest = RandomForestClassifier(8, random_state=0).fit(x[:100], y[:100])
    calibration_rows = slice(100, 100 + calibration_size)
    oracle = SplitConformalClassifier(forest, confidence_level=1 - epsilon, conformity_score="lac")
    _, expected = oracle.conformalize(x[calibration_rows], y[calibration_rows]).predict_set(x[200:])
    scores = inverse_probability(forest.predict_proba(x))
    p = p_values(true_class_scores(scores[calibration_rows], y[calibration_rows]), scores[200:])
    assert (prediction_sets(p, epsilon) == expected[:, :, 0]).all()


@settings(derandomize=True, max_examples=30, deadline=None)
@given(SEEDS, st.integers(2, 40), st.floats(0.01, 0.6), SCORE_NAMES)
def test_leave_one_out_coverage_is_at_least_one_minus_epsilon(seed, patient_count, epsilon, score_name):
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=patient_count)
    scores = SCORE_FUNCTIONS[score_name](draw_tied_probabilities(rng, patient_count))
    calibration = true_class_scores(scores, labels)
    marginal_p, conditional_p = [], []
    for test_index in range(patient_count):
        mask, test_scores = np.arange(patient_count) != test_index, scores[[test_index]]
        marginal_p.append(p_values(calibration[mask], test_scores)[0])
        conditional_p.append(class_conditional_p_values(calibration[mask], labels[mask], test_scores)[0])
    min_coverage = 1 - epsilon - 1e-9
    assert is_covered(prediction_sets(np.array(marginal_p), epsilon), labels).mean() >= min_coverage
    covered = is_covered(prediction_sets(np.array(conditional_p), epsilon), labels)
    assert all(covered[labels == label].mean() >= min_coverage for label in set(labels))


def test_cross_conformal_coverage_and_single_fold_equivalence():
    rng = np.random.default_rng(2)
    coverages = []
    for _ in range(150):
        labels, probabilities = draw_miscalibrated_probabilities(rng, 140)
        fold_scores = [margin(probabilities * rng.uniform(0.8, 1.2, 3)) for _ in range(5)]
        calibrations = [
            true_class_scores(scores, labels)[20 * index : 20 * index + 20] for index, scores in enumerate(fold_scores)
        ]
        p = cross_conformal_p_values(calibrations, [scores[100:] for scores in fold_scores])
        coverages.append(is_covered(prediction_sets(p, 0.1), labels[100:]).mean())
    assert np.mean(coverages) == pytest.approx(0.9, abs=0.015)
    single_fold_p = cross_conformal_p_values(calibrations[:1], fold_scores[:1])
    assert (single_fold_p == p_values(calibrations[0], fold_scores[0])).all()


@pytest.mark.parametrize("epsilon", [0.05, 0.3, 0.6])
def test_ordinal_sets_are_smallest_contiguous_supersets(epsilon):
    p = np.random.default_rng(3).random((500, 3))
    expected = prediction_sets(p, epsilon)
    expected[:, 1] |= expected[:, 0] & expected[:, 2]
    assert (prediction_sets(ordinal_p_values(p), epsilon) == expected).all()


def test_class_absent_from_calibration_has_p_value_one():
    labels = np.array([0, 2] * 10)
    p = class_conditional_p_values(np.full(20, 0.2), labels, np.array([[0.1, 0.99, 0.9]]))
    assert p.tolist() == [[1, 1, 1 / 11]]
    assert "there are 0" in describe_calibration_shortfall(0, 0.1, "early")


def test_excluding_a_class_at_epsilon_0_1_needs_nine_calibration_patients():
    extreme_score = np.array([[9.0]])
    assert prediction_sets(p_values(np.zeros(8), extreme_score), 0.1).all()
    assert not prediction_sets(p_values(np.zeros(9), extreme_score), 0.1).any()
    assert "needs 9" in describe_calibration_shortfall(8, 0.1)
    assert describe_calibration_shortfall(9, 0.1) is None
