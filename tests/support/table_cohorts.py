"""Synthetic cohorts with a known generating model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from core.sequential import load_model
from core.sequential.model.storage import save_model
from core.sequential.model_builder import build_model
from core.sequential.training.cohort import Cohort
from core.tables import read_frame

CLASSES = np.array(["pcr", "early", "advanced"])


def build_synthetic_frame(patient_count=200, feature_count=12, seed=0):
    """HER2 and ER drive pCR, cN and cT drive advanced disease, and the features are noise."""
    rng = np.random.default_rng(seed)
    ct, cn = rng.integers(1, 5, patient_count), rng.choice(4, patient_count, p=[0.45, 0.25, 0.15, 0.15])
    er, her2 = rng.random((2, patient_count)) < [[0.6], [0.35]]
    logits = np.column_stack([2 * her2 - 2.0 * er + 0.3, np.zeros(patient_count), 1.8 * cn + 0.5 * ct - 3.8])
    status = np.array(["negative", "positive"])
    return pd.DataFrame(
        {
            "patient_id": [f"SYNTHETIC-{number:05d}" for number in range(patient_count)],
            "age": rng.integers(28, 80, patient_count),
            "menopause": rng.choice(["pre", "post"], patient_count),
            "tumour_size_mm": (14 * ct * rng.lognormal(0, 0.2, patient_count)).round(1),
            "ct": ct,
            "cn": cn,
            "er": status[er.astype(int)],
            "pr": status[(er & (rng.random(patient_count) < 0.8)).astype(int)],
            "her2": status[her2.astype(int)],
            "grade": rng.integers(1, 4, patient_count),
            "outcome": CLASSES[(logits + rng.gumbel(size=logits.shape)).argmax(axis=1)],
            **{f"texture_{number}": rng.lognormal(number % 5, 0.4, patient_count) for number in range(feature_count)},
        }
    )


def table_of(frame):
    return read_frame(frame)


def build_cohort(frame, recipe="radiomics"):
    return Cohort.from_table(read_frame(frame), recipe)


def build_saved_model(cohort, parent_directory, config=None, split_count=1):
    """Train a model, save it with its evaluation in `parent_directory`/synthetic, and load it again."""
    model, evaluation = build_model(cohort, parent_directory / "work", config, split_count=split_count)
    model_directory = parent_directory / "synthetic"
    evaluation.save(model_directory / "evaluation")
    save_model(model, model_directory)
    return load_model(model_directory)


def add_feature_block(table, block):
    """Return a copy of `table` with the columns of `block`, which replace those of the same name."""
    others = table.features.drop(columns=list(block.values), errors="ignore")
    features = pd.concat([others, block.values.reindex(others.index).astype(float)], axis=1)
    block_rows = {
        replace(spec, columns=columns): rows
        for spec, rows in table.block_rows.items()
        if (columns := tuple(name for name in spec.columns if name not in block.values))
    }
    return replace(table, features=features, block_rows=block_rows | {block.spec: frozenset(block.values.index)})
