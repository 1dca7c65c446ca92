"""Fits the pooled model, and calibrates its stages on out-of-cohort scores."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from core.clinical import FIELD_SPECS, SUBTYPES, Availability
from core.sequential.model.inputs import SUBTYPE_FIELDS, Inputs
from core.sequential.model.pooled.predictor import LinearModel, PooledPredictor, SubtypePrior
from core.sequential.model.pooled.regression import LogisticProblem, Prior
from core.sequential.model.pooled.stage import MASK_COUNT, PooledStage, quantize_scores
from core.sequential.model.pooled.terms import PCR_TERMS, RESIDUAL_TERMS, PooledTerm, build_prior, compute_term_values
from core.system.arrays import BoolArray, FloatArray, IntArray

MIN_KNOWN_PATIENTS = 10
"""A mean over fewer patients is unstable, and could reveal their values."""
_COHORT_DEVIATION = 0.3
_COHORT_SUBTYPE_DEVIATION = 0.2


def select_terms(terms: Sequence[PooledTerm], inputs: Inputs) -> tuple[PooledTerm, ...]:
    """Return the terms that are known for at least MIN_KNOWN_PATIENTS."""
    counts = (~np.isnan(compute_term_values(terms, inputs))).sum(axis=0)
    return tuple(term for term, count in zip(terms, counts, strict=True) if count >= MIN_KNOWN_PATIENTS)


def list_stage_fields(terms: Sequence[PooledTerm]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the fields of stage 1 and of stage 2, in the schema's order."""
    names = {*SUBTYPE_FIELDS, *(name for term in terms for name in term.fields)}
    fields = tuple(name for name in FIELD_SPECS if name in names)
    return tuple(name for name in fields if FIELD_SPECS[name].availability is Availability.PRE_BIOPSY), fields


def fit_stages(
    inputs: Inputs, is_pcr: BoolArray, groups: IntArray, terms: Sequence[PooledTerm] = PCR_TERMS
) -> tuple[PooledStage, PooledStage]:
    """Fit pCR against residual disease. `groups` holds each patient's cohort; there must be at least two."""
    predictor, held_out_coefficients = fit_predictor(inputs, is_pcr, groups, terms)
    return calibrate_stages(predictor, inputs, is_pcr, held_out_coefficients)


def fit_predictor(
    inputs: Inputs, is_pcr: BoolArray, groups: IntArray, terms: Sequence[PooledTerm] = PCR_TERMS
) -> tuple[PooledPredictor, FloatArray]:
    """Return the predictor, and [patients, terms]: the coefficients fitted without each patient's cohort.

    A patient of unknown subtype enters once for each compatible subtype, weighted by its probability.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    subtype_prior, model = _fit_subtype_prior(inputs), _build_prior_model(select_terms(terms, inputs), inputs)
    rows = subtype_prior.expand_patients(inputs)
    row_groups, term_count, group_count = groups[rows.patient_indices], len(model.terms), groups.max() + 1
    cells = np.unique(row_groups * len(SUBTYPES) + rows.subtypes, return_inverse=True)[1]
    cell_count = cells.max() + 1
    design = np.hstack([model.build_design(inputs, rows), np.eye(group_count)[row_groups], np.eye(cell_count)[cells]])

    term_prior = build_prior(model.terms)
    deviations = np.repeat([_COHORT_DEVIATION, _COHORT_SUBTYPE_DEVIATION], [group_count, cell_count])
    prior = Prior(np.append(term_prior.means, np.zeros_like(deviations)), np.append(term_prior.deviations, deviations))
    problem = LogisticProblem(design, is_pcr[rows.patient_indices], rows.weights)
    posterior = problem.fit(prior, [slice(term_count, -cell_count), slice(-cell_count, None)])

    fixed = slice(term_count)
    model = replace(model, coefficients=posterior.means[fixed], covariance=posterior.covariance[fixed, fixed])
    cohort_variance = float((posterior.prior_deviations[[term_count, -1]] ** 2).sum())
    held_out_coefficients = problem.compute_held_out_means(posterior, row_groups)[groups, fixed]
    return PooledPredictor(subtype_prior, model, cohort_variance), held_out_coefficients


def fit_residual_model(subtype_prior: SubtypePrior, inputs: Inputs, is_advanced: BoolArray) -> LinearModel:
    """Fit advanced against early disease, on patients with residual disease of known stage."""
    model = _build_prior_model(select_terms(RESIDUAL_TERMS, inputs), inputs)
    rows = subtype_prior.expand_patients(inputs)
    problem = LogisticProblem(model.build_design(inputs, rows), is_advanced[rows.patient_indices], rows.weights)
    posterior = problem.fit(build_prior(model.terms))
    return replace(model, coefficients=posterior.means, covariance=posterior.covariance)


def calibrate_stages(
    predictor: PooledPredictor,
    inputs: Inputs,
    is_pcr: BoolArray,
    held_out_coefficients: FloatArray,
    ignored_fields: Collection[str] = (),
) -> tuple[PooledStage, PooledStage]:
    """Score each patient with that patient's row of `held_out_coefficients`, under every mask."""
    terms, by_subtype = predictor.pcr.terms, inputs.has_subtypes
    subtypes = inputs.subtypes if by_subtype else np.zeros(len(inputs))
    strata = [np.flatnonzero(subtypes == code) for code in range(len(SUBTYPES) if by_subtype else 1)]

    def calibrate_stage(all_fields: tuple[str, ...]) -> PooledStage:
        fields = tuple(name for name in all_fields if name not in ignored_fields)
        visible = inputs.keep_fields(fields)
        # Within a stratum the subtype is a given, even at stage 1.
        rows = predictor.subtype_prior.expand_patients(inputs if by_subtype else visible)
        contributions = rows.average(predictor.pcr.build_design(visible, rows)) * held_out_coefficients
        logits = _build_mask_matrix(terms, contributions.shape[1]) @ contributions.T
        scores = quantize_scores(np.where(is_pcr, -logits, logits))
        return PooledStage(
            predictor=predictor,
            fields=fields,
            scores=np.hstack([np.sort(scores[:, indices], axis=1, kind="stable") for indices in strata]),
            stratum_sizes=np.array([len(indices) for indices in strata]),
        )

    stage1_fields, stage2_fields = list_stage_fields(terms)
    return calibrate_stage(stage1_fields), calibrate_stage(stage2_fields)


def _build_mask_matrix(terms: Collection[PooledTerm], column_count: int) -> FloatArray:
    """Return [MASK_COUNT, columns], with 0 for the terms that each mask hides."""
    bits = np.zeros(column_count, dtype=int)
    bits[: len(terms)] = [0 if term.mask_group is None else 1 << term.mask_group for term in terms]
    return (np.arange(MASK_COUNT)[:, None] & bits == 0).astype(float)


def _fit_subtype_prior(inputs: Inputs) -> SubtypePrior:
    """Counts are smoothed, so that no compatible subtype has probability 0."""
    is_subtype = (inputs.subtypes[:, None] == np.arange(len(SUBTYPES))).astype(float)
    statuses = np.array([inputs.get_column("er"), inputs.get_column("pr")])
    negative_proportions = ((statuses == 0) @ is_subtype + 0.5) / (~np.isnan(statuses) @ is_subtype + 1)
    counts = is_subtype.sum(axis=0) + 1
    return SubtypePrior(counts / counts.sum(), negative_proportions)


def _build_prior_model(terms: tuple[PooledTerm, ...], inputs: Inputs) -> LinearModel:
    """Center each term on its subtype's mean, or on the overall mean where a subtype has too few values."""
    values = compute_term_values(terms, inputs)
    is_known = ~np.isnan(values)
    values[~is_known] = 0
    is_subtype = (inputs.subtypes == np.arange(len(SUBTYPES))[:, None]).astype(float)
    counts = is_subtype @ is_known
    means = np.where(
        counts >= MIN_KNOWN_PATIENTS,
        is_subtype @ values / np.maximum(counts, 1),
        values.sum(axis=0) / is_known.sum(axis=0),
    )
    prior = build_prior(terms)
    centers = np.where([term.is_centered for term in terms], means, 0)
    return LinearModel(terms, centers, prior.means, np.diag(prior.deviations**2))
