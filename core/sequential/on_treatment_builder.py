"""From a cohort with later scans to stage 3, by refitting stage 2 around each test fold."""

from collections.abc import Callable
from functools import cache

import numpy as np

from core.sequential.model.on_treatment.stage import LOCAL_COHORT, ScanStage
from core.sequential.model.recipes import RECIPES, TrainingConfig
from core.sequential.training.cohort import Cohort
from core.sequential.training.fitting import build_stage_plans
from core.sequential.training.on_treatment import ScanFold, ScanSample, build_scan_stage
from core.sequential.training.pooled.fitting import fit_predictor
from core.sequential.training.splits import split_folds
from core.system.arrays import BoolArray, FloatArray

type Stage2Fitter = Callable[[BoolArray], FloatArray]
"""Fits stage 2 without the masked patients, and returns their probabilities of the first class."""

FOLD_COUNT = 5


def build_stage3(cohort: Cohort, config: TrainingConfig, seed: int, *, is_pooled: bool) -> ScanStage | None:
    """Return None for the paper's recipe, and if no visit has enough patients."""
    patients = ScanSample(cohort.sample, cohort.scans)
    if RECIPES[config.recipe].as_published or not patients.list_trainable_keys():
        return None
    fit_stage2 = build_pooled_fitter(cohort) if is_pooled else _build_recipe_fitter(cohort, config, seed)
    return cross_fit_stage3(patients, fit_stage2, FOLD_COUNT, seed)


def cross_fit_stage3(
    patients: ScanSample, fit_stage2: Stage2Fitter, fold_count: int, seed: int, cohort_name: str = LOCAL_COHORT
) -> ScanStage:
    """Stage 3 learns from out-of-fold probabilities. In a test fold, none comes from a fit that saw that fold."""
    has_scan = np.logical_or.reduce([patients.find_eligible(key) for key in patients.list_trainable_keys()])
    rows, fold_indices = np.flatnonzero(has_scan), np.full(len(has_scan), -1)
    labels = patients.sample.labels[rows]
    strata = labels if np.bincount(labels).min() >= fold_count else np.minimum(labels, 1)
    for index, (_, test_rows) in enumerate(split_folds(strata, fold_count, seed)):
        fold_indices[rows[test_rows]] = index

    @cache
    def predict_without(folds: frozenset[int]) -> FloatArray:
        is_excluded, probabilities = np.isin(fold_indices, list(folds)), np.full(len(has_scan), np.nan)
        probabilities[is_excluded] = fit_stage2(is_excluded)
        return probabilities

    def predict_out_of_fold(*test_folds: int) -> FloatArray:
        by_fold = np.array([predict_without(frozenset({index, *test_folds})) for index in range(fold_count)])
        return by_fold[fold_indices, np.arange(len(has_scan))]

    folds = [ScanFold(fold_indices == index, predict_out_of_fold(index)) for index in range(fold_count)]
    return build_scan_stage(patients, predict_out_of_fold(), folds, cohort_name)


def build_pooled_fitter(cohort: Cohort) -> Stage2Fitter:
    def fit_stage2(is_excluded: BoolArray) -> FloatArray:
        training = cohort.sample[~is_excluded]
        predictor, _ = fit_predictor(training.inputs, training.labels == 0, cohort.group_indices[~is_excluded])
        return predictor.predict(cohort.sample.inputs[is_excluded]).probabilities[:, 0]

    return fit_stage2


def _build_recipe_fitter(cohort: Cohort, config: TrainingConfig, seed: int) -> Stage2Fitter:
    _, plan = build_stage_plans(config, cohort.fields)

    def fit_stage2(is_excluded: BoolArray) -> FloatArray:
        stage, _ = plan.fit(cohort.sample[~is_excluded], seed)
        return stage.assess(cohort.sample.inputs[is_excluded], config.score, config.calibration).probabilities[:, 0]

    return fit_stage2
