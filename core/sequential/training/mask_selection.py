"""Choosing a bounded family of missing-field masks to calibrate, in place of all 2^fields."""

import numpy as np

from core.sequential.model.inputs import Inputs
from core.sequential.model.masks import MaskFamily
from core.sequential.model.stage import Predictor
from core.system.arrays import BoolArray, FloatArray

STAGE1_MASK_BUDGET = 64
"""Smaller than stage 2's, since the gate stores out-of-sample predictions for each stage 1 mask."""
STAGE2_MASK_BUDGET = 1024
_MAX_OBSERVED_MASKS = 32
_MIN_OBSERVED_PATIENTS = 10
"""A rarer mask could identify a patient."""


def select_masks(fields: tuple[str, ...], predictor: Predictor, inputs: Inputs, budget: int) -> MaskFamily:
    """Return all subsets of `fields` if there are at most `budget`, and otherwise the union of three groups.

    - At most `budget` masks: each subset of the most influential fields, with each prefix of the other fields in
      ascending order of influence. This includes the full mask, so every patient has a superset.
    - Each single field.
    - The most frequent masks in `inputs`, such as the columns that one cohort of a pooled table lacks.

    `inputs` must exclude the calibration patients.
    """
    if 2 ** len(fields) <= budget:
        return MaskFamily.from_all_subsets(fields)
    single_fields = np.eye(len(fields), dtype=bool)
    masked = predictor.predict_proba(inputs.apply_masks(fields, single_fields[:, None]))
    influence = np.abs(masked - predictor.predict_proba(inputs)).mean(axis=(1, 2))
    groups = _build_nested_masks(influence, budget), single_fields, _find_frequent_masks(inputs.find_missing(fields))
    masks = np.unique(np.vstack(groups), axis=0)
    # The constant makes a mask strictly cheaper than its supersets, even if a field has no influence.
    return MaskFamily(fields, masks[np.argsort(masks @ (influence + 1e-9), kind="stable")])


def _build_nested_masks(influence: FloatArray, budget: int) -> BoolArray:
    field_count = len(influence)
    leading_count = max((k for k in range(field_count) if 2**k * (field_count - k + 1) <= budget), default=0)
    chain_length = field_count - leading_count
    prefixes = np.tri(chain_length + 1, chain_length, k=-1, dtype=bool)
    subsets = np.array(list(np.ndindex((2,) * leading_count)), dtype=bool)
    by_rank = np.hstack([np.repeat(prefixes, len(subsets), axis=0), np.tile(subsets, (len(prefixes), 1))])
    return by_rank[:, np.argsort(np.argsort(influence, kind="stable"))]


def _find_frequent_masks(missing: BoolArray) -> BoolArray:
    masks, counts = np.unique(missing, axis=0, return_counts=True)
    frequent = np.argsort(-counts, kind="stable")[:_MAX_OBSERVED_MASKS]
    return masks[frequent[counts[frequent] >= _MIN_OBSERVED_PATIENTS]]
