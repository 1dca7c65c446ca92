"""A stage's out-of-sample predictions, and the gate that is decided from them."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from core import conformal as cp
from core.metrics.intervals import Estimate, compute_wilson_interval, estimate_proportion
from core.sequential.model.masks import MaskFamily
from core.sequential.model.stage import Assessment
from core.system.arrays import BoolArray, FloatArray, IntArray

MIN_GATE_PATIENTS = 10
NO_MASKS = MaskFamily.from_all_subsets(())
"""The family for predictions made with the fields as recorded."""


class AccuracyEstimate(NamedTuple):
    accuracy: Estimate
    patient_count: int


@dataclass(frozen=True, eq=False)
class OutOfSamplePredictions:
    """One row per split, test patient and mask. Patient codes are not identifiers."""

    masks: MaskFamily
    mask_indices: IntArray
    patient_codes: IntArray
    labels: IntArray
    p_values: FloatArray
    predictions: IntArray
    is_binary: bool = field(default=False, kw_only=True)
    """If True, `labels` and `predictions` are 0 for the first class and 1 for any other."""

    @classmethod
    def from_binary_labels(
        cls, patient_codes: IntArray, labels: IntArray, assessment: Assessment
    ) -> OutOfSamplePredictions:
        """Return one row per patient with the fields as recorded, in order of code."""
        order = np.argsort(patient_codes)
        p_values, predictions = assessment.p_values[order], np.minimum(assessment.predictions[order], 1)
        mask_indices = np.zeros(len(order), dtype=np.int8)
        return cls(NO_MASKS, mask_indices, patient_codes[order], labels[order], p_values, predictions, is_binary=True)

    def select_mask(self, unknown_fields: Collection[str]) -> OutOfSamplePredictions:
        """Return the rows of the mask assigned to a patient with `unknown_fields`."""
        rows = self.mask_indices == self.masks.find_index(unknown_fields)
        if rows.all():
            return self
        return replace(
            self,
            mask_indices=self.mask_indices[rows],
            patient_codes=self.patient_codes[rows],
            labels=self.labels[rows],
            p_values=self.p_values[rows],
            predictions=self.predictions[rows],
        )

    def find_retained(self, label: int, epsilon: float, tau: int) -> BoolArray:
        """Return the rows that predict `label` and are retained before the gate."""
        prediction = min(label, 1) if self.is_binary else label
        return cp.is_retained(cp.prediction_sets(self.p_values, epsilon), tau) & (self.predictions == prediction)

    def estimate_accuracy(self, rows: BoolArray) -> AccuracyEstimate:
        accuracy = estimate_proportion(self.predictions == self.labels, rows, self.patient_codes)
        return AccuracyEstimate(accuracy, self._count_patients(rows))

    def beats_majority_class(self, rows: BoolArray) -> bool:
        """Return whether `rows` has enough patients, and a lower 95% accuracy bound above the majority-class rate."""
        if (patient_count := self._count_patients(rows)) < MIN_GATE_PATIENTS:
            return False
        majority_rate = np.bincount(self.labels).max() / len(self.labels)
        # The bootstrap interval is widened to contain Wilson's, which therefore settles most cases without it.
        wilson_low, _ = compute_wilson_interval((self.predictions == self.labels)[rows].mean(), patient_count)
        return bool(wilson_low > majority_rate and self.estimate_accuracy(rows).accuracy.low > majority_rate)

    def is_gate_open(self, unknown_fields: Collection[str], label: int, epsilon: float, tau: int) -> bool:
        """Also test with no field unknown: among dozens of masks, one could pass by chance."""
        selections = map(self.select_mask, {tuple(unknown_fields), ()})
        return all(rows.beats_majority_class(rows.find_retained(label, epsilon, tau)) for rows in selections)

    def compute_retention_rate(self, unknown_fields: Collection[str], epsilon: float, tau: int) -> float:
        """Return the proportion of rows with `unknown_fields` that are retained after the gate."""
        selection = self.select_mask(unknown_fields)
        return sum(
            float(selection.find_retained(label, epsilon, tau).mean())
            for label in range(2 if self.is_binary else self.p_values.shape[1])
            if self.is_gate_open(unknown_fields, label, epsilon, tau)
        )

    def _count_patients(self, rows: BoolArray) -> int:
        return int(np.count_nonzero(np.bincount(self.patient_codes[rows])))
