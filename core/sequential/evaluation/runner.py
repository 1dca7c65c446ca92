"""Repeated stratified 70/30 splits, or one split per left-out group, as resumable tasks."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from core.jobs import ExecutionOptions, Task
from core.sequential.evaluation.pooled import can_pool, evaluate_pooled_model
from core.sequential.evaluation.result_frames import GATE_ROWS, join_patients
from core.sequential.evaluation.results import Evaluation
from core.sequential.evaluation.split_task import SplitTask, write_split
from core.sequential.model.learners import LEARNERS
from core.sequential.model.masks import MaskFamily
from core.sequential.model.recipes import RECIPES, TrainingConfig, encode_config
from core.sequential.training.cohort import Cohort
from core.system.digests import compute_digest
from core.system.errors import InputError

DEFAULT_SPLIT_COUNT = 25
MAX_SPLIT_COUNT = 1000
_PART_FORMAT_VERSION = 3


def run_evaluation(
    cohort: Cohort,
    work_directory: Path,
    config: TrainingConfig | None = None,
    *,
    learners: Sequence[str] = (),
    split_count: int = DEFAULT_SPLIT_COUNT,
    seed: int = 0,
    execution: ExecutionOptions | None = None,
) -> Evaluation:
    """Evaluate `config` with every score and calibration. A rerun reuses the finished splits in `work_directory`.

    `learners` are evaluated in addition to the config's own. For the paper's recipe, the default is all of them.
    """
    config = config or TrainingConfig()
    seeds = list_split_seeds(split_count, seed)
    if can_pool(cohort, config, learners):
        return evaluate_pooled_model(cohort)
    evaluation, _ = run_splits(
        cohort,
        config,
        work_directory,
        seeds=seeds,
        learners=learners or (list(LEARNERS) if RECIPES[config.recipe].as_published else []),
        include_alternatives=True,
        execution=execution,
    )
    return evaluation


def compute_run_digest(
    cohort: Cohort, config: TrainingConfig, learners: Sequence[str], split_count: int, seed: int
) -> str:
    return compute_digest(cohort.digest, encode_config(config), list(learners), split_count, seed)


def list_split_seeds(split_count: int, seed: int) -> range:
    if not 1 <= split_count <= MAX_SPLIT_COUNT or not 0 <= seed < 2**31:
        raise InputError(f"Use 1 to {MAX_SPLIT_COUNT} splits, and a seed from 0 to {2**31 - 1}.")
    return range(seed, seed + split_count)


def run_splits(
    cohort: Cohort,
    config: TrainingConfig,
    work_directory: Path,
    *,
    seeds: Sequence[int],
    learners: Sequence[str] = (),
    include_alternatives: bool = False,
    gate_masks: MaskFamily | None = None,
    execution: ExecutionOptions | None = None,
) -> tuple[Evaluation, pd.DataFrame]:
    """Return the evaluation, and stage 1's rows under each of `gate_masks`.

    Each learner gets one split per seed, or for a grouped cohort one per group, all with the first seed.
    """
    splits: Sequence[tuple[int, int | None]] = [(seeds[0], group) for group in range(len(cohort.group_rows))] or [
        (seed, None) for seed in seeds
    ]
    run_key = compute_digest(
        [_PART_FORMAT_VERSION, version("neoresponse"), version("scikit-learn")],
        [cohort.digest, encode_config(config), include_alternatives],
        None if gate_masks is None else gate_masks.hidden.tolist(),
    )
    tasks = []
    for learner in dict.fromkeys([config.learner, *learners]):
        is_primary = learner == config.learner
        for seed, group in splits:
            split = SplitTask(
                config=replace(config, learner=learner),
                classes=cohort.classes,
                fields=cohort.fields,
                seed=seed,
                include_alternatives=include_alternatives,
                include_ablations=is_primary,
                gate_masks=gate_masks if is_primary else None,
                group=group,
            )
            output_path = work_directory / f"{compute_digest(run_key, learner, seed, group)[:24]}.parquet"
            tasks.append(Task(output_path, write_split, (cohort.sample, cohort.group_rows, split, output_path)))
    (execution or ExecutionOptions()).run_tasks(tasks)

    rows = pd.concat([pd.read_parquet(task.output) for task in tasks], ignore_index=True)
    is_gate_row = rows["inputs"] == GATE_ROWS
    return Evaluation(config, cohort.classes, join_patients(rows[~is_gate_row], cohort)), rows[is_gate_row]
