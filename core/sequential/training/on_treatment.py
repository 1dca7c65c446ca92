"""Fits and tests stage 3. Its terms and priors were fixed before any patient was scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from core.clinical import LATER_VISITS, SUBTYPES, Visit
from core.sequential.model.inputs import UNKNOWN_SUBTYPE, Sample
from core.sequential.model.on_treatment.scans import Measure, Scans
from core.sequential.model.on_treatment.stage import (
    LOCAL_COHORT,
    SLOPE_INDEX,
    ScanDesign,
    ScanInputs,
    ScanStage,
    ScanTest,
    VisitModel,
)
from core.sequential.model.pooled.regression import LogisticProblem, Prior
from core.sequential.model.pooled.stage import quantize_scores
from core.sequential.training.cohort import MIN_GROUP_SIZE, MIN_PATIENTS_PER_CLASS, MIN_TRAINING_PATIENTS
from core.system.arrays import BoolArray, FloatArray, IntArray

type ModelKey = tuple[Visit, tuple[Measure, ...]]

_MODEL_KEYS = tuple(
    (visit, measures)
    for visit in reversed(LATER_VISITS)
    for count in range(len(Measure), 0, -1)
    for measures in combinations(Measure, count)
)
_CALIBRATION_FOLD_COUNT = 10
# Prior standard deviations, in log-odds: the intercept, each subtype's deviation from it, and the slope on stage 2.
_BASE_DEVIATIONS = (2, *[0.3] * len(SUBTYPES), 0.25)
# The log ratio, then the log baseline. Methods disagree on an absolute volume, so its prior is the narrowest.
_MEASURE_DEVIATIONS = {Measure.SIZE: (1, 0.5), Measure.VOLUME: (1, 0.25)}
_COLUMNS_DEVIATION = 1.0
"""Of the sum of a visit's site columns, so that many weak ones cannot drown the tumour's size."""
_RECALIBRATION_DEVIATION = 0.25
_MIN_SLOPE = 0.1
_STORED_DECIMALS = 4


class ScanFold(NamedTuple):
    """Boolean masks and probabilities over all patients. Stage 2 was fitted without the test patients."""

    is_test: BoolArray
    stage2_probabilities: FloatArray


@dataclass(frozen=True, eq=False)
class ScanSample:
    """Patients with their scans. Label 0 is the best response."""

    sample: Sample
    scans: Scans

    def __getitem__(self, rows: IntArray | BoolArray) -> ScanSample:
        return ScanSample(self.sample[rows], self.scans[rows])

    def find_eligible(self, key: ModelKey) -> BoolArray:
        """Stage 3 follows stage 2, so a patient also needs a receptor result."""
        return self.scans.find_usable(*key) & ~self.sample.inputs.compatible_subtypes.all(axis=1)

    def list_trainable_keys(self) -> list[ModelKey]:
        counts = {key: np.bincount(self.sample.labels[self.find_eligible(key)] > 0, minlength=2) for key in _MODEL_KEYS}
        return [
            key
            for key, count in counts.items()
            if count.sum() >= MIN_TRAINING_PATIENTS and count.min() >= MIN_PATIENTS_PER_CLASS
        ]

    def build_inputs(self, stage2_probabilities: FloatArray) -> ScanInputs:
        return ScanInputs(self.scans, self.sample.inputs.compatible_subtypes, stage2_probabilities)


def fit_scan_stage(
    patients: ScanSample, stage2_probabilities: FloatArray, keys: Sequence[ModelKey], parent: ScanStage | None = None
) -> ScanStage:
    """Fit the models of `keys`. With `parent`, each starts from the parent's, and the parent's others are kept."""
    models = {model.key: model for model in (parent.models if parent else ())}
    inputs, is_best = patients.build_inputs(stage2_probabilities), patients.sample.labels == 0
    for key in keys:
        rows = patients.find_eligible(key)
        models[key] = _fit_visit_model(key, inputs[rows], is_best[rows], models.get(key))
    return ScanStage(
        tuple(models[key] for key in _MODEL_KEYS if key in models), patients.scans.columns, patients.scans.blocks
    )


def build_scan_stage(
    patients: ScanSample,
    stage2_probabilities: FloatArray,
    folds: Sequence[ScanFold],
    cohort_name: str = LOCAL_COHORT,
    parent: ScanStage | None = None,
) -> ScanStage:
    """Fit every model that has enough patients, each with the results of repeating that fit in `folds`."""
    keys = patients.list_trainable_keys()
    fold_stages = [
        fit_scan_stage(patients[~is_test], probabilities[~is_test], keys, parent) for is_test, probabilities in folds
    ]
    stage, models = fit_scan_stage(patients, stage2_probabilities, keys, parent), []
    for index, model in enumerate(stage.models):
        parts = [
            (fold_stage.models[index], patients[is_test], probabilities[is_test])
            for fold_stage, (is_test, probabilities) in zip(fold_stages, folds, strict=True)
        ]
        models.append(model if model.is_inherited else replace(model, tests=(score_patients(parts, cohort_name),)))
    return replace(stage, models=tuple(models))


def score_patients(
    parts: Sequence[tuple[VisitModel, ScanSample, FloatArray]], cohort_name: str, *, is_external: bool = False
) -> ScanTest:
    """Score the eligible patients of each (model, patients, stage 2 probabilities). Row order is discarded."""
    columns = []
    for model, patients, stage2_probabilities in parts:
        rows = patients.find_eligible(model.key)
        inputs = patients.build_inputs(stage2_probabilities)[rows]
        probabilities, p_values, _ = model.assess(inputs)
        labels = np.minimum(patients.sample.labels[rows], 1)
        columns.append((inputs.subtypes, labels, inputs.stage2_probabilities, probabilities, p_values))
    subtypes, labels, stage2_probabilities, probabilities, p_values = map(np.concatenate, zip(*columns, strict=True))
    is_rare = (subtypes[:, None] == np.arange(len(SUBTYPES))).sum(axis=0)[subtypes] < MIN_GROUP_SIZE
    order = np.argsort(probabilities)
    return ScanTest(
        cohort=cohort_name,
        is_external=is_external,
        subtypes=np.where(is_rare, UNKNOWN_SUBTYPE, subtypes)[order],
        labels=labels[order],
        stage2_probabilities=stage2_probabilities[order].round(_STORED_DECIMALS),
        probabilities=probabilities[order].round(_STORED_DECIMALS),
        p_values=p_values[order],
    )


def _fit_visit_model(key: ModelKey, inputs: ScanInputs, is_best: BoolArray, parent: VisitModel | None) -> VisitModel:
    design = parent.design if parent else _fit_design(key, inputs.scans)
    matrix, prior = design.build_matrix(inputs), _build_prior(design, parent)
    problem = LogisticProblem(matrix, is_best, np.ones(len(matrix)))
    posterior = problem.fit(prior)
    if posterior.means[SLOPE_INDEX] < _MIN_SLOPE:
        # Stage 2 is never reversed.
        prior.means[SLOPE_INDEX], prior.deviations[SLOPE_INDEX] = _MIN_SLOPE, 1e-3
        posterior = problem.fit(prior)
    folds = np.arange(len(matrix)) % _CALIBRATION_FOLD_COUNT
    logits = (matrix * problem.compute_held_out_means(posterior, folds)[folds]).sum(axis=1)
    scores, subtypes = quantize_scores(np.where(is_best, -logits, logits)), inputs.subtypes
    strata = [scores[subtypes == code] for code in range(len(SUBTYPES))]
    return VisitModel(
        design=design,
        coefficients=posterior.means,
        covariance=posterior.covariance,
        scores=tuple(map(np.sort, strata if (subtypes != UNKNOWN_SUBTYPE).mean() >= 0.5 else [scores])),
    )


def _fit_design(key: ModelKey, scans: Scans) -> ScanDesign:
    visit, measures = key
    if Measure.COLUMNS not in measures:
        return ScanDesign(visit, measures, np.empty(0), np.empty(0))
    values = np.ma.masked_invalid(scans.get_values(Measure.COLUMNS, visit))
    # The largest scale disables a column that is constant, or whose mean could reveal a patient's value.
    is_informative = (values.count(axis=0) >= MIN_GROUP_SIZE) & (values.std(axis=0).filled(0) > 0)
    centers = np.where(is_informative, values.mean(axis=0), 0)
    return ScanDesign(visit, measures, centers, np.where(is_informative, values.std(axis=0), np.finfo(float).max))


def _build_prior(design: ScanDesign, parent: VisitModel | None) -> Prior:
    column_count = len(design.column_centers)
    by_measure = _MEASURE_DEVIATIONS | {
        Measure.COLUMNS: (_COLUMNS_DEVIATION / max(column_count, 1) ** 0.5,) * column_count
    }
    deviations = np.array([*_BASE_DEVIATIONS, *(value for name in design.measures for value in by_measure[name])])
    if parent is None:
        return Prior(np.eye(len(deviations))[SLOPE_INDEX], deviations)
    deviations[SLOPE_INDEX:] = np.minimum(deviations[SLOPE_INDEX:], _RECALIBRATION_DEVIATION)
    return Prior(parent.coefficients.copy(), deviations)
