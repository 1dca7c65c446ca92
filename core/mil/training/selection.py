"""The model selection procedures of Naylor et al. 2022, independent of the network.

All start from the same early-stopped fits, one per trial (hyperparameter set) and inner fold.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from core.system.errors import InputError


@dataclass(frozen=True)
class Procedure:
    refit: bool = False  # Train one new network on all the data, without early stopping.
    select_per_fold: bool = False  # Select the best trial separately in each inner fold.
    max_members: int | None = None  # Keep only the fits with the best validation scores.


PROCEDURES = {
    "NCV": Procedure(refit=True),
    "NECV": Procedure(),
    "NECV-3": Procedure(max_members=3),
    "NECV-1": Procedure(max_members=1),
    "NBFCV": Procedure(select_per_fold=True),
    "NBFCV-3": Procedure(select_per_fold=True, max_members=3),
    "NBFCV-1": Procedure(select_per_fold=True, max_members=1),
}
DEFAULT_PROCEDURE = "NECV"


class FitId(NamedTuple):
    trial: int
    inner_fold: int | None  # None for a refit on all training patients


@dataclass(frozen=True)
class Selection:
    members: list[FitId]
    score: float  # the mean validation score of the selected trials' fits
    loss: float


def resolve_procedure_name(name: str) -> str:
    if name.upper() not in PROCEDURES:
        raise InputError(f"There is no selection procedure {name!r}. Choose from {', '.join(PROCEDURES)}.")
    return name.upper()


def select_members(procedure_name: str, scores: np.ndarray, losses: np.ndarray) -> Selection:
    """Select fits by their validation `scores` and `losses`, both [trials, inner folds]."""
    procedure = PROCEDURES[procedure_name]
    scores = np.nan_to_num(scores, nan=0.5)  # A fold with one class has no AUC in any trial.
    folds = np.arange(scores.shape[1])
    if procedure.select_per_fold:
        trials = np.array([rank_by_score(scores[:, fold], losses[:, fold])[0] for fold in folds])
    else:
        trials = np.full(len(folds), rank_by_score(scores.mean(axis=1), losses.mean(axis=1))[0])
    scores, losses = scores[trials, folds], losses[trials, folds]
    members = [FitId(int(trials[fold]), int(fold)) for fold in rank_by_score(scores, losses)[: procedure.max_members]]
    return Selection([FitId(members[0].trial, None)] if procedure.refit else members, scores.mean(), losses.mean())


def rank_by_score(scores: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """Return indices by descending score. Ties, which are common in small folds, go to the lower loss."""
    return np.lexsort((losses, -scores.round(9)))


def compute_log_loss(labels: np.ndarray, probabilities: np.ndarray) -> float:
    return float(-np.log(np.where(labels == 1, probabilities, 1 - probabilities).clip(1e-12)).mean())
