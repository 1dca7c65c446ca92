"""The configuration of nested cross-validation and of a single fit."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from core.mil.training.selection import DEFAULT_PROCEDURE, resolve_procedure_name
from core.system.errors import InputError

MAX_SEED = 2**32 - 1
MIN_SAMPLE_SIZE = 10


@dataclass(frozen=True)
class Schedule:
    max_epochs: int = 120
    early_stopping_epochs: int = 20  # epochs without a lower validation loss before training stops
    batch_size: int = 16
    restore_best_weights: bool = True


@dataclass(frozen=True)
class CrossValidationConfig:
    selection: Annotated[str, Field(alias="selection")] = DEFAULT_PROCEDURE
    trial_count: Annotated[int, Field(alias="settings")] = 8  # hyperparameter sets in the search
    outer_fold_count: Annotated[int, Field(alias="folds")] = 5
    inner_fold_count: Annotated[int, Field(alias="inner_folds")] = 5
    max_epochs: Annotated[int, Field(alias="epochs")] = Schedule.max_epochs
    sample_size: Annotated[int | None, Field(alias="tiles")] = None  # tiles sampled per bag and step
    seed: Annotated[int, Field(alias="seed")] = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "selection", resolve_procedure_name(self.selection))
        check_range("--settings", self.trial_count, 1, 1000)
        check_range("--folds", self.outer_fold_count, 2, 20)
        check_range("--inner-folds", self.inner_fold_count, 2, 20)
        check_range("--epochs", self.max_epochs, 1, 10_000)
        check_range("--seed", self.seed, 0, MAX_SEED)
        if self.sample_size is not None:
            check_range("--tiles", self.sample_size, MIN_SAMPLE_SIZE, 50_000)

    def resolve_sample_size(self, tile_counts: np.ndarray, tile_mpp: float | None) -> int:
        """Default to the paper's sample size for `tile_mpp`, capped at twice the median tile count."""
        tile_mpp = tile_mpp or 1.0
        published_size = 5000 if tile_mpp < 0.35 else 3000 if tile_mpp < 0.7 else 1000
        return self.sample_size or int(np.clip(2 * np.median(tile_counts), MIN_SAMPLE_SIZE, published_size))


def check_range(option: str, value: float, minimum: float, maximum: float) -> None:
    if not minimum <= value <= maximum:
        raise InputError(f"{option} must be from {minimum} to {maximum:,}, got {value}.")
