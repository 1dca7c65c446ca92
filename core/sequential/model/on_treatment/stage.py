"""The fitted stage 3: one logistic regression for each visit and combination of measures.

A stored model depends on the order and definition of the design matrix's columns, so they must never change.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from core import conformal as cp
from core.clinical import SUBTYPES, Visit
from core.clinical.feature_blocks import BlockSpec
from core.metrics.intervals import Z_95
from core.metrics.probability_calibration import compute_log_odds, compute_sigmoid
from core.sequential.model.inputs import UNKNOWN_SUBTYPE
from core.sequential.model.on_treatment.scans import Measure, Scans, VisitColumns
from core.sequential.model.pooled.stage import quantize_scores
from core.sequential.model.stage import MIN_SUBTYPE_PATIENTS
from core.system.arrays import BoolArray, FloatArray, IntArray

LOCAL_COHORT = "local"
SLOPE_INDEX = 1 + len(SUBTYPES)
"""The column of stage 2's log-odds, after the intercept and each subtype's deviation from it."""
_SIZE_OFFSET_MM = 5
"""Gives a tumour that is no longer visible a finite logarithm."""
_TYPICAL_SIZE_MM, _TYPICAL_VOLUME_ML = 35, 15
_SIZE_RATIO_RANGE, _VOLUME_RATIO_RANGE = (0.02, 2), (0.002, 3)
_MAX_Z_SCORE = 4
_PROBABILITY_MARGIN = 1e-4


@dataclass(frozen=True, eq=False)
class ScanInputs:
    scans: Scans
    compatible_subtypes: BoolArray
    stage2_probabilities: FloatArray
    """Of the first class."""

    def __getitem__(self, rows: IntArray | BoolArray) -> ScanInputs:
        return ScanInputs(self.scans[rows], self.compatible_subtypes[rows], self.stage2_probabilities[rows])

    @property
    def subtypes(self) -> IntArray:
        compatible = self.compatible_subtypes
        return np.where(compatible.sum(axis=1) == 1, compatible.argmax(axis=1), UNKNOWN_SUBTYPE)


@dataclass(frozen=True, eq=False)
class ScanDesign:
    visit: Visit
    measures: tuple[Measure, ...]
    column_centers: FloatArray
    column_scales: FloatArray
    """Both are empty unless `measures` has the site's columns."""

    def build_matrix(self, inputs: ScanInputs) -> FloatArray:
        """A size or volume gives two columns: the log of its ratio to baseline, and the log of the baseline."""
        scans, compatible = inputs.scans, inputs.compatible_subtypes
        columns = [
            np.ones(len(scans)),
            compatible / compatible.sum(axis=1, keepdims=True),
            compute_bounded_logit(inputs.stage2_probabilities),
        ]
        for measure in self.measures:
            values, baseline = (scans.get_values(measure, visit) for visit in (self.visit, Visit.BASELINE))
            match measure:
                case Measure.SIZE:
                    ratios = (values + _SIZE_OFFSET_MM) / (baseline + _SIZE_OFFSET_MM)
                    columns += [np.log(ratios.clip(*_SIZE_RATIO_RANGE)), np.log(baseline / _TYPICAL_SIZE_MM)]
                case Measure.VOLUME:
                    ratios = values / baseline
                    columns += [np.log(ratios.clip(*_VOLUME_RATIO_RANGE)), np.log(baseline / _TYPICAL_VOLUME_ML)]
                case Measure.COLUMNS:
                    z_scores = np.nan_to_num((values - self.column_centers) / self.column_scales)
                    columns.append(z_scores.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE))
        return np.column_stack(columns)


class ScanAssessment(NamedTuple):
    probabilities: FloatArray
    """Of the first class."""
    p_values: FloatArray
    calibration_sizes: IntArray


@dataclass(frozen=True, eq=False, kw_only=True)
class ScanTest:
    """Results for patients whom neither stage 2 nor stage 3 was fitted on, in order of probability."""

    cohort: str
    is_external: bool
    """False if it is a cross-validation on the training patients."""
    subtypes: IntArray
    labels: IntArray
    stage2_probabilities: FloatArray
    probabilities: FloatArray
    p_values: FloatArray


@dataclass(frozen=True, eq=False, kw_only=True)
class VisitModel:
    design: ScanDesign
    coefficients: FloatArray
    covariance: FloatArray
    scores: tuple[IntArray, ...]
    """Sorted out-of-fold calibration scores for each subtype; one array if too few had a known subtype."""
    tests: tuple[ScanTest, ...] = ()
    """The cross-validation, then any external test."""
    is_inherited: bool = False
    """A recalibration had too few patients with these measures, and left this model as it was."""

    @property
    def key(self) -> tuple[Visit, tuple[Measure, ...]]:
        return self.design.visit, self.design.measures

    def assess(self, inputs: ScanInputs) -> ScanAssessment:
        """A p-value is the largest over the subtypes that the patient's receptors allow."""
        logits = self.design.build_matrix(inputs) @ self.coefficients
        scores, sizes = quantize_scores(np.outer(logits, [-1, 1])), np.array(list(map(len, self.scores)))
        strata = np.ones((len(logits), 1), dtype=bool)
        if len(self.scores) > 1:
            common = inputs.compatible_subtypes & (sizes >= MIN_SUBTYPE_PATIENTS)
            strata = np.where(common.any(axis=1, keepdims=True), common, inputs.compatible_subtypes)
        # A class's p-value falls as its score rises, so the more probable class is in every non-empty set.
        by_stratum = np.stack([cp.p_values(stratum * 1.0, scores * 1.0) for stratum in self.scores], axis=1)
        p_values = np.where(strata[:, :, None], by_stratum, 0).max(axis=1)
        return ScanAssessment(compute_sigmoid(logits), p_values, np.where(strata, sizes, sizes.max()).min(axis=1))

    def compute_intervals(self, inputs: ScanInputs, stage2_intervals: FloatArray) -> FloatArray:
        """Add the variance of the coefficients to that behind stage 2's interval, which covers a new cohort."""
        matrix = self.design.build_matrix(inputs)
        inherited = self.coefficients[SLOPE_INDEX] * np.diff(compute_bounded_logit(stage2_intervals))[:, 0] / 2
        margins = np.sqrt(Z_95**2 * np.einsum("ij,ij->i", matrix @ self.covariance, matrix) + inherited**2)
        return compute_sigmoid((matrix @ self.coefficients)[:, None] + np.outer(margins, [-1, 1]))


@dataclass(frozen=True, eq=False)
class ScanStage:
    models: tuple[VisitModel, ...]
    """In order of preference: the latest visit first, and within a visit the most measures first."""
    columns: VisitColumns
    blocks: tuple[BlockSpec, ...]

    def mark_inherited(self) -> ScanStage:
        return replace(self, models=tuple(replace(model, is_inherited=True) for model in self.models))

    def select_models(self, scans: Scans) -> IntArray:
        """Return the index of the first model that each patient has the measures for, or -1."""
        is_usable = np.column_stack([scans.find_usable(*model.key) for model in self.models])
        return np.where(is_usable.any(axis=1), is_usable.argmax(axis=1), -1)


def compute_bounded_logit(probabilities: FloatArray) -> FloatArray:
    return compute_log_odds(probabilities, _PROBABILITY_MARGIN)
