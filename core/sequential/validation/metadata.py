"""The metadata of a recalibrated model. It inherits terms and limits from its parent, but no figures."""

from typing import Any

from core.sequential.inference.explanation import compute_global_importance, get_explainable_outcomes
from core.sequential.model.two_stage import TwoStageModel
from core.sequential.training.population import summarize_population
from core.sequential.training.provenance import list_credits
from core.sequential.validation.drift import find_dropped_fields
from core.sequential.validation.local_validation import LocalCohort

_INHERITED_KEYS = ("cohorts", "regimen_classes")
"""They describe the data behind the effects, which recalibration keeps."""
_IMPORTANCE_SAMPLE_SIZE = 500


def build_metadata(parent: TwoStageModel, model: TwoStageModel, cohort: LocalCohort, seed: int) -> dict[str, Any]:
    """Return `metadata` for `model`, which is `parent` recalibrated on `cohort`."""
    inputs = model.encode_table(cohort.table)
    sample = inputs[:: 1 + len(inputs) // _IMPORTANCE_SAMPLE_SIZE].keep_fields(model.stage2_fields)
    importance = [
        compute_global_importance(stage, stage_inputs, model.feature_names, len(get_explainable_outcomes(model)))
        for stage, stage_inputs in ((model.stage1, sample.keep_fields(model.stage1_fields)), (model.stage2, sample))
    ]
    inherited_credit = parent.metadata["credit"]
    local_credits = [text for text in list_credits(cohort.table.fields["cohort"]) if text not in inherited_credit]
    return {key: parent.metadata[key] for key in _INHERITED_KEYS if key in parent.metadata} | {
        "recalibration": {"parent": parent.name, "parent_digest": parent.digest, "patient_count": len(inputs)},
        "source": f"Recalibrated on {len(inputs)} local patients, from the model {parent.name}.",
        "credit": " ".join([inherited_credit, *local_credits]),
        "limits": parent.metadata["limits"],
        "seed": seed,
        "population": summarize_population(inputs, model.stage2_fields),
        "importance": [{label: amount for label, amount in stage.items() if amount} for stage in importance],
        "dropped_fields": find_dropped_fields(parent, cohort),
        "checks": [],
    }
