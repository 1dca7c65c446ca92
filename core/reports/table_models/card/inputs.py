"""The parts of a card that name a model's inputs and their effects."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from core.clinical.feature_blocks import is_radiomic_name
from core.reports.charts import plot_ranked_bars
from core.reports.document import Section, build_table
from core.sequential.inference.result import join_words
from core.sequential.inference.summary import format_field_label
from core.sequential.model.two_stage import TwoStageModel
from core.sequential.training.leakage.time_points import find_time_markers
from core.system.messages import format_list
from core.system.percentages import format_percent

_EFFECT_NOTE = (
    "Odds ratios for pCR within a subtype, each adjusted for the others. They describe past cohorts and priors, not a "
    "randomised comparison, and are no basis for choosing a regimen. Patients counts those with the trait or value."
)


def describe_inputs(model: TwoStageModel) -> list[str]:
    other_columns = [name for name in model.feature_names if not is_radiomic_name(name)]
    feature_counts = {
        "MRI feature": len(model.feature_names) - len(other_columns),
        "other column": len(other_columns),
    }
    stage1_inputs = [
        *(f"{count} {noun}{'' if count == 1 else 's'}" for noun, count in feature_counts.items() if count),
        *map(format_field_label, model.stage1_fields),
    ]
    stage2_inputs = join_words(map(format_field_label, model.biopsy_fields)) if model.biopsy_fields else "nothing"
    paragraphs = [f"Stage 1 uses {join_words(stage1_inputs)}. Stage 2 adds {stage2_inputs}."]
    if other_columns:
        paragraphs.append(
            f"Other columns, confirmed at training as known before the biopsy: {join_words(other_columns)}. "
            "If any was measured later, this card's figures are too good."
        )
    if ambiguous := [name for name in find_time_markers(model.feature_names) if is_radiomic_name(name)]:
        paragraphs.append(f"Features whose names may mean a later scan, taken as baseline: {format_list(ambiguous)}.")
    if dropped_fields := model.metadata.get("dropped_fields"):
        fields = (
            f"{format_field_label(name)} (known for {format_percent(known)})" for name, known in dropped_fields.items()
        )
        paragraphs.append(f"Not used, because too few patients had a value: {join_words(fields)}.")
    return [*paragraphs, f"{_describe_method(model)}. Digest {model.digest[:12]}."]


def build_driver_section(model: TwoStageModel, include_charts: bool) -> Section:
    if effects := model.metadata.get("effects"):
        return Section("Effects", [_EFFECT_NOTE, build_effect_table(effects)])
    stage1_importance, stage2_importance = (_relabel_features(model, stage) for stage in model.metadata["importance"])
    if include_charts:
        note = "Mean absolute SHAP contribution over the training patients and the outcomes."
        charts = [
            plot_ranked_bars(stage1_importance, "Stage 1 contribution"),
            plot_ranked_bars(stage2_importance, "Stage 2 contribution"),
        ]
        return Section("What drives it", [note, *charts])
    table = pd.DataFrame({"Mean absolute SHAP, stage 2": stage2_importance, "Stage 1": stage1_importance})
    table = table.map("{:.3f}".format, na_action="ignore").fillna("").rename_axis("Input").reset_index()
    return Section("What drives it", [table])


def build_effect_table(effects: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """An effect that no patient informs is only its prior, and is marked as such."""
    return build_table(
        {
            "Input": effect["label"],
            "Odds ratio": f"{effect['odds_ratio']:.2f} ({effect['low']:.2f} to {effect['high']:.2f})",
            "Patients": f"{effect['patient_count']:,}",
            "Cohorts": {0: "none: prior only", 1: "one only"}.get(effect["cohort_count"], effect["cohort_count"]),
        }
        for effect in effects
    )


def _relabel_features(model: TwoStageModel, importance: Mapping[str, float]) -> Mapping[str, float]:
    """A model of release 0.1.0 calls all features MRI, although some are other columns."""
    if all(map(is_radiomic_name, model.feature_names)):
        return importance
    return {label.replace("MRI features", "Measurements"): amount for label, amount in importance.items()}


def _describe_method(model: TwoStageModel) -> str:
    config = model.config
    if model.is_pooled:
        return f"Recipe {config.recipe}: one Bayesian logistic regression over pooled cohorts"
    return (
        f"Recipe {config.recipe}, {config.learner} learner, {config.score} score, {config.calibration} calibration, "
        f"seed {model.metadata['seed']}"
    )
