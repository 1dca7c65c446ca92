"""Sections 2.2 and 3.1 of Naylor et al. 2022: model selection procedures on two Gaussian classes.

It uses the same training loop and selection code as the slide models.
"""

import json
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import product
from pathlib import Path
from statistics import NormalDist, stdev
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from core.jobs import ExecutionOptions, Task
from core.metrics.intervals import Estimate
from core.mil.data.folds import create_stratified_folds
from core.mil.networks.hyperparameters import Hyperparameters, sample_log_grid
from core.mil.networks.layers import DenseBlock, DropoutSampler, LogitLayer
from core.mil.networks.threads import use_single_thread
from core.mil.training.config import MAX_SEED, Schedule, check_range
from core.mil.training.loop import fit_network
from core.mil.training.selection import PROCEDURES, compute_log_loss, select_members
from core.mil.training.summaries import NoiseLevelResult, SimulationSummary
from core.system.digests import compute_digest
from core.system.files import write_file_atomically

_FEATURE_COUNT = 256
_TRAINING_SIZE = 280
_TEST_SIZE = 5000
_FOLD_COUNT = 5
_BASE_HYPERPARAMETERS = Hyperparameters(learning_rate=1e-4, weight_decay=5e-3, dropout=0.4, hidden_width=256)


@dataclass(frozen=True)
class SimulationConfig:
    """The counts are per sigma. The aliases are the keys of the run identifier's digest."""

    sigmas: Annotated[tuple[float, ...], Field(alias="sigmas")] = (6, 10, 14, 20)
    dataset_count: Annotated[int, Field(alias="repeats")] = 10
    trial_count: Annotated[int, Field(alias="settings")] = 10
    variance_dataset_count: Annotated[int, Field(alias="variance_sets")] = 3
    variance_fit_count: Annotated[int, Field(alias="trainings")] = 5
    max_epochs: Annotated[int, Field(alias="epochs")] = 400
    seed: Annotated[int, Field(alias="seed")] = 0

    def __post_init__(self) -> None:
        check_range("--repeats", self.dataset_count, 2, 1000)
        check_range("--settings", self.trial_count, 1, 1000)
        check_range("--variance-sets", self.variance_dataset_count, 2, 1000)
        check_range("--trainings", self.variance_fit_count, 2, 1000)
        check_range("--epochs", self.max_epochs, 1, 1000)
        check_range("--seed", self.seed, 0, MAX_SEED)
        for sigma in self.sigmas:
            check_range("--sigma", sigma, 0.01, 1000)


class _Experiment(IntEnum):
    """The value is part of each dataset's random seed."""

    VARIANCE = 0
    SELECTION = 1


class _Classifier(nn.Module):
    def __init__(self, hyperparameters: Hyperparameters, rng: np.random.Generator) -> None:
        super().__init__()
        width, dropout = hyperparameters.hidden_width, DropoutSampler(hyperparameters.dropout, rng)
        self.layers = nn.Sequential(DenseBlock(_FEATURE_COUNT, width, "relu", dropout, rng), LogitLayer(width, rng))

    def compute_loss(self, inputs: Tensor, labels: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(self.layers(inputs), labels)

    @torch.inference_mode()
    def predict_probabilities(self, inputs: np.ndarray) -> np.ndarray:
        return self.layers(torch.from_numpy(inputs)).double().sigmoid().numpy()


class _Dataset:
    """One simulated dataset. An independent test sample replaces the outer cross-validation loop."""

    def __init__(self, sigma: float, max_epochs: int, rng: np.random.Generator) -> None:
        self._rng = rng
        self._schedule = Schedule(max_epochs, early_stopping_epochs=10, restore_best_weights=False)
        self._inputs, self._labels = self._sample_points(_TRAINING_SIZE, sigma)
        self._test_inputs, self._test_labels = self._sample_points(_TEST_SIZE, sigma)
        self._folds = create_stratified_folds(self._labels, _FOLD_COUNT, rng)

    def fit_classifier(
        self, hyperparameters: Hyperparameters, fold: int | None, *, stop_early: bool = True
    ) -> _Classifier:
        """Train on all points outside `fold`, or on all points if it is None."""
        held_out_indices = np.empty(0, int) if fold is None else self._folds[fold]
        classifier = _Classifier(hyperparameters, self._rng)
        fit_network(
            classifier,
            lambda indices, _: torch.from_numpy(self._inputs[indices]),
            self._labels,
            np.setdiff1d(np.arange(_TRAINING_SIZE), held_out_indices),
            held_out_indices if stop_early else np.empty(0, int),
            hyperparameters,
            self._schedule,
            self._rng,
        )
        return classifier

    def validate_classifier(self, classifier: _Classifier, fold: int) -> tuple[float, float]:
        """Return the accuracy and the log loss on `fold`."""
        labels = self._labels[self._folds[fold]]
        probabilities = classifier.predict_probabilities(self._inputs[self._folds[fold]])
        return ((probabilities > 0.5) == labels).mean(), compute_log_loss(labels, probabilities)

    def compute_test_accuracy(self, ensemble: list[_Classifier]) -> float:
        probabilities = np.mean([member.predict_probabilities(self._test_inputs) for member in ensemble], axis=0)
        return 100 * float(((probabilities > 0.5) == self._test_labels).mean())

    def compute_bayes_accuracy(self) -> float:
        return 100 * ((self._test_inputs.sum(axis=1) > 0) == self._test_labels).mean()

    def _sample_points(self, count: int, sigma: float) -> tuple[np.ndarray, np.ndarray]:
        labels = np.arange(count) % 2
        return self._rng.normal(2 * labels[:, None] - 1, sigma, (count, _FEATURE_COUNT)).astype(np.float32), labels


def run_simulation(config: SimulationConfig, work_directory: Path, execution: ExecutionOptions) -> SimulationSummary:
    """Run the experiments whose results are not in `work_directory` yet, and summarise all of them."""

    def create_tasks(experiment: _Experiment, sigma: float, dataset_count: int, count: int) -> list[Task]:
        tasks = []
        for index in range(dataset_count):
            arguments = (experiment, float(sigma), count, config.max_epochs, config.seed, index)
            output_path = work_directory / compute_digest(*arguments)[:16]
            tasks.append(Task(output_path, _run_experiment, (output_path, *arguments)))
        return tasks

    tasks_by_sigma = {
        sigma: (
            create_tasks(_Experiment.SELECTION, sigma, config.dataset_count, config.trial_count),
            create_tasks(_Experiment.VARIANCE, sigma, config.variance_dataset_count, config.variance_fit_count),
        )
        for sigma in sorted(config.sigmas)
    }
    execution.run_tasks([task for selection, variance in tasks_by_sigma.values() for task in selection + variance])
    return SimulationSummary(
        dataset_count=config.dataset_count,
        trial_count=config.trial_count,
        variance_dataset_count=config.variance_dataset_count,
        variance_fit_count=config.variance_fit_count,
        max_epochs=config.max_epochs,
        levels=[_summarize_level(sigma, *tasks) for sigma, tasks in tasks_by_sigma.items()],
    )


def _run_experiment(
    output_path: Path, experiment: _Experiment, sigma: float, count: int, max_epochs: int, seed: int, index: int
) -> None:
    """`count` is the number of trials for SELECTION, and of repeated fits for VARIANCE."""
    rng = np.random.default_rng([seed, round(100 * sigma), index, experiment.value])
    with use_single_thread():
        dataset = _Dataset(sigma, max_epochs, rng)
        if experiment is _Experiment.SELECTION:
            results = _measure_accuracy_gaps(dataset, count, rng)
        else:
            results = _measure_accuracy_stds(dataset, count)
    write_file_atomically(output_path, json.dumps(results))


def _measure_accuracy_gaps(dataset: _Dataset, trial_count: int, rng: np.random.Generator) -> dict[str, float]:
    """Return the Bayes rule's test accuracy minus each procedure's."""
    trials = [
        replace(
            _BASE_HYPERPARAMETERS,
            learning_rate=sample_log_grid(rng, -4, -2),
            weight_decay=sample_log_grid(rng, -5, -4),
            dropout=rng.uniform(0.3, 0.7),
        )
        for _ in range(trial_count)
    ]
    grid = product(range(trial_count), range(_FOLD_COUNT))
    fits = {(trial, fold): dataset.fit_classifier(trials[trial], fold) for trial, fold in grid}
    metrics = np.array([dataset.validate_classifier(classifier, fold) for (_, fold), classifier in fits.items()])
    scores, losses = metrics.T.reshape(2, trial_count, _FOLD_COUNT)
    gaps = {}
    for name in PROCEDURES:
        ensemble = [
            dataset.fit_classifier(trials[trial], None) if fold is None else fits[trial, fold]
            for trial, fold in select_members(name, scores, losses).members
        ]
        gaps[name] = dataset.compute_bayes_accuracy() - dataset.compute_test_accuracy(ensemble)
    return gaps


def _measure_accuracy_stds(dataset: _Dataset, fit_count: int) -> dict[str, float]:
    """Return the standard deviation of test accuracy over repeated fits with the same hyperparameters."""
    stds = {}
    for key, stop_early in (("early stopping", True), ("no early stopping", False)):
        fits = (dataset.fit_classifier(_BASE_HYPERPARAMETERS, 0, stop_early=stop_early) for _ in range(fit_count))
        stds[key] = stdev(dataset.compute_test_accuracy([classifier]) for classifier in fits)
    return stds


def _summarize_level(sigma: float, selection_tasks: list[Task], variance_tasks: list[Task]) -> NoiseLevelResult:
    gaps, stds = _read_results(selection_tasks), _read_results(variance_tasks)
    return NoiseLevelResult(
        sigma=sigma,
        bayes_accuracy=100 * NormalDist().cdf(_FEATURE_COUNT**0.5 / sigma),
        accuracy_gaps={name: _estimate_mean(values) for name, values in gaps.items()},
        necv_gain=_estimate_mean(gaps["NCV"] - gaps["NECV"]),
        accuracy_stds={name: _estimate_mean(values) for name, values in stds.items()},
    )


def _read_results(tasks: list[Task]) -> dict[str, np.ndarray]:
    rows = [json.loads(task.output.read_bytes()) for task in tasks]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _estimate_mean(values: np.ndarray) -> Estimate:
    """Use Student's t interval, because a bootstrap of a few datasets would be too narrow."""
    from scipy.stats import t

    count, mean = len(values), float(values.mean())
    half_width = float(t.ppf(0.975, count - 1) * values.std(ddof=1)) / count**0.5
    return Estimate(mean, mean - half_width, mean + half_width)
