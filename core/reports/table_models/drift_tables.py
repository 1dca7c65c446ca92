"""Differences between a local cohort and a model's training cohort."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from core.clinical import FIELD_LABELS, SUBTYPES
from core.metrics.intervals import Estimate, estimate_proportion
from core.reports.document import Block, build_table
from core.sequential.inference.feature_names import format_feature_name
from core.sequential.inference.result import get_class_label
from core.sequential.inference.summary import format_field_label
from core.sequential.model.two_stage import ALL_PATIENTS, TwoStageModel
from core.sequential.validation.drift import compute_missing_proportions, standardize_features
from core.sequential.validation.local_validation import LocalCohort, encode_outcomes
from core.system.arrays import BoolArray, FloatArray
from core.system.percentages import format_percent

MEDIAN_UNITS = {"age": "years", "tumour_size_mm": "mm"}
"""The fields that a model's population summary stores as quartiles. It stores the others as counts by level."""
_MAX_LISTED_FEATURES = 5
_SHIFT_THRESHOLD = 0.5
_MIN_LISTED_MISSING_PROPORTION = 0.005


class _Characteristic(NamedTuple):
    label: str
    training_value: float
    local_estimate: Estimate
    is_proportion: bool = True


def build_population_drift_table(model: TwoStageModel, cohort: LocalCohort) -> pd.DataFrame:
    """A characteristic is flagged if its training value is outside the local 95% interval."""
    return build_table(
        {
            "Characteristic": label,
            "Training": format_percent(training_value) if is_proportion else f"{training_value:.0f}",
            "Here (95% interval)": local.format_percent() if is_proportion else local.format_decimal(0),
            "Here it is": "higher" if local.low > training_value else "lower" if local.high < training_value else "",
        }
        for label, training_value, local, is_proportion in _iter_characteristics(model, cohort)
    )


def describe_missing_fields(model: TwoStageModel, cohort: LocalCohort) -> str:
    entries = [
        f"{format_field_label(name)} {format_percent(proportion)}"
        for name, proportion in compute_missing_proportions(model, cohort).items()
        if proportion >= _MIN_LISTED_MISSING_PROPORTION
    ]
    return f"Inputs unknown here, as a share of patients: {', '.join(entries) or 'none'}."


def build_feature_drift_blocks(model: TwoStageModel, cohort: LocalCohort) -> list[Block]:
    """Report the local medians of the features, standardized with the training centre and spread."""
    shifts = {name: _estimate_median(values) for name, values in standardize_features(model, cohort).items()}
    if not shifts:
        return []
    shifted_count = sum(shift.low > _SHIFT_THRESHOLD or shift.high < -_SHIFT_THRESHOLD for shift in shifts.values())
    listed_names = sorted(shifts, key=lambda name: -abs(shifts[name].value))[:_MAX_LISTED_FEATURES]
    return [
        f"Of the {len(shifts)} features that stage 1 uses, {shifted_count} have a median clearly more than "
        f"{_SHIFT_THRESHOLD:g} training spreads from the training centre. The largest shifts:",
        build_table(
            {"Feature": format_feature_name(name), "Shift (95% interval)": shifts[name]} for name in listed_names
        ),
    ]


def _iter_characteristics(model: TwoStageModel, cohort: LocalCohort) -> Iterator[_Characteristic]:
    yield from _compare_fields(model, cohort)
    yield from _compare_subtypes(model, cohort)
    yield from _compare_outcomes(model, cohort)


def _compare_fields(model: TwoStageModel, cohort: LocalCohort) -> Iterator[_Characteristic]:
    for name, summary in model.metadata["population"].items():
        label, values = FIELD_LABELS[name], cohort.table.fields[name].dropna().to_numpy()
        if not len(values):
            continue
        if name in MEDIAN_UNITS:
            _, training_median, _ = summary
            local_median = _estimate_median(values.round())
            yield _Characteristic(
                f"{label}, median {MEDIAN_UNITS[name]}", training_median, local_median, is_proportion=False
            )
        else:
            for level, count in summary.items():
                local_proportion = _estimate_prevalence(values == int(level))
                yield _Characteristic(f"{label}{level}", count / sum(summary.values()), local_proportion)


def _compare_subtypes(model: TwoStageModel, cohort: LocalCohort) -> Iterator[_Characteristic]:
    group_sizes = {group: sum(counts.values()) for group, counts in model.outcome_counts.items()}
    subtypes = cohort.table.fields["subtype"].dropna().to_numpy()
    for name in SUBTYPES:
        if len(subtypes) and name in group_sizes:
            training_proportion = group_sizes[name] / group_sizes[ALL_PATIENTS]
            yield _Characteristic(name, training_proportion, _estimate_prevalence(subtypes == name))


def _compare_outcomes(model: TwoStageModel, cohort: LocalCohort) -> Iterator[_Characteristic]:
    counts = model.outcome_counts[ALL_PATIENTS]
    classes = tuple(counts) if len(counts) < len(cohort.classes) else cohort.classes
    merged_counts = np.bincount(encode_outcomes(classes, list(counts)), list(counts.values()))
    for class_index, name in enumerate(classes):
        yield _Characteristic(
            f"Outcome: {get_class_label(name)}",
            merged_counts[class_index] / merged_counts.sum(),
            _estimate_prevalence(np.minimum(cohort.labels, len(classes) - 1) == class_index),
        )


def _estimate_prevalence(mask: BoolArray) -> Estimate:
    return estimate_proportion(mask, np.ones_like(mask), np.arange(len(mask)))


def _estimate_median(values: FloatArray) -> Estimate:
    """The interval is distribution-free, from order statistics. NaN values are ignored."""
    values = values[~np.isnan(values)]
    half_width = min(0.5, 0.98 / np.sqrt(len(values)))
    return Estimate(*np.quantile(values, [0.5, 0.5 - half_width, 0.5 + half_width]).tolist())
