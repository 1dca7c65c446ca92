"""The fitted pooled model: from inputs to class probabilities and the interval of the probability of pCR."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from core.metrics.intervals import Z_95
from core.metrics.probability_calibration import compute_sigmoid
from core.sequential.model.inputs import Inputs
from core.sequential.model.pooled.terms import PooledTerm, build_subtype_matrix, compute_term_values
from core.sequential.model.preprocessing import Preprocessor
from core.system.arrays import BoolArray, FloatArray, IntArray


class SubtypeRows(NamedTuple):
    """One row for each patient and each subtype that the patient's receptors allow, ordered by patient."""

    patient_indices: IntArray
    subtypes: IntArray
    weights: FloatArray
    """The probability of the subtype. They sum to 1 for each patient."""

    @property
    def first_rows(self) -> IntArray:
        return np.flatnonzero(np.diff(self.patient_indices, prepend=-1))

    def average(self, values: FloatArray) -> FloatArray:
        """Return each patient's weighted mean of `values` [rows, ...]."""
        return np.add.reduceat((values.T * self.weights).T, self.first_rows)


@dataclass(frozen=True, eq=False)
class SubtypePrior:
    prevalence: FloatArray
    negative_proportions: FloatArray
    """[2, subtypes]: the proportion that is ER-negative, and PR-negative."""

    def expand_patients(self, inputs: Inputs) -> SubtypeRows:
        weights = inputs.compatible_subtypes * self.prevalence
        for field, proportions in zip(("er", "pr"), self.negative_proportions, strict=True):
            weights[inputs.get_column(field) == 0] *= proportions
        patient_indices, subtypes = np.nonzero(weights)
        weights /= weights.sum(axis=1, keepdims=True)
        return SubtypeRows(patient_indices, subtypes, weights[patient_indices, subtypes])


@dataclass(frozen=True, eq=False)
class LinearModel:
    """A logit. Its design matrix holds `terms`, followed by the feature summary if there is one."""

    terms: tuple[PooledTerm, ...]
    centers: FloatArray
    """[subtypes, terms]"""
    coefficients: FloatArray
    covariance: FloatArray
    features: Preprocessor | None = None

    @cached_property
    def subtype_matrix(self) -> BoolArray:
        return build_subtype_matrix(self.terms)

    def build_design(self, inputs: Inputs, rows: SubtypeRows) -> FloatArray:
        design = compute_term_values(self.terms, inputs)[rows.patient_indices]
        design -= np.where(self.subtype_matrix, self.centers, np.nan)[rows.subtypes]
        design[np.isnan(design)] = 0
        if self.features is None:
            return design
        return np.hstack([design, self.features.transform(inputs)[rows.patient_indices]])


class PooledPrediction(NamedTuple):
    rows: SubtypeRows
    logits: FloatArray
    """Of pCR in a typical cohort, for each of `rows`."""
    probabilities: FloatArray
    intervals: FloatArray


@dataclass(frozen=True, eq=False)
class PooledPredictor:
    subtype_prior: SubtypePrior
    pcr: LinearModel
    cohort_variance: float
    """Of the logit of pCR between cohorts, for patients of one subtype."""
    residual: LinearModel | None = None
    """The logit of advanced against early residual disease. Without it the classes are pCR and residual."""

    @property
    def marginal_scale(self) -> float:
        """The factor on the logit that averages the probability over cohort effects (probit approximation)."""
        return float(1 / np.sqrt(1 + np.pi * self.cohort_variance / 8))

    def predict(self, inputs: Inputs) -> PooledPrediction:
        """The 95% interval is for the pCR rate of such patients in a new cohort."""
        rows = self.subtype_prior.expand_patients(inputs)
        design = self.pcr.build_design(inputs, rows)
        logits = design @ self.pcr.coefficients
        margins = Z_95 * np.sqrt(np.einsum("ij,ij->i", design @ self.pcr.covariance, design) + self.cohort_variance)
        pcr = compute_sigmoid(logits * self.marginal_scale)
        columns = [pcr, 1 - pcr]
        if self.residual:
            advanced = compute_sigmoid(self.residual.build_design(inputs, rows) @ self.residual.coefficients)
            columns = [pcr, (1 - pcr) * (1 - advanced), (1 - pcr) * advanced]
        intervals = compute_sigmoid(np.column_stack([logits - margins, logits + margins]))
        return PooledPrediction(rows, logits, rows.average(np.column_stack(columns)), rows.average(intervals))
