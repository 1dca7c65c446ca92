"""Calibrating a fitted stage once per missing-field mask.

A patient is compared with calibration patients who have the same fields hidden and all the others known
(Zaffran et al. 2023). Coverage then holds for every mask, provided that fields are missing completely at random.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from core import conformal as cp
from core.clinical import SUBTYPES
from core.metrics.probability_calibration import apply_probability_calibration, fit_probability_calibration
from core.sequential.model.inputs import Inputs, Sample
from core.sequential.model.masks import MaskFamily
from core.sequential.model.stage import (
    EXCLUDED_LABEL,
    Assessment,
    CalibratedPredictor,
    Predictor,
    Stage,
    compute_scores,
)
from core.system.arrays import FloatArray, IntArray

_ROWS_PER_BATCH = 20_000


class _MaskedPredictions(NamedTuple):
    """Uncalibrated probabilities [masks, patients, classes], and the calibration that is fitted on `held_out`."""

    calibration_sample: FloatArray
    held_out: FloatArray
    slopes: FloatArray
    offsets: FloatArray


@dataclass(frozen=True, eq=False)
class Fold:
    predictor: Predictor
    calibration_sample: Sample
    """Used only for conformal scores."""
    held_out: list[tuple[Predictor, Sample]]
    """Other patients, each group with a predictor not fitted on it. Used for probability calibration."""
    _last_predictions: dict[Hashable, _MaskedPredictions] = field(default_factory=dict, init=False, repr=False)

    @property
    def held_out_labels(self) -> IntArray:
        return np.concatenate([sample.labels for _, sample in self.held_out])

    def predict_masks(self, masks: MaskFamily) -> _MaskedPredictions:
        """The last result is cached, because an evaluation repeats it for every score and calibration."""
        if (key := (masks.fields, masks.hidden.shape, masks.hidden.tobytes())) not in self._last_predictions:
            uncalibrated, *held_out_parts = (
                predictor.predict_proba(sample.inputs.apply_masks(masks.fields, masks.hidden[:, None]))
                for predictor, sample in ((self.predictor, self.calibration_sample), *self.held_out)
            )
            held_out = np.concatenate(held_out_parts, axis=1)
            slopes, offsets = fit_probability_calibration(held_out, self.held_out_labels)
            self._last_predictions.clear()
            self._last_predictions[key] = _MaskedPredictions(uncalibrated, held_out, slopes, offsets)
        return self._last_predictions[key]


@dataclass(frozen=True, eq=False)
class FittedStage:
    """A stage that still references patient data. `calibrate` returns one that does not."""

    folds: list[Fold]
    masks: MaskFamily
    as_published: bool
    """Score the uncalibrated output, with no floor and no calibration by subtype, as the paper does."""
    final_predictor: Predictor | None = None

    @property
    def class_proportions(self) -> FloatArray | None:
        class_count = self.folds[0].calibration_sample.class_count
        return None if self.as_published else np.full(class_count, 1 / class_count)

    def calibrate(self, score: str, calibration: str, only_for: Inputs | None = None) -> Stage:
        """Calibrate every mask, or only those assigned to the patients in `only_for`, whose results are the same."""
        masks = self.masks
        if only_for is not None:
            masks = masks[np.unique(masks.find_indices(only_for.find_missing(masks.fields)))]
        predictors = []
        for fold in self.folds:
            row_count = len(fold.calibration_sample) + sum(len(sample) for _, sample in fold.held_out)
            batch_count = min(len(masks), 1 + len(masks) * row_count // _ROWS_PER_BATCH)
            batches = np.array_split(np.arange(len(masks)), batch_count)
            arrays = zip(*(self._calibrate_masks(fold, masks[batch], score) for batch in batches), strict=True)
            slopes, offsets, scores, labels, all_scores = map(np.concatenate, arrays)
            subtype_scores = self._group_scores_by_subtype(fold, all_scores)
            predictors.append(CalibratedPredictor(fold.predictor, slopes, offsets, scores, labels, subtype_scores))
        return Stage(
            predictors=tuple(predictors),
            masks=masks,
            class_proportions=self.class_proportions,
            score=score,
            calibration=calibration,
            final_predictor=self.final_predictor,
            predicts_most_probable=not self.as_published,
        )

    def assess(self, inputs: Inputs, score: str, calibration: str) -> Assessment:
        return self.calibrate(score, calibration, only_for=inputs).assess(inputs)

    def _group_scores_by_subtype(self, fold: Fold, all_scores: FloatArray) -> tuple[FloatArray, ...]:
        """One calibration set has too few patients of a rare subtype, so it is joined by the out-of-fold scores."""
        if self.as_published or not self.folds[0].calibration_sample.inputs.has_subtypes:
            return ()
        samples = [fold.calibration_sample, *(sample for _, sample in fold.held_out if len(self.folds) == 1)]
        subtypes = np.concatenate([sample.inputs.subtypes for sample in samples])
        return tuple(np.sort(all_scores[:, np.flatnonzero(subtypes == code)], axis=1) for code in range(len(SUBTYPES)))

    def _calibrate_masks(
        self, fold: Fold, masks: MaskFamily, score: str
    ) -> tuple[FloatArray, FloatArray, FloatArray, IntArray, FloatArray]:
        """Return the slopes, offsets, scores and labels of a `CalibratedPredictor`, and every patient's score."""

        def score_true_classes(uncalibrated: FloatArray, labels: IntArray) -> FloatArray:
            calibrated = apply_probability_calibration(uncalibrated, slopes[:, None], offsets[:, None])
            return cp.true_class_scores(compute_scores(uncalibrated, calibrated, self.class_proportions, score), labels)

        sample, (uncalibrated, held_out, slopes, offsets) = fold.calibration_sample, fold.predict_masks(masks)
        scores = score_true_classes(uncalibrated, sample.labels)
        all_scores = np.hstack([scores, score_true_classes(held_out, fold.held_out_labels)])
        imputed = fold.predictor.preprocessor.imputed_fields
        required = ~masks.hidden & np.array([name in imputed for name in masks.fields], dtype=bool)
        excluded = required @ sample.inputs.find_missing(masks.fields).T
        scores[excluded] = np.inf
        order = np.argsort(scores, axis=1)
        scores = np.take_along_axis(scores, order, 1)
        if not self.as_published and len(self.folds) == 1:
            scores = _apply_quantile_floor(scores, (~excluded).sum(axis=1), all_scores)
        labels = np.where(excluded, EXCLUDED_LABEL, sample.labels).astype(np.int8)
        return slopes, offsets, scores, np.take_along_axis(labels, order, 1), all_scores


def _apply_quantile_floor(sorted_scores: FloatArray, sizes: IntArray, all_scores: FloatArray) -> FloatArray:
    """Raise each calibration score to the matching quantile of `all_scores`, row by row.

    Split conformal covers 1 - ε on average over calibration sets, but a model has only one, and a small set with
    low scores undercovers. Raising scores only widens sets, so the guarantee is preserved.
    """
    levels = np.arange(1, sorted_scores.shape[1] + 1) / (sizes[:, None] + 1)
    ranks = np.minimum((levels * all_scores.shape[1]).astype(int), all_scores.shape[1] - 1)
    return np.maximum(sorted_scores, np.take_along_axis(np.sort(all_scores, axis=1), ranks, 1))
