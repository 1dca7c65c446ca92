"""Trains, evaluates, calibrates and saves one architecture."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from core.artifacts import MANIFEST_FILE
from core.jobs import ExecutionOptions
from core.metrics.intervals import Estimate
from core.mil.calibration import Calibration, fit_calibration
from core.mil.data.cohort import Cohort
from core.mil.manifest import WEIGHTS_FILE, SlideManifest, compute_slide_fingerprint
from core.mil.networks.weights_codec import encode_ensembles
from core.mil.training.config import CrossValidationConfig
from core.mil.training.evaluation import build_prediction_table, summarize_training
from core.mil.training.nested_cv import (
    OuterFold,
    collect_out_of_fold,
    collect_probabilities,
    get_fold_numbers,
    run_nested_cv,
)
from core.mil.training.summaries import TrainingSummary
from core.system.digests import compute_file_digest
from core.system.files import write_file_atomically


def train_model(
    cohort: Cohort,
    architecture: str,
    config: CrossValidationConfig,
    model_directory: Path,
    work_directory: Path,
    execution: ExecutionOptions,
) -> tuple[TrainingSummary, pd.DataFrame]:
    """Save the model in `model_directory`, and return its summary and out-of-fold predictions.

    The model consists of the outer folds' ensembles, so the networks that predict are those that were evaluated.
    """
    folds = run_nested_cv(cohort, [architecture], config, work_directory, execution)
    probabilities = collect_probabilities(folds, architecture)
    distances = collect_out_of_fold(folds, [fold.read_test_distances() for fold in folds])
    fold_numbers = get_fold_numbers(folds)
    summary = summarize_training(cohort, architecture, config, folds, probabilities)
    calibration = fit_calibration(cohort.labels, probabilities, fold_numbers, distances, cohort.tile_counts)
    save_model(model_directory, cohort, architecture, folds, summary.auc, calibration)
    return summary, build_prediction_table(cohort, fold_numbers, probabilities)


def save_model(
    model_directory: Path,
    cohort: Cohort,
    architecture: str,
    folds: Sequence[OuterFold],
    auc: Estimate,
    calibration: Calibration | None,
) -> None:
    """Write the selected ensemble of each fold. The manifest is written last, so it marks a complete model."""
    weights_path = model_directory / WEIGHTS_FILE
    write_file_atomically(weights_path, encode_ensembles([fold.load_ensemble(architecture) for fold in folds]))
    weights_digest = compute_file_digest(weights_path)
    fingerprints = sorted(compute_slide_fingerprint(digest, weights_digest) for digest in cohort.slide_digests)
    manifest = SlideManifest(
        target_class=cohort.target_class,
        other_class=cohort.other_class,
        source=cohort.source,
        architecture=architecture,
        sample_size=folds[0].data.sample_size,
        hyperparameters=[fold.get_selected_hyperparameters(architecture) for fold in folds],
        auc=auc,
        calibration=calibration,
        weights_digest=weights_digest,
        training_slide_fingerprints=tuple(fingerprints),
    )
    write_file_atomically(model_directory / MANIFEST_FILE, manifest.to_json())
