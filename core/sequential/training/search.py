"""Hyperparameter search by cross-validation inside the training patients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from core import conformal as cp
from core.metrics.classification import compute_macro_f1
from core.metrics.probability_calibration import compute_log_probabilities
from core.sequential.model.inputs import Sample
from core.sequential.model.learners import LEARNERS, Hyperparameters
from core.sequential.model.preprocessing import Preprocessor, Term
from core.sequential.model.recipes import RECIPES, TrainingConfig
from core.sequential.model.stage import Predictor
from core.sequential.training import compact_preprocessing, paper_preprocessing
from core.sequential.training.splits import split_folds
from core.system.arrays import FloatArray

SEARCH_FOLD_COUNT = 3


@dataclass(frozen=True, eq=False)
class SearchResult:
    predictor: Predictor
    """Fitted on the whole sample with the best hyperparameters."""
    hyperparameters: Hyperparameters
    held_out: list[tuple[Predictor, Sample]]
    """Each fold, with the best candidate fitted on the other folds."""


def list_candidates(config: TrainingConfig, seed: int) -> list[Hyperparameters]:
    recipe = RECIPES[config.recipe]
    if recipe.as_published:
        return paper_preprocessing.sample_candidates(config.learner, seed)
    return compact_preprocessing.list_candidates(config.learner, uses_features=recipe.uses_features)


def search_hyperparameters(
    sample: Sample, terms: tuple[Term, ...], config: TrainingConfig, candidates: Sequence[Hyperparameters], seed: int
) -> SearchResult:
    import sklearn

    select_best = _select_by_macro_f1 if RECIPES[config.recipe].as_published else _select_by_one_standard_error
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        folds = [
            (_fit_candidates(sample[fit_rows], terms, config, candidates, seed), sample[test_rows])
            for fit_rows, test_rows in split_folds(sample.labels, SEARCH_FOLD_COUNT, seed)
        ]
        probabilities = [_predict_candidates(predictors, test) for predictors, test in folds]
        best = select_best(probabilities, [test for _, test in folds])
        [predictor] = _fit_candidates(sample, terms, config, [candidates[best]], seed)
    return SearchResult(predictor, candidates[best], [(predictors[best], test) for predictors, test in folds])


def _fit_candidates(
    sample: Sample, terms: tuple[Term, ...], config: TrainingConfig, candidates: Sequence[Hyperparameters], seed: int
) -> list[Predictor]:
    """All candidates share the preprocessing, and those that differ only in tree count share one ensemble."""
    if RECIPES[config.recipe].as_published:
        build_preprocessor = paper_preprocessing.fit_preprocessing(sample, terms, seed)
    else:
        build_preprocessor = compact_preprocessing.fit_preprocessing(sample, terms)

    def get_ensemble_key(candidate: Hyperparameters) -> frozenset[tuple[str, object]]:
        return frozenset((name, value) for name, value in candidate.items() if name != "trees")

    transform = _cache_transform(sample)
    ensembles: dict[object, Predictor] = {}
    for candidate in sorted(candidates, key=lambda candidate: -candidate.get("trees", 0)):
        if (key := get_ensemble_key(candidate)) not in ensembles:
            preprocessor = build_preprocessor(candidate)
            learner = LEARNERS[config.learner].fit(transform(preprocessor), sample.labels, candidate, seed)
            ensembles[key] = Predictor(preprocessor, learner)
    predictors = []
    for candidate in candidates:
        largest = ensembles[get_ensemble_key(candidate)]
        predictors.append(Predictor(largest.preprocessor, largest.learner.truncate_ensemble(candidate.get("trees"))))
    return predictors


def _predict_candidates(predictors: Sequence[Predictor], sample: Sample) -> FloatArray:
    """Return [candidates, patients, classes]."""
    transform = _cache_transform(sample)
    return np.array([predictor.learner.predict_proba(transform(predictor.preprocessor)) for predictor in predictors])


def _cache_transform(sample: Sample) -> Callable[[Preprocessor], FloatArray]:
    """Return a function from a preprocessor to its design matrix. Consecutive candidates often share one."""
    return lru_cache(maxsize=1)(lambda preprocessor: preprocessor.transform(sample.inputs))


def _select_by_macro_f1(probabilities: list[FloatArray], folds: list[Sample]) -> int:
    """Return the best candidate's index. `probabilities` holds [candidates, patients, classes] for each fold."""
    scores = [
        [compute_macro_f1(fold.labels, predictions, fold.class_count) for predictions in by_candidate.argmax(axis=2)]
        for by_candidate, fold in zip(probabilities, folds, strict=True)
    ]
    return int(np.argmax(np.mean(scores, axis=0)))


def _select_by_one_standard_error(probabilities: list[FloatArray], folds: list[Sample]) -> int:
    """Return 0 unless a candidate improves class-weighted log loss by more than one standard error."""
    labels = np.concatenate([fold.labels for fold in folds])
    log_likelihoods = cp.true_class_scores(compute_log_probabilities(np.concatenate(probabilities, axis=1)), labels)
    gain = (log_likelihoods - log_likelihoods[0]) / np.bincount(labels)[labels]
    return int(np.argmax(gain.mean(axis=1) - gain.std(axis=1) / np.sqrt(len(labels))))
