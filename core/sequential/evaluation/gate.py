"""The gate as decided inside a training fold, so that the gated rule can be evaluated without leakage."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from core.sequential.model.inputs import Sample
from core.sequential.model.masks import MaskFamily
from core.sequential.model.out_of_sample import OutOfSamplePredictions
from core.sequential.model.recipes import TrainingConfig
from core.sequential.training.fitting import StagePlan
from core.sequential.training.splits import TEST_PROPORTION, split_stratified
from core.system.arrays import BoolArray

INNER_SPLIT_COUNT = 10
EPSILON_GRID = tuple(hundredths / 100 for hundredths in range(1, 41))


def predict_inner_splits(
    train: Sample, plan: StagePlan, variants: Sequence[tuple[TrainingConfig, tuple[str, ...]]], seed: int
) -> dict[TrainingConfig, OutOfSamplePredictions]:
    """Return stage 1's predictions on splits of `train`. Each variant is a config and the fields to hide."""
    masks = MaskFamily.from_field_sets(plan.fields, (hidden for _, hidden in variants))
    parts = defaultdict(list)
    for inner_seed in np.random.default_rng(seed).integers(2**31, size=INNER_SPLIT_COUNT).tolist():
        fit_rows, test_rows = split_stratified(train.labels, TEST_PROPORTION, inner_seed)
        fitted, _ = plan.fit(train[fit_rows], inner_seed)
        test = train[test_rows]
        for config, hidden in dict.fromkeys(variants):
            assessment = fitted.assess(test.inputs.hide_fields(hidden), config.score, config.calibration)
            mask_indices = np.full(len(test), masks.find_index(hidden))
            parts[config].append((mask_indices, test_rows, test.labels, assessment.p_values, assessment.predictions))
    return {
        config: OutOfSamplePredictions(masks, *map(np.concatenate, zip(*splits, strict=True)))
        for config, splits in parts.items()
    }


def encode_gate_decisions(out_of_sample: OutOfSamplePredictions, hidden: tuple[str, ...]) -> list[str]:
    """Return one string per class: a 1 or 0 for each of EPSILON_GRID, repeated for each τ from 1 with / between."""
    class_count = out_of_sample.p_values.shape[1]
    # Column-major, so that the set sizes, which are counted for every ε and τ, are sums of contiguous columns.
    out_of_sample = replace(out_of_sample, p_values=np.asfortranarray(out_of_sample.p_values))
    decisions: dict[tuple[int, bytes], str] = {}

    def encode_decision(label: int, epsilon: float, tau: int) -> str:
        if (key := (label, out_of_sample.find_retained(label, epsilon, tau).tobytes())) not in decisions:
            decisions[key] = "1" if out_of_sample.is_gate_open(hidden, label, epsilon, tau) else "0"
        return decisions[key]

    return [
        "/".join(
            "".join(encode_decision(label, epsilon, tau) for epsilon in EPSILON_GRID)
            for tau in range(1, class_count + 1)
        )
        for label in range(class_count)
    ]


def decode_gate_decisions(encoded: pd.Series, epsilon: float, tau: int) -> BoolArray:
    """Return whether the gate is open for each row. `epsilon` must be in EPSILON_GRID."""
    offset = (max(tau, 1) - 1) * (len(EPSILON_GRID) + 1) + EPSILON_GRID.index(round(epsilon, 9))
    return (encoded.str.slice(offset, offset + 1) == "1").to_numpy(bool)
