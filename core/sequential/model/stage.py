"""One calibrated stage: from inputs to p-values, a forced prediction and calibrated probabilities."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from core import conformal as cp
from core.metrics.probability_calibration import apply_probability_calibration, softmax
from core.sequential.model.inputs import Inputs
from core.sequential.model.learners import Learner
from core.sequential.model.masks import MaskFamily
from core.sequential.model.preprocessing import Preprocessor, collect_source_fields
from core.system.arrays import BoolArray, FloatArray, IntArray

EXCLUDED_LABEL = -1
MIN_SUBTYPE_PATIENTS = 10
"""A rarer subtype would widen every set of a patient whose subtype is unknown, so it is not considered for them."""


@dataclass(frozen=True, eq=False)
class Predictor:
    preprocessor: Preprocessor
    learner: Learner
    class_mapping: IntArray | None = None
    """The model's class for each learner class, after recalibration on a cohort with fewer classes."""

    def predict_proba(self, inputs: Inputs) -> FloatArray:
        """Return class-weighted, uncalibrated probabilities [..., patients, classes]."""
        design_matrix = self.preprocessor.transform(inputs)
        shape = design_matrix.shape[:-1]
        probabilities = self.learner.predict_proba(design_matrix.reshape(math.prod(shape), -1)).reshape(*shape, -1)
        if self.class_mapping is None:
            return probabilities
        return probabilities @ np.eye(self.class_mapping.max() + 1)[self.class_mapping]


def compute_scores(
    uncalibrated: FloatArray, calibrated: FloatArray, class_proportions: FloatArray | None, score: str
) -> FloatArray:
    """Return nonconformity scores of `calibrated` reweighted to equal classes, or else of `uncalibrated`.

    Single precision stops rounding noise, which varies with batch size, from breaking ties.
    """
    probabilities = uncalibrated if class_proportions is None else softmax(np.log(calibrated / class_proportions))
    return cp.SCORE_FUNCTIONS[score](probabilities).astype(np.float32)


@dataclass(frozen=True, eq=False)
class CalibratedPredictor:
    """A predictor with its calibration. Every array has one row per mask of the stage."""

    predictor: Predictor
    slopes: FloatArray
    offsets: FloatArray
    scores: FloatArray
    """Sorted within each row, so that rows cannot be aligned to recover a patient's field values."""
    labels: IntArray
    """The class of each score; EXCLUDED_LABEL for a patient who lacks a field that the mask keeps."""
    subtype_scores: tuple[FloatArray, ...] = ()
    """The sorted out-of-sample scores of each subtype's patients. Empty if sets are not calibrated by subtype."""


class Assessment(NamedTuple):
    p_values: FloatArray
    predictions: IntArray
    probabilities: FloatArray
    calibration_sizes: IntArray
    """The number of calibration patients behind each p-value."""
    mask_indices: IntArray
    intervals: FloatArray | None = None
    """[patients, 2]: the 95% interval of the first class's probability. `TwoStageModel.assess` always sets it."""


def concatenate_assessments(assessments: Sequence[Assessment]) -> Assessment:
    """Return the patients of all `assessments`, without intervals."""
    p_values, predictions, probabilities, sizes, mask_indices = (
        np.concatenate(arrays) for arrays in zip(*(assessment[:5] for assessment in assessments), strict=True)
    )
    return Assessment(p_values, predictions, probabilities, sizes, mask_indices)


@dataclass(frozen=True, eq=False, kw_only=True)
class Stage:
    predictors: tuple[CalibratedPredictor, ...]
    """One per fold for cross-conformal calibration, otherwise one."""
    masks: MaskFamily
    class_proportions: FloatArray | None
    """See `compute_scores`. Uniform, except in a model of format 1."""
    score: str
    calibration: str
    final_predictor: Predictor | None = None
    """The paper's stage 2, also fitted on the calibration patients. It gives the prediction but no p-values."""
    predicts_most_probable: bool = False
    """If False, as for the paper's recipe and format 1, the prediction is the class with the highest p-value."""

    @property
    def feature_preprocessor(self) -> Preprocessor:
        return self.predictors[0].predictor.preprocessor

    def find_masked_fields(self, unknown_fields: Collection[str]) -> list[str]:
        """Return the known fields that the predictors read, but that the mask for `unknown_fields` hides."""
        used = collect_source_fields(term for fold in self.predictors for term in fold.predictor.preprocessor.terms)
        hidden = self.masks.get_hidden_fields(self.masks.find_index(unknown_fields))
        return [name for name in hidden if name in used and name not in unknown_fields]

    def mask_inputs(self, inputs: Inputs) -> tuple[Inputs, IntArray]:
        """Return `inputs` with each patient's calibrated mask applied, and the indices of those masks."""
        indices = self.masks.find_indices(inputs.find_missing(self.masks.fields))
        return inputs.apply_masks(self.masks.fields, self.masks.hidden[indices]), indices

    def assess(self, inputs: Inputs) -> Assessment:
        masked, mask_indices = self.mask_inputs(inputs)
        probabilities, scores = [], []
        for fold in self.predictors:
            uncalibrated = fold.predictor.predict_proba(masked)
            slopes, offsets = fold.slopes[mask_indices], fold.offsets[mask_indices]
            probabilities.append(apply_probability_calibration(uncalibrated, slopes, offsets))
            scores.append(compute_scores(uncalibrated, probabilities[-1], self.class_proportions, self.score))

        p_values, sizes = np.empty(scores[0].shape), np.empty(scores[0].shape, dtype=int)
        subtypes = self._select_subtypes(inputs)
        for mask_index in np.unique(mask_indices):
            rows = mask_indices == mask_index
            mask_scores = [fold[rows] for fold in scores]
            p_values[rows], sizes[rows] = self._compute_p_values(mask_index, mask_scores)
            for subtype in np.flatnonzero(subtypes[rows].any(axis=0)):
                references = [fold.subtype_scores[subtype][mask_index] for fold in self.predictors]
                is_compatible = subtypes[rows, subtype, None]
                within_subtype = cp.cross_conformal_p_values(references, mask_scores)
                p_values[rows] = np.maximum(p_values[rows], within_subtype * is_compatible)
                sizes[rows] = np.where(is_compatible, np.minimum(sizes[rows], sum(map(len, references))), sizes[rows])

        mean_probabilities = np.mean(probabilities, axis=0)
        predictions: IntArray = mean_probabilities.argmax(axis=1)
        if self.predicts_most_probable:
            # The most probable class is in every non-empty set. Raising a p-value keeps coverage.
            p_values[np.arange(len(p_values)), predictions] = p_values.max(axis=1)
        if self.calibration == "ordinal":
            p_values[:] = cp.ordinal_p_values(p_values)
        if self.final_predictor:
            predictions = self.final_predictor.predict_proba(inputs).argmax(axis=1)
        elif not self.predicts_most_probable:
            predictions = cp.forced_prediction(p_values, np.mean(scores, axis=0))
        return Assessment(p_values, predictions, mean_probabilities, sizes, mask_indices)

    def _select_subtypes(self, inputs: Inputs) -> BoolArray:
        """Return [patients, subtypes]: those within which each patient's p-values must also be valid."""
        sizes = np.sum([[scores.shape[1] for scores in fold.subtype_scores] for fold in self.predictors], axis=0)
        if not len(sizes):
            return np.zeros((len(inputs), 0), dtype=bool)
        if "her2" not in self.masks.fields:
            return np.tile(sizes >= MIN_SUBTYPE_PATIENTS, (len(inputs), 1))
        return inputs.compatible_subtypes & ((sizes >= MIN_SUBTYPE_PATIENTS) | (inputs.subtypes >= 0)[:, None])

    def _compute_p_values(self, mask_index: int, scores: list[FloatArray]) -> tuple[FloatArray, IntArray | int]:
        """Return p-values and calibration sizes for patients who share a mask. `scores` has one entry per fold."""
        references = [fold.scores[mask_index][fold.labels[mask_index] != EXCLUDED_LABEL] for fold in self.predictors]
        if self.calibration == "class-conditional":
            labels = self.predictors[0].labels[mask_index]
            labels = labels[labels != EXCLUDED_LABEL]
            p_values = cp.class_conditional_p_values(references[0], labels, scores[0])
            return p_values, np.bincount(labels, minlength=p_values.shape[1])
        return cp.cross_conformal_p_values(references, scores), sum(map(len, references))
