"""One train/test split as rows of out-of-sample results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from core import conformal as cp
from core.sequential.evaluation.baseline import assess_by_subtype_alone
from core.sequential.evaluation.gate import encode_gate_decisions, predict_inner_splits
from core.sequential.evaluation.result_frames import (
    ALL_INPUTS,
    FEATURES_ALONE,
    FIELDS_ALONE,
    GATE_ROWS,
    SUBTYPE_ALONE,
    WITHOUT_STAGE,
    build_result_frame,
)
from core.sequential.model.inputs import Sample
from core.sequential.model.masks import MaskFamily
from core.sequential.model.recipes import CALIBRATIONS, RECIPES, TrainingConfig
from core.sequential.model.stage import Assessment
from core.sequential.training.calibration import FittedStage
from core.sequential.training.fitting import StagePlan, build_stage_plans
from core.sequential.training.splits import TEST_PROPORTION, split_stratified
from core.system.arrays import FloatArray, IntArray
from core.system.files import create_file_atomically


@dataclass(frozen=True, kw_only=True)
class SplitTask:
    config: TrainingConfig
    classes: tuple[str, ...]
    fields: tuple[str, ...]
    seed: int
    include_alternatives: bool
    """Also evaluate the other scores and calibrations."""
    include_ablations: bool
    gate_masks: MaskFamily | None
    """If set, also write GATE_ROWS: stage 1's results under each of these masks."""
    group: int | None = None
    """If set, the test patients are those of this group, in place of a random 30%."""


def write_split(sample: Sample, group_rows: Sequence[IntArray], task: SplitTask, output_path: Path) -> None:
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        rows = pd.concat(_SplitEvaluator(sample, group_rows, task).generate_frames(), ignore_index=True)
    with create_file_atomically(output_path) as temporary_path:
        rows.to_parquet(temporary_path)


class _SplitEvaluator:
    def __init__(self, sample: Sample, group_rows: Sequence[IntArray], task: SplitTask) -> None:
        if task.group is None:
            train_rows, self.test_rows = split_stratified(sample.labels, TEST_PROPORTION, task.seed)
        else:
            self.test_rows = group_rows[task.group]
            train_rows = np.setdiff1d(np.arange(len(sample)), self.test_rows)
        self.labels, self.has_subtypes = sample.labels, sample.inputs.has_subtypes
        self.train, self.test, self.task = sample[train_rows], sample[self.test_rows], task
        self.as_published = RECIPES[task.config.recipe].as_published

    def generate_frames(self) -> Iterator[pd.DataFrame]:
        config = self.task.config
        configs = [config]
        if self.task.include_alternatives:
            # Cross-conformal calibration would run the paper's 50-candidate search five times.
            skip_cross = self.as_published and config.calibration != "cross"
            configs += [
                replace(config, score=score, calibration=calibration)
                for score in cp.SCORE_FUNCTIONS
                for calibration in CALIBRATIONS
                if not (skip_cross and calibration == "cross")
            ]
        for is_cross in (False, True):
            if group := [item for item in dict.fromkeys(configs) if (item.calibration == "cross") == is_cross]:
                yield from self._evaluate_shared_fit(group)
        if self.task.include_ablations and config.recipe == "radiomics":
            yield from self._evaluate_without_features()
        if self.task.include_ablations and self.has_subtypes and not self.as_published:
            yield self._build_frame(config, SUBTYPE_ALONE, *assess_by_subtype_alone(self.train, self.test.inputs))

    def _evaluate_without_features(self) -> Iterator[pd.DataFrame]:
        config, inputs = self.task.config, self.train.inputs
        plans = build_stage_plans(replace(config, recipe="routine"), self.task.fields)
        if plans[0].fields:
            train = replace(self.train, inputs=replace(inputs, features=inputs.features[:, :0]))
            stage1, stage2 = (
                plan.fit(train, self.task.seed)[0].assess(self.test.inputs, config.score, config.calibration)
                for plan in plans
            )
            yield self._build_frame(config, FIELDS_ALONE, stage1, stage2)

    def _evaluate_shared_fit(self, configs: list[TrainingConfig]) -> Iterator[pd.DataFrame]:
        """Evaluate `configs`, which differ only in steps that follow the fit."""
        task, has_primary = self.task, self.task.config in configs
        plan1, plan2 = build_stage_plans(configs[0], task.fields)
        fitted1, tuned_plan1 = plan1.fit(self.train, task.seed)
        fitted2, _ = plan2.fit(self.train, task.seed)
        variants: list[tuple[TrainingConfig, str, tuple[str, ...]]] = [(config, ALL_INPUTS, ()) for config in configs]
        if has_primary and task.include_ablations:
            variants += [(task.config, name, hidden) for name, hidden in self._list_ablations(plan1).items()]
        if has_primary and task.gate_masks is not None:
            yield from self._evaluate_masks(replace(fitted1, masks=task.gate_masks))

        inner_predictions = {}
        # Cross-conformal calibration as an alternative omits the gate, which would multiply its fits by ten.
        if has_primary or configs[0].calibration != "cross":
            inner_variants = [(config, hidden) for config, _, hidden in variants]
            inner_predictions = predict_inner_splits(self.train, tuned_plan1, inner_variants, task.seed)
        extra_columns = {}
        if self.as_published:
            benchmark = plan1.search(self.train, task.seed).predictor.predict_proba(self.test.inputs).argmax(axis=1)
            extra_columns["mri_benchmark_prediction"] = np.array(task.classes)[benchmark]

        for config, name, hidden in variants:
            inputs = self.test.inputs.hide_fields(hidden)
            stage1, stage2 = (fitted.assess(inputs, config.score, config.calibration) for fitted in (fitted1, fitted2))
            frame = self._build_frame(config, name, stage1, stage2).assign(**extra_columns)
            if config in inner_predictions:
                decisions = encode_gate_decisions(inner_predictions[config], hidden)
                frame["gate_open"] = np.array(decisions)[stage1.predictions]
            if config.calibration == "split":
                frame["certified_error"] = _compute_certified_error(fitted1, config, hidden, stage1)
            yield frame

    def _list_ablations(self, plan: StagePlan) -> dict[str, tuple[str, ...]]:
        """Return the fields that each ablation hides."""
        ablations = {WITHOUT_STAGE: tuple(name for name in plan.fields if name in ("ct", "cn", "node_status"))}
        if self.task.config.recipe == "radiomics":
            ablations[FEATURES_ALONE] = tuple(name for name in plan.fields if name != "tumour_size_mm")
        return {name: hidden for name, hidden in ablations.items() if hidden}

    def _evaluate_masks(self, fitted: FittedStage) -> Iterator[pd.DataFrame]:
        """Yield stage 1's rows under each mask, for the test patients who have all the other fields."""
        config, masks = self.task.config, fitted.masks
        stage = fitted.calibrate(config.score, config.calibration)
        for mask_index, mask in enumerate(masks.hidden):
            assessment = stage.assess(self.test.inputs.apply_masks(masks.fields, mask))
            frame = self._build_frame(config, GATE_ROWS, assessment).assign(mask_index=mask_index)
            yield frame[assessment.mask_indices == mask_index]

    def _build_frame(
        self, config: TrainingConfig, inputs_name: str, stage1: Assessment, stage2: Assessment | None = None
    ) -> pd.DataFrame:
        task = self.task
        split = task.seed if task.group is None else task.group
        return build_result_frame(config, inputs_name, task.classes, split, self.test_rows, self.labels, stage1, stage2)


def _compute_certified_error(
    fitted: FittedStage, config: TrainingConfig, hidden: tuple[str, ...], test: Assessment
) -> FloatArray:
    sample = fitted.folds[0].calibration_sample.hide_fields(hidden)
    calibration = fitted.assess(sample.inputs, config.score, config.calibration)
    calibration_top, test_top = (
        cp.true_class_scores(assessment.probabilities, assessment.predictions) for assessment in (calibration, test)
    )
    bounds = cp.certified_error(calibration_top, calibration.predictions == sample.labels, test_top)
    # Round up, so that the stored value is still an upper bound.
    return np.ceil(bounds * 1e4) / 1e4
