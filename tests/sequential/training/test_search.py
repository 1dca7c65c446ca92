import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.feature_selection import mutual_info_classif
from sklearn.model_selection import ParameterSampler

from benchmarks.plain_search import build_plain_matrix, run_plain_search
from core.clinical import FIELD_SPECS, Availability
from core.sequential import TrainingConfig
from core.sequential.model.learners import LEARNERS
from core.sequential.model.preprocessing import compute_column_quantiles
from core.sequential.model.recipes import RECIPES
from core.sequential.training.compact_preprocessing import _fit_whitened_pca
from core.sequential.training.fitting import CALIBRATION_PROPORTION, build_stage_plans
from core.sequential.training.mutual_information import compute_mutual_information
from core.sequential.training.paper_preprocessing import GRIDS, sample_candidates
from core.sequential.training.search import search_hyperparameters
from core.sequential.training.splits import TEST_PROPORTION, split_stratified
from tests.support.table_cohorts import build_cohort, build_synthetic_frame


@pytest.mark.parametrize("seed", range(3))
def test_mutual_information_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=90)
    columns = np.column_stack(
        [rng.normal(labels[:, None], 1, (90, 10)), rng.lognormal(0, 3, (90, 10)), rng.integers(3, size=(90, 10))]
    )
    expected = mutual_info_classif(columns, labels, random_state=seed)
    np.testing.assert_allclose(compute_mutual_information(columns, labels, seed), expected, atol=1e-12)


@pytest.mark.parametrize("shape", [(20, 50), (50, 20)])
def test_pca_matches_scikit_learn(shape):
    values = np.random.default_rng(0).normal(size=shape)
    values -= values.mean(axis=0)
    expected = PCA(8, svd_solver="full").fit_transform(values)
    np.testing.assert_allclose(np.abs(values @ _fit_whitened_pca(values)), np.abs(expected / expected.std(axis=0)))


def test_quantiles_match_numpy():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((30, 6)) < 0.3, np.nan, rng.normal(size=(30, 6)))
    levels = [0, 0.25, 0.5, 1]
    np.testing.assert_allclose(compute_column_quantiles(values, levels), np.nanquantile(values, levels, axis=0))


@pytest.mark.filterwarnings("ignore:k=.* is greater than n_features")
@pytest.mark.parametrize("learner", GRIDS)
def test_paper_search_matches_a_scikit_learn_pipeline(learner):
    frame = build_synthetic_frame(120, feature_count=45)
    frame["texture_1"] = frame["texture_0"] * 2
    frame.loc[::7, ["texture_2", "er", "grade"]] = None
    cohort, config = build_cohort(frame, "paper"), TrainingConfig(recipe="paper", learner=learner)
    terms = build_stage_plans(config, cohort.fields)[1].terms
    fields = [term.field for term in terms]
    train, test = cohort.sample[np.arange(90)], cohort.sample[np.arange(90, 120)]

    pipeline, expected_candidate = run_plain_search(train, fields, learner, seed=0, candidate_count=4)
    result = search_hyperparameters(train, terms, config, list(ParameterSampler(GRIDS[learner], 4, random_state=0)), 0)
    assert result.hyperparameters == expected_candidate
    expected = pipeline.predict_proba(build_plain_matrix(test.inputs, fields))
    np.testing.assert_allclose(result.predictor.predict_proba(test.inputs), expected, atol=1e-5)


@pytest.mark.parametrize("learner", ["forest", "xgboost"])
def test_truncated_ensemble_equals_the_smaller_ensemble(learner):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(60, 5)), rng.integers(3, size=60)
    candidate = sample_candidates(learner, 0)[0]
    small, large = (LEARNERS[learner].fit(x, y, candidate | {"trees": count}, 0) for count in (5, 12))
    assert (large.truncate_ensemble(5).predict_proba(x) == small.predict_proba(x)).all()


def test_paper_recipe_follows_the_published_protocol():
    labels = np.repeat([0, 1, 2], [71, 104, 65])
    train, test = split_stratified(labels, TEST_PROPORTION, 0)
    fit, calibration = split_stratified(labels[train], CALIBRATION_PROPORTION, 0)
    assert (len(fit), len(calibration), len(test)) == (120, 48, 72)
    assert all(len(set(map(str, sample_candidates(learner, 0)))) == 50 for learner in GRIDS)
    stage1, stage2 = build_stage_plans(TrainingConfig(recipe="paper"), FIELD_SPECS)
    assert stage1.fields == ("age", "menopause")
    assert len(stage2.terms) - len(stage1.terms) == 12


def test_no_recipe_reads_a_biopsy_or_surgery_field_at_stage_1():
    availabilities = {FIELD_SPECS[name].availability for recipe in RECIPES.values() for name in recipe.stage1_fields}
    assert not availabilities & {Availability.BIOPSY, Availability.SURGERY}
