"""Section 3.1 of García-Galindo et al. (2023). The paper publishes no grid, so this one is ours."""

from collections.abc import Callable
from typing import Any

import numpy as np

from core.sequential.model.inputs import Inputs, Sample
from core.sequential.model.learners import Hyperparameters
from core.sequential.model.preprocessing import (
    Preprocessor,
    Scaler,
    Term,
    compute_column_quantiles,
    compute_column_scales,
    compute_term_values,
)
from core.sequential.training.mutual_information import compute_mutual_information
from core.system.arrays import FloatArray, IntArray

CANDIDATE_COUNT = 50
MAX_CORRELATION = 0.99
_COLUMN_COUNTS = [25, 50, 75, 100, 125]
# ParameterSampler sorts the keys, so renaming one changes which candidates a seed draws.
GRIDS: dict[str, dict[str, list[Any]]] = {
    "logistic": {"k": _COLUMN_COUNTS, "C": [float(f"{c:.2g}") for c in np.logspace(-3, 2, 21)]},
    "forest": {"k": _COLUMN_COUNTS, "trees": [25, 50, 100], "max_depth": [3, 6, None], "min_samples_leaf": [1, 5]},
    "xgboost": {"k": _COLUMN_COUNTS, "trees": [25, 50, 100], "max_depth": [2, 3, 4], "learning_rate": [0.05, 0.2]},
}


def sample_candidates(learner: str, seed: int) -> list[Hyperparameters]:
    from sklearn.model_selection import ParameterSampler

    return list(ParameterSampler(GRIDS[learner], CANDIDATE_COUNT, random_state=seed))


def fit_preprocessing(sample: Sample, terms: tuple[Term, ...], seed: int) -> Callable[[Hyperparameters], Preprocessor]:
    """Rank all columns by mutual information once. The returned function selects a candidate's best `k`."""
    full = _fit_all_columns(sample.inputs, terms)
    information = compute_mutual_information(full.transform(sample.inputs), sample.labels, seed)
    ranking, feature_count = np.argsort(information, kind="stable"), len(full.feature_indices)

    def build_preprocessor(hyperparameters: Hyperparameters) -> Preprocessor:
        selected = np.sort(ranking[-hyperparameters["k"] :])
        features, term_indices = selected[selected < feature_count], selected[selected >= feature_count] - feature_count
        return Preprocessor(
            full.feature_indices[features],
            full.feature_scaler[features],
            None,
            tuple(full.terms[index] for index in term_indices),
            full.term_scaler[term_indices],
        )

    return build_preprocessor


def _fit_all_columns(inputs: Inputs, terms: tuple[Term, ...]) -> Preprocessor:
    """Drop near-duplicate features, one-hot encode categorical fields, impute medians and standardize."""
    feature_scaler = _fit_standard_scaler(inputs.features)
    features = _select_uncorrelated(feature_scaler.transform(inputs.features))
    terms = tuple(expanded for term in terms for expanded in _expand_categorical(term, inputs))
    term_scaler = _fit_standard_scaler(compute_term_values(terms, inputs))
    is_one_hot = [term.kind == "one_hot" for term in terms]
    term_scaler.center[is_one_hot], term_scaler.scale[is_one_hot], term_scaler.shift[is_one_hot] = 0, 1, 0
    return Preprocessor(features, feature_scaler[features], None, terms, term_scaler)


def _expand_categorical(term: Term, inputs: Inputs) -> list[Term]:
    """Return one term per level that occurs, including unknown, or `term` itself for a numeric field."""
    if term.field not in inputs.encoding.levels:
        return [term]
    levels = (*inputs.encoding.levels[term.field], None)
    codes = np.unique(np.nan_to_num(inputs.get_column(term.field), nan=-1)).astype(int)
    return [Term(term.field, "one_hot", levels[code]) for code in codes]


def _fit_standard_scaler(values: FloatArray) -> Scaler:
    median = compute_column_quantiles(values, [0.5])[0]
    imputed = np.where(np.isnan(values), median, values)
    scale = compute_column_scales(imputed)
    return Scaler(median, scale, (imputed.mean(axis=0) - median) / scale)


def _select_uncorrelated(standardized: FloatArray) -> IntArray:
    """Return the columns that are neither constant nor correlated above MAX_CORRELATION with an earlier one."""
    correlation = np.abs(standardized.T @ standardized) / len(standardized)
    is_duplicate = np.triu(correlation > MAX_CORRELATION, k=1).any(axis=0)
    return np.flatnonzero(~is_duplicate & (np.ptp(standardized, axis=0) > 0))
