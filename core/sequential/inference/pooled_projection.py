"""Computes a pooled model's feature summaries once, for callers that assess the same patients several times."""

from dataclasses import replace
from typing import Any

import numpy as np

from core.sequential.model.inputs import Inputs
from core.sequential.model.pooled.stage import PooledStage
from core.sequential.model.preprocessing import Preprocessor, Scaler
from core.sequential.model.two_stage import TwoStageModel

_BATCH_SIZE = 64
"""Keeps the scaled features in the processor's cache."""


def project_features(model: TwoStageModel, inputs: Inputs) -> tuple[TwoStageModel, Inputs]:
    """Return a model and inputs with the same assessments, whose features are the summaries. Not for explanations.

    Both stages, and their logits of pCR and of advanced disease, usually hold equal copies of one summary.
    """
    if not (isinstance(model.stage1, PooledStage) and isinstance(model.stage2, PooledStage)):
        return model, inputs
    summary = model.stage2.feature_preprocessor
    if summary is None or summary.terms or not len(inputs):
        return model, inputs
    logits = [
        item for stage in (model.stage1, model.stage2) for item in (stage.predictor.pcr, stage.predictor.residual)
    ]
    if not all(item is None or _is_same_summary(item.features, summary) for item in logits):
        return model, inputs

    starts = range(0, len(inputs), _BATCH_SIZE)
    components = np.vstack([summary.transform(inputs[start : start + _BATCH_SIZE]) for start in starts])
    zeros = np.zeros(components.shape[1])
    identity = replace(
        summary, feature_indices=np.arange(len(zeros)), feature_scaler=Scaler(zeros, zeros + 1, zeros), projection=None
    )
    stage1, stage2 = (_replace_summary(stage, identity) for stage in (model.stage1, model.stage2))
    return replace(model, stage1=stage1, stage2=stage2), replace(inputs, features=components)


def _is_same_summary(candidate: Preprocessor | None, summary: Preprocessor) -> bool:
    def list_parameters(item: Preprocessor) -> list[Any]:
        scaler = item.feature_scaler
        return [item.feature_indices, item.projection, scaler.center, scaler.scale, scaler.shift, scaler.compress_tails]

    if candidate is None or candidate.terms:
        return False
    return all(map(np.array_equal, list_parameters(candidate), list_parameters(summary), strict=True))


def _replace_summary(stage: PooledStage, summary: Preprocessor) -> PooledStage:
    predictor = stage.predictor
    residual = predictor.residual and replace(predictor.residual, features=summary)
    return replace(stage, predictor=replace(predictor, pcr=replace(predictor.pcr, features=summary), residual=residual))
