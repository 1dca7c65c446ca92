"""Detects that a local cohort includes patients on whom a model was trained or calibrated.

New patients also match by chance, so each match count is tested against that of decoys: the same patients with one
value permuted between them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import pandas as pd

from core.clinical.patient_table import PatientTable
from core.metrics.probability_calibration import apply_probability_calibration
from core.sequential.model.inputs import Inputs
from core.sequential.model.stage import Stage, compute_scores
from core.sequential.model.two_stage import ALL_PATIENTS, TwoStageModel
from core.sequential.sketch import CohortSketch
from core.sequential.training.cohort import count_outcomes, get_subgroups
from core.system.arrays import IntArray

_SIGNIFICANCE_LEVEL = 2e-4
_MIN_OVERLAP_PROPORTION = 0.02
"""In a very large cohort, a weak correlation that the decoys lack would otherwise be significant."""
_DECOY_BUDGET = 10_000
_MAX_DECOY_ROUNDS = 30
_SAME_COUNTS_TOLERANCE = 0.03


class OverlapEvidence(Enum):
    COHORT_COLUMN = auto()
    PATIENT_VALUES = auto()
    OUTCOME_COUNTS = auto()


@dataclass(frozen=True)
class Overlap:
    evidence: OverlapEvidence
    patient_count: int
    """An estimate. It is low if only some of the shared patients can be matched."""


class _MatchCounts(NamedTuple):
    matches: int
    keys: int
    decoy_matches: int
    decoy_keys: int

    def is_significant(self) -> bool:
        if not self.matches or self.estimate_member_count() < _MIN_OVERLAP_PROPORTION * self.keys:
            return False
        return self.compute_p_value() < _SIGNIFICANCE_LEVEL

    def compute_p_value(self) -> float:
        """Fisher's one-sided exact test. Importing `scipy.stats` for it would take a third of `validate`'s time."""
        all_matches = self.matches + self.decoy_matches
        log_total = _compute_log_binomial(self.keys + self.decoy_keys, all_matches)
        return sum(
            math.exp(
                _compute_log_binomial(self.keys, count)
                + _compute_log_binomial(self.decoy_keys, all_matches - count)
                - log_total
            )
            for count in range(self.matches, min(self.keys, all_matches) + 1)
        )

    def estimate_member_count(self) -> float:
        chance_rate = self.decoy_matches / (self.decoy_keys + 1)
        return (self.matches - chance_rate * self.keys) / (1 - chance_rate)


def detect_overlap(
    model: TwoStageModel, table: PatientTable, labels: IntArray, classes: tuple[str, ...]
) -> Overlap | None:
    """Return None if there is no evidence that `model` has seen patients of `table`."""
    training_cohorts = [cohort["name"] for cohort in model.metadata.get("cohorts", [])]
    if named_count := int(table.fields["cohort"].isin(training_cohorts).sum()):
        return Overlap(OverlapEvidence.COHORT_COLUMN, named_count)

    rng, round_count = np.random.default_rng(0), int(np.clip(_DECOY_BUDGET // len(table), 2, _MAX_DECOY_ROUNDS))
    groups = [list(_match_sketch(sketch, table, round_count, rng)) for sketch in model.sketches]
    if not model.sketches:
        if _has_training_counts(model, table, labels, classes):
            return Overlap(OverlapEvidence.OUTCOME_COUNTS, len(table))
        groups = [[_match_calibration_scores(model, model.encode_table(table), round_count, rng)]]
    for counts in filter(None, groups):
        total = _MatchCounts(*map(sum, zip(*counts, strict=True)))
        if any(item.is_significant() for item in (*counts, total)):
            member_count = max(item.estimate_member_count() for item in counts)
            return Overlap(OverlapEvidence.PATIENT_VALUES, min(len(table), round(member_count)))
    return None


def _compute_log_binomial(total: int, count: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(count + 1) - math.lgamma(total - count + 1)


def _draw_derangement(strata: IntArray, rng: np.random.Generator) -> IntArray:
    """Return for each row another row of its stratum, or itself if the stratum has no other."""
    order = np.lexsort((rng.random(len(strata)), strata))
    donors = np.empty_like(order)
    for rows in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        donors[rows] = np.roll(rows, 1)
    return donors


def _match_sketch(
    sketch: CohortSketch, table: PatientTable, round_count: int, rng: np.random.Generator
) -> Iterator[_MatchCounts]:
    for keys in sketch.build_keys(table):
        if key_count := len(keys.values):
            decoy_matches = 0
            for _ in range(round_count):
                values = np.column_stack([keys.values[_draw_derangement(keys.strata, rng), 0], keys.values[:, 1:]])
                decoy_matches += sketch.count_matches(replace(keys, values=values))
            yield _MatchCounts(sketch.count_matches(keys), key_count, decoy_matches, key_count * round_count)


def _match_calibration_scores(
    model: TwoStageModel, inputs: Inputs, round_count: int, rng: np.random.Generator
) -> _MatchCounts:
    """A model without a sketch still stores the exact conformal scores of some of its calibration patients."""
    field_index = model.encoding.fields.index((*model.stage1_fields, *model.encoding.fields)[0])
    decoy_matches = 0
    for _ in range(round_count):
        donors = _draw_derangement(inputs.subtypes, rng)
        features, field_values = inputs.features.copy(), inputs.field_values.copy()
        features[:, ::2], field_values[:, field_index] = features[donors, ::2], field_values[donors, field_index]
        decoy_matches += _count_score_matches(model, Inputs(features, field_values, inputs.encoding))
    return _MatchCounts(_count_score_matches(model, inputs), len(inputs), decoy_matches, len(inputs) * round_count)


def _count_score_matches(model: TwoStageModel, inputs: Inputs) -> int:
    """Count the distinct scores that equal a stored one. Patients with equal values would not be independent."""
    if not isinstance(stage := model.stage2, Stage):
        return 0
    masked, mask_indices = stage.mask_inputs(inputs)
    match_count = 0
    for fold in stage.predictors:
        uncalibrated = fold.predictor.predict_proba(masked)
        calibrated = apply_probability_calibration(uncalibrated, fold.slopes[mask_indices], fold.offsets[mask_indices])
        scores = compute_scores(uncalibrated, calibrated, stage.class_proportions, stage.score)
        for index in np.unique(mask_indices):
            match_count += len(np.intersect1d(scores[mask_indices == index], fold.scores[index]))
    return min(match_count, len(inputs))


def _has_training_counts(model: TwoStageModel, table: PatientTable, labels: IntArray, classes: tuple[str, ...]) -> bool:
    if model.outcome_counts.keys() == {ALL_PATIENTS}:
        return False
    local_counts = pd.DataFrame(count_outcomes(get_subgroups(table)["subtype"], labels, classes))
    training_counts = pd.DataFrame(model.outcome_counts)
    difference = local_counts.sub(training_counts, fill_value=0).abs().sum().sum()
    return bool(difference <= _SAME_COUNTS_TOLERANCE * training_counts.sum().sum())
