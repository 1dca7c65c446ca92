"""One stage of the pooled model, with conformal p-values within each subtype."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from core.sequential.model.inputs import Inputs
from core.sequential.model.pooled.predictor import LinearModel, PooledPrediction, PooledPredictor
from core.sequential.model.pooled.terms import MaskGroup
from core.sequential.model.preprocessing import Preprocessor
from core.sequential.model.stage import Assessment
from core.system.arrays import FloatArray, IntArray

MASK_COUNT = 2 ** len(MaskGroup)
_SCORE_STEPS_PER_LOGIT = 1000
_SCORE_RANGE = 2**16


def quantize_scores(logits: FloatArray) -> IntArray:
    """Integer scores stop rounding noise, which varies with batch size, from breaking ties."""
    limit = _SCORE_RANGE // 2 - 1
    return np.clip(np.rint(logits * _SCORE_STEPS_PER_LOGIT), -limit, limit).astype(np.int16)


@dataclass(frozen=True, eq=False, kw_only=True)
class PooledStage:
    """The score of an outcome is the logit against it, for pCR or residual disease.

    Early and advanced disease share the p-value of residual disease, since too few cohorts record the difference.
    """

    calibration: ClassVar[str] = "cross"

    predictor: PooledPredictor
    fields: tuple[str, ...]
    scores: IntArray
    """[MASK_COUNT, calibration patients], sorted within each stratum so that rows cannot be aligned."""
    stratum_sizes: IntArray
    """The number of calibration patients of each subtype; a single total if too few had a known subtype."""

    @property
    def feature_preprocessor(self) -> Preprocessor | None:
        return self.predictor.pcr.features

    def find_masked_fields(self, unknown_fields: Collection[str]) -> list[str]:
        """Return no field: unlike `Stage`, this class never hides a known one."""
        return []

    def with_residual_model(self, residual: LinearModel | None) -> PooledStage:
        return replace(self, predictor=replace(self.predictor, residual=residual))

    def assess(self, inputs: Inputs) -> Assessment:
        inputs = inputs.keep_fields(self.fields)
        prediction = self.predictor.predict(inputs)
        binary_p_values, sizes = self._compute_p_values(prediction, self._find_mask_indices(inputs))
        class_count = prediction.probabilities.shape[1]
        p_values = binary_p_values[:, np.minimum(np.arange(class_count), 1)]
        predictions = prediction.probabilities.argmax(axis=1)
        # The most probable outcome is in every non-empty set. Raising a p-value keeps coverage.
        is_predicted = (np.arange(class_count) > 0) == (predictions > 0)[:, None]
        p_values = np.where(is_predicted, p_values.max(axis=1, keepdims=True), p_values)
        sizes = np.repeat(sizes[:, None], class_count, axis=1)
        mask_indices = np.zeros(len(inputs), dtype=int)
        return Assessment(p_values, predictions, prediction.probabilities, sizes, mask_indices, prediction.intervals)

    def _find_mask_indices(self, inputs: Inputs) -> IntArray:
        """A group's bit is set if all of its fields are unknown."""
        indices = np.zeros(len(inputs), dtype=int)
        for group in MaskGroup:
            fields = [name for term in self.predictor.pcr.terms if term.mask_group is group for name in term.fields]
            indices += inputs.find_missing(fields).all(axis=1) << group
        return indices

    @cached_property
    def _sorted_keys(self) -> IntArray:
        """All scores in one ascending array, offset by mask and stratum, so that one search serves all patients."""
        strata = np.repeat(np.arange(len(self.stratum_sizes)), self.stratum_sizes)
        return (self._compute_key_offsets(np.arange(MASK_COUNT)[:, None], strata) + self.scores).ravel()

    def _compute_key_offsets(self, mask_indices: IntArray, strata: IntArray) -> IntArray:
        return (mask_indices * len(self.stratum_sizes) + strata) * _SCORE_RANGE

    def _compute_p_values(self, prediction: PooledPrediction, mask_indices: IntArray) -> tuple[FloatArray, IntArray]:
        """Return p-values of (pCR, residual) and the smallest calibration size, over the compatible subtypes."""
        rows, logits = prediction.rows, prediction.logits
        first_rows: IntArray
        if len(self.stratum_sizes) == 1:
            strata, logits, first_rows = np.zeros_like(mask_indices), rows.average(logits), np.arange(len(mask_indices))
        else:
            strata, mask_indices, first_rows = rows.subtypes, mask_indices[rows.patient_indices], rows.first_rows
        keys = self._compute_key_offsets(mask_indices, strata)[:, None] + quantize_scores(np.outer(logits, [-1, 1]))
        ends = mask_indices * self.scores.shape[1] + np.cumsum(self.stratum_sizes)[strata]
        sizes = self.stratum_sizes[strata]
        p_values = (1 + ends[:, None] - np.searchsorted(self._sorted_keys, keys)) / (sizes[:, None] + 1)
        return np.maximum.reduceat(p_values, first_rows), np.minimum.reduceat(sizes, first_rows)
