"""Adapts the pooled model to one site: a slope, an intercept for each subtype, and local conformal scores."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from core.clinical import SUBTYPES
from core.sequential.model.inputs import Inputs, Sample
from core.sequential.model.out_of_sample import OutOfSamplePredictions
from core.sequential.model.pooled.predictor import LinearModel, PooledPredictor, SubtypePrior
from core.sequential.model.pooled.regression import LogisticProblem, Prior
from core.sequential.model.pooled.stage import PooledStage
from core.sequential.model.stage import concatenate_assessments
from core.sequential.model.two_stage import TwoStageModel
from core.sequential.training.pooled.fitting import calibrate_stages
from core.sequential.training.splits import split_folds
from core.system.arrays import BoolArray, FloatArray, IntArray

_FOLD_COUNT = 10
_TEST_FOLD_COUNT = 5
_MIN_SLOPE = 0.1
# The coefficients are the slope, the site's intercept and a deviation from it for each subtype.
_PRIOR = Prior(np.array([1.0, 0.0, *[0.0] * len(SUBTYPES)]), np.array([0.25, 1.5, *[0.3] * len(SUBTYPES)]))


def recalibrate_pooled_model(
    model: TwoStageModel, sample: Sample, available_fields: Collection[str], patient_codes: IntArray, seed: int
) -> TwoStageModel:
    """Return `model` with both stages and their out-of-sample predictions from `sample`, whose first class is pCR.

    Only `available_fields` stay in use: the site's intercepts absorb its mix of the others, such as its regimens.
    """
    assert isinstance(model.stage2, PooledStage)
    ignored_fields = [name for name in model.encoding.fields if name not in available_fields]
    sample = sample.hide_fields(ignored_fields)
    predictor, splits = model.stage2.predictor, split_folds(sample.labels, _TEST_FOLD_COUNT, seed)
    assessments = [
        [
            stage.assess(sample.inputs[test_rows])
            for stage in _recalibrate_stages(predictor, sample[fit_rows], ignored_fields)
        ]
        for fit_rows, test_rows in splits
    ]
    rows = np.concatenate([test_rows for _, test_rows in splits])
    stage1_out_of_sample, stage2_out_of_sample = (
        OutOfSamplePredictions.from_binary_labels(
            patient_codes[rows], np.minimum(sample.labels[rows], 1), concatenate_assessments(folds)
        )
        for folds in zip(*assessments, strict=True)
    )
    stage1, stage2 = _recalibrate_stages(predictor, sample, ignored_fields)
    return replace(
        model,
        stage1_fields=stage1.fields,
        stage2_fields=stage2.fields,
        stage1=stage1,
        stage2=stage2,
        stage1_out_of_sample=stage1_out_of_sample,
        stage2_out_of_sample=stage2_out_of_sample,
    )


def _recalibrate_stages(
    predictor: PooledPredictor, sample: Sample, ignored_fields: Collection[str]
) -> tuple[PooledStage, PooledStage]:
    inputs, is_pcr, subtype_prior = sample.inputs, sample.labels == 0, predictor.subtype_prior
    pcr, held_out_coefficients = _recalibrate_logit(predictor.pcr, subtype_prior, inputs, is_pcr)
    residual = None
    if predictor.residual and sample.class_count == 3:
        residual, _ = _recalibrate_logit(
            predictor.residual, subtype_prior, inputs[~is_pcr], sample.labels[~is_pcr] == 2
        )
    local_predictor = PooledPredictor(subtype_prior, pcr, 0.0, residual)
    return calibrate_stages(local_predictor, inputs, is_pcr, held_out_coefficients, ignored_fields)


def _recalibrate_logit(
    model: LinearModel, subtype_prior: SubtypePrior, inputs: Inputs, y_true: BoolArray
) -> tuple[LinearModel, FloatArray]:
    """Return the local model, and [patients, coefficients] fitted without each patient's fold."""
    rows = subtype_prior.expand_patients(inputs)
    design = model.build_design(inputs, rows)
    is_intercept = np.zeros(len(model.coefficients), dtype=bool)
    is_intercept[: len(model.terms)] = [not term.fields for term in model.terms]
    # Each column of `basis` is the change in the model's coefficients for one unit of a local coefficient.
    basis = np.zeros((len(model.coefficients), len(_PRIOR.means)))
    basis[:, 0] = model.coefficients
    subtype_shifts = np.column_stack([np.ones(len(SUBTYPES)), np.eye(len(SUBTYPES))])
    basis[is_intercept, 1:] = (
        np.linalg.pinv(model.subtype_matrix[:, is_intercept[: len(model.terms)]] * 1.0) @ subtype_shifts
    )

    problem = LogisticProblem(design @ basis, y_true[rows.patient_indices], rows.weights)
    posterior = problem.fit(_PRIOR)
    if posterior.means[0] < _MIN_SLOPE:
        # A model with no local signal gives the base rates. It is never reversed.
        posterior = problem.fit(Prior(np.append(_MIN_SLOPE, _PRIOR.means[1:]), np.append(1e-3, _PRIOR.deviations[1:])))
    folds = np.arange(len(y_true)) % _FOLD_COUNT
    held_out = problem.compute_held_out_means(posterior, folds[rows.patient_indices])[folds] @ basis.T
    inherited = posterior.means[0] ** 2 * model.covariance * np.outer(~is_intercept, ~is_intercept)
    covariance = basis @ posterior.covariance @ basis.T + inherited
    return replace(model, coefficients=basis @ posterior.means, covariance=covariance), held_out
