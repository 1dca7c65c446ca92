"""Leave-one-cohort-out evaluation of the pooled model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from core.clinical.model_fields import list_site_columns
from core.sequential.evaluation.baseline import assess_by_subtype_alone
from core.sequential.evaluation.result_frames import ALL_INPUTS, SUBTYPE_ALONE, build_result_frame, join_patients
from core.sequential.evaluation.results import Evaluation
from core.sequential.model.pooled.predictor import LinearModel
from core.sequential.model.pooled.terms import PCR_TERMS
from core.sequential.model.recipes import TrainingConfig
from core.sequential.model.stage import Assessment, concatenate_assessments
from core.sequential.training.cohort import Cohort, describe_sparse_fields
from core.sequential.training.pooled.fitting import fit_stages, list_stage_fields, select_terms
from core.system.arrays import IntArray

POOLED_CONFIG = TrainingConfig(recipe="routine")
MIN_POOLED_GROUPS = 3
"""With one cohort left out for testing, calibration needs to leave out another."""


def can_pool(cohort: Cohort, config: TrainingConfig, learners: Sequence[str] = ()) -> bool:
    """Return whether `config` means the pooled model for `cohort`: the default routine recipe, on groups and pCR."""
    return (
        config == POOLED_CONFIG
        and not learners
        and not list_site_columns(cohort.fields)
        and len(cohort.group_rows) >= MIN_POOLED_GROUPS
        and cohort.classes == ("pcr", "residual")
        and cohort.sample.inputs.has_subtypes
    )


def use_pooled_fields(cohort: Cohort) -> Cohort:
    """Return `cohort` with the fields that the pooled model reads, which need not be known for half of the patients."""
    inputs = cohort.sample.inputs
    _, fields = list_stage_fields(select_terms(PCR_TERMS, inputs))
    sparse_field_notes = describe_sparse_fields(inputs, POOLED_CONFIG.recipe)
    return replace(
        cohort,
        fields=tuple(compress(fields, ~inputs.find_missing(fields).all(axis=0))),
        exclusion_notes=tuple(note for note in cohort.exclusion_notes if note not in sparse_field_notes),
    )


def evaluate_pooled_model(cohort: Cohort, assessments: tuple[Assessment, Assessment] | None = None) -> Evaluation:
    """Return one row per patient, for the model and for subtype alone, both fitted without the patient's cohort.

    `assessments` defaults to `assess_left_out_groups(cohort)`.
    """
    sample, row_indices = cohort.sample, np.concatenate(cohort.group_rows)
    baselines = [assess_by_subtype_alone(sample[train], sample.inputs[test]) for train, test in _split_groups(cohort)]
    variants = {
        ALL_INPUTS: assessments or assess_left_out_groups(cohort),
        SUBTYPE_ALONE: _concatenate_stages(baselines),
    }
    frames = [
        build_result_frame(
            POOLED_CONFIG, name, cohort.classes, cohort.group_indices[row_indices], row_indices, sample.labels, *stages
        )
        for name, stages in variants.items()
    ]
    return Evaluation(POOLED_CONFIG, cohort.classes, join_patients(pd.concat(frames, ignore_index=True), cohort))


def assess_left_out_groups(cohort: Cohort, residual: LinearModel | None = None) -> tuple[Assessment, Assessment]:
    """Return both stages for the patients of `cohort.group_rows`, in that order. `residual` gives three classes."""
    inputs, is_pcr, folds = cohort.sample.inputs, cohort.sample.labels == 0, []
    for train, test in _split_groups(cohort):
        stages = fit_stages(inputs[train], is_pcr[train], cohort.group_indices[train])
        stage1, stage2 = (stage.with_residual_model(residual).assess(inputs[test]) for stage in stages)
        folds.append((stage1, stage2))
    return _concatenate_stages(folds)


def _split_groups(cohort: Cohort) -> Iterator[tuple[IntArray, IntArray]]:
    for group, test_rows in enumerate(cohort.group_rows):
        yield np.flatnonzero(cohort.group_indices != group), test_rows


def _concatenate_stages(folds: list[tuple[Assessment, Assessment]]) -> tuple[Assessment, Assessment]:
    stage1, stage2 = zip(*folds, strict=True)
    return concatenate_assessments(stage1), concatenate_assessments(stage2)
