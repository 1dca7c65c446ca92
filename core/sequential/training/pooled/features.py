"""Adds one cohort's MRI features to the pooled model, as a strongly shrunk correction of its logits."""

from dataclasses import replace

import numpy as np

from core.sequential.model.inputs import Inputs, Sample
from core.sequential.model.pooled.predictor import LinearModel, PooledPredictor, SubtypePrior
from core.sequential.model.pooled.regression import LogisticProblem, Prior
from core.sequential.model.preprocessing import Preprocessor
from core.sequential.training.compact_preprocessing import fit_preprocessing
from core.system.arrays import BoolArray

_COMPONENT_DEVIATION = 0.1
"""The prior for the log odds ratio per standard deviation of a principal component."""
_INTERCEPT_DEVIATION = 0.5


def add_features(predictor: PooledPredictor, pcr_sample: Sample, residual_sample: Sample) -> PooledPredictor:
    """Return `predictor` with feature coefficients. Label 0 is pCR in `pcr_sample` and early in `residual_sample`."""
    summary, prior = fit_preprocessing(pcr_sample, ())({"summary": "pca", "weight": 1.0}), predictor.subtype_prior
    return replace(
        predictor,
        pcr=_extend_model(predictor.pcr, prior, summary, pcr_sample.inputs, pcr_sample.labels == 0),
        residual=predictor.residual
        and _extend_model(predictor.residual, prior, summary, residual_sample.inputs, residual_sample.labels == 1),
    )


def _extend_model(
    model: LinearModel, subtype_prior: SubtypePrior, summary: Preprocessor, inputs: Inputs, y_true: BoolArray
) -> LinearModel:
    """The intercept absorbs the cohort's own rate and is then dropped, since it does not apply elsewhere."""
    rows = subtype_prior.expand_patients(inputs)
    components = summary.transform(inputs)
    design = np.insert(components, 0, 1, axis=1)[rows.patient_indices]
    offsets = model.build_design(inputs, rows) @ model.coefficients
    deviations = np.insert(np.full(components.shape[1], _COMPONENT_DEVIATION), 0, _INTERCEPT_DEVIATION)
    problem = LogisticProblem(design, y_true[rows.patient_indices], rows.weights, offsets)
    posterior = problem.fit(Prior(np.zeros_like(deviations), deviations))
    covariance = np.pad(model.covariance, (0, components.shape[1]))
    covariance[len(model.terms) :, len(model.terms) :] = posterior.covariance[1:, 1:]
    coefficients = np.append(model.coefficients, posterior.means[1:])
    return replace(model, coefficients=coefficients, covariance=covariance, features=summary)
