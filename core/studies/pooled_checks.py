"""Cross-validation inside one cohort, for the inputs and classes that no other cohort records."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from core import conformal as cp
from core.metrics.classification import compute_auc, compute_macro_f1
from core.sequential.model.inputs import Sample
from core.sequential.model.pooled.stage import PooledStage
from core.sequential.model.pooled.terms import PCR_TERMS
from core.sequential.model.stage import concatenate_assessments
from core.sequential.training.cohort import Cohort
from core.sequential.training.pooled.features import add_features
from core.sequential.training.pooled.fitting import fit_predictor, fit_residual_model, fit_stages
from core.sequential.training.splits import split_folds
from core.system.arrays import BoolArray, FloatArray, IntArray

UNSTAGED_LABEL = 3
"""After pCR, early and advanced: residual disease whose stage is not recorded."""
_FOLD_COUNT = 10
_NODE_FIELDS = ("cn", "node_status")


def check_term(cohort: Cohort, term_name: str, label: str, source: str, is_eligible: BoolArray) -> dict[str, Any]:
    """Compare the model with and without a term, by cross-validation over the eligible patients of `source`."""
    inputs, is_pcr = cohort.sample.inputs, cohort.sample.labels == 0
    members = np.flatnonzero((cohort.sources == source).to_numpy() & is_eligible)
    probabilities = np.empty((2, len(members)))
    for _, test in split_folds(cohort.sample.labels[members], _FOLD_COUNT, seed=0):
        train = np.setdiff1d(np.arange(len(inputs)), members[test])
        for index, terms in enumerate(([term for term in PCR_TERMS if term.name != term_name], PCR_TERMS)):
            predictor, _ = fit_predictor(inputs[train], is_pcr[train], cohort.group_indices[train], terms)
            probabilities[index, test] = predictor.predict(inputs[members[test]]).probabilities[:, 0]
    return _compare_probabilities(label, source, is_pcr[members], *probabilities)


def check_features(cohort: Cohort, source: str, sample: Sample) -> dict[str, Any]:
    """Compare the model with and without the features of `sample`, which holds the patients of `source`."""
    sample = sample.hide_fields(_NODE_FIELDS)
    probabilities = np.empty((2, len(sample)))
    for index, use_features in enumerate((False, True)):
        for stage, test in _fit_folds(cohort, source, sample, use_features):
            probabilities[index, test] = stage.assess(sample.inputs[test]).probabilities[:, 0]
    return _compare_probabilities("MRI features", source, sample.labels == 0, *probabilities)


def check_three_classes(cohort: Cohort, source: str, sample: Sample, *, use_features: bool) -> dict[str, Any]:
    """Return stage 2's three-class coverage and macro-F1 for the patients of `sample` whose stage is recorded."""
    folds = [
        (stage, test[sample.labels[test] != UNSTAGED_LABEL])
        for stage, test in _fit_folds(cohort, source, sample, use_features)
    ]
    labels = sample.labels[np.concatenate([test for _, test in folds])]
    with_nodes, without_nodes = (
        concatenate_assessments([stage.assess(inputs[test]) for stage, test in folds])
        for inputs in (sample.inputs, sample.inputs.hide_fields(_NODE_FIELDS))
    )
    is_covered = cp.is_covered(cp.prediction_sets(with_nodes.p_values, cp.DEFAULT_EPSILON), labels)
    return {
        "cohort": source,
        "patient_count": len(labels),
        "coverage": round(float(is_covered.mean()), 4),
        "macro_f1": round(float(compute_macro_f1(labels, with_nodes.predictions, 3)), 4),
        "macro_f1_without_nodes": round(float(compute_macro_f1(labels, without_nodes.predictions, 3)), 4),
    }


def split_by_question(sample: Sample) -> tuple[Sample, Sample]:
    """Return the samples for pCR against residual disease, without the nodes, and for early against advanced."""
    is_staged_residual = np.isin(sample.labels, (1, 2))
    return (
        Sample(sample.inputs.hide_fields(_NODE_FIELDS), np.minimum(sample.labels, 1), 2),
        Sample(sample.inputs, sample.labels - 1, 2)[is_staged_residual],
    )


def _fit_folds(
    cohort: Cohort, source: str, sample: Sample, use_features: bool
) -> Iterator[tuple[PooledStage, IntArray]]:
    """Yield stage 2 and its test rows in `sample`. The pCR terms and the conformal scores exclude all of `source`."""
    others = cohort.sample[(cohort.sources != source).to_numpy()]
    _, stage = fit_stages(
        others.inputs, others.labels == 0, cohort.group_indices[(cohort.sources != source).to_numpy()]
    )
    for train, test in split_folds(sample.labels, _FOLD_COUNT, seed=0):
        pcr_sample, staged = split_by_question(sample[train])
        residual = fit_residual_model(stage.predictor.subtype_prior, staged.inputs, staged.labels == 1)
        predictor = replace(stage.predictor, residual=residual)
        yield replace(stage, predictor=add_features(predictor, pcr_sample, staged) if use_features else predictor), test


def _compare_probabilities(
    label: str, source: str, is_pcr: BoolArray, without_input: FloatArray, with_input: FloatArray
) -> dict[str, Any]:
    check: dict[str, Any] = {"label": label, "cohort": source, "patient_count": len(is_pcr)}
    for suffix, probabilities in (("without", without_input), ("with", with_input)):
        check[f"auc_{suffix}"] = round(float(compute_auc(is_pcr, probabilities)), 4)
        check[f"brier_{suffix}"] = round(float(np.mean((probabilities - is_pcr) ** 2)), 4)
    return check
