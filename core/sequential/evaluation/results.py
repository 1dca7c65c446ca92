"""An evaluation and its directory: out-of-sample rows in results.parquet, described by evaluation.json."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd

from core.sequential.evaluation.group_metrics import (
    GroupMetrics,
    decode_group_metrics,
    encode_group_metrics,
    summarize_groups,
)
from core.sequential.evaluation.result_frames import ALL_INPUTS
from core.sequential.evaluation.variant import Variant
from core.sequential.model.recipes import RECIPES, TrainingConfig, decode_config, encode_config
from core.sequential.training.cohort import MIN_GROUP_SIZE, PRIVATE_SUBGROUPS
from core.sequential.training.groups import GROUP_COLUMN
from core.system.errors import InputError
from core.system.files import create_file_atomically, write_file_atomically

FORMAT_VERSION = 1
VARIANT_COLUMNS = ["learner", "score", "calibration", "inputs"]


@dataclass(frozen=True, eq=False)
class Evaluation:
    config: TrainingConfig
    classes: tuple[str, ...]
    rows: pd.DataFrame
    stored_subgroups: dict[str, list[GroupMetrics]] | None = None
    """Set when `rows` lacks PRIVATE_SUBGROUPS, as in a model directory."""
    _variants: dict[tuple[str, ...], Variant] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def _row_indices(self) -> dict[tuple[str, ...], object]:
        return self.rows.groupby(VARIANT_COLUMNS, sort=False).indices

    @property
    def is_grouped(self) -> bool:
        """Whether each split leaves out one cohort or site, which GROUP_COLUMN names."""
        return GROUP_COLUMN in self.rows

    @cached_property
    def subgroups(self) -> dict[str, list[GroupMetrics]]:
        """Stage 2's metrics at the default ε for each of PRIVATE_SUBGROUPS, in groups of MIN_GROUP_SIZE or more."""
        if self.stored_subgroups is not None:
            return self.stored_subgroups
        variant = self.get_variant()
        return {
            column: [group for group in summarize_groups(variant, column) if group.patient_count >= MIN_GROUP_SIZE]
            for column in PRIVATE_SUBGROUPS
            if variant.rows[column].nunique() > 1
        }

    def aggregate_subgroups(self) -> Evaluation:
        """Return a copy whose rows lack PRIVATE_SUBGROUPS."""
        rows = self.rows.drop(columns=list(PRIVATE_SUBGROUPS), errors="ignore")
        return Evaluation(self.config, self.classes, rows, self.subgroups)

    @property
    def variant_keys(self) -> pd.DataFrame:
        """One row of VARIANT_COLUMNS per evaluated variant."""
        return pd.DataFrame(list(self._row_indices), columns=VARIANT_COLUMNS)

    def get_variant(self, inputs: str = ALL_INPUTS, **overrides: str) -> Variant:
        """Return the rows of `config`. `overrides` can select another learner, score or calibration."""
        values = encode_config(self.config) | overrides | {"inputs": inputs}
        key = tuple(values[column] for column in VARIANT_COLUMNS)
        if key not in self._row_indices:
            raise InputError(f"This evaluation did not run {', '.join(key)}.")
        if key not in self._variants:
            self._variants[key] = Variant(self.rows.iloc[self._row_indices[key]], self.classes)
        return self._variants[key]

    @property
    def predictions(self) -> pd.DataFrame:
        """One row per split and test patient; for the paper's recipe, also per learner and score."""
        fixed = ["calibration"] if RECIPES[self.config.recipe].as_published else ["learner", "score", "calibration"]
        matches = self.rows[fixed].eq(pd.Series(encode_config(self.config))[fixed]).all(axis=1)
        return self.rows[matches & (self.rows["inputs"] == ALL_INPUTS)].dropna(axis=1, how="all")

    def save(self, directory: Path) -> None:
        with create_file_atomically(directory / "results.parquet") as temporary_path:
            self.rows.to_parquet(temporary_path, index=False, compression="zstd", compression_level=15)
        manifest = {"format_version": FORMAT_VERSION, "method": encode_config(self.config), "classes": self.classes}
        if self.stored_subgroups is not None:
            manifest["subgroups"] = {
                column: list(map(encode_group_metrics, groups)) for column, groups in self.stored_subgroups.items()
            }
        write_file_atomically(directory / "evaluation.json", json.dumps(manifest, indent=1) + "\n")


def load_evaluation(directory: Path) -> Evaluation:
    """Load the output directory of `neoresponse evaluate`, or the evaluation inside a model directory."""
    if (directory / "evaluation").is_dir():
        directory /= "evaluation"
    try:
        manifest = json.loads((directory / "evaluation.json").read_bytes())
        if (version := manifest["format_version"]) != FORMAT_VERSION:
            raise InputError(f"That evaluation is in format {version}; this release reads {FORMAT_VERSION}.")
        rows = pd.read_parquet(directory / "results.parquet")
        subgroups = manifest.get("subgroups")
        if subgroups is not None:
            subgroups = {column: list(map(decode_group_metrics, groups)) for column, groups in subgroups.items()}
        return Evaluation(decode_config(manifest["method"]), tuple(manifest["classes"]), rows, subgroups)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{directory} holds no finished evaluation. Give the folder that `neoresponse evaluate` wrote."
        ) from error
