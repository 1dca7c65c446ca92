"""Plausible feature ranges, which catch unit and column errors without rejecting heavy tails.

Distances are measured on an arcsinh scale, in widths of the training range.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from core.sequential.model.preprocessing import compute_column_quantiles
from core.system.arrays import BoolArray, FloatArray

MAX_MISSING_PROPORTION = 0.25
_UNUSUAL_WIDTHS = 0.5
_IMPOSSIBLE_WIDTHS = 6.0
_MAX_UNUSUAL_PROPORTION = 0.15
_ALWAYS_ALLOWED_UNUSUAL_COUNT = 3
_SIZE_FACTOR = 10
_PHYSICAL_SIZE = re.compile(r"^(?!ratio).*(volume|vol(_|$)|length(_mm)?$|diameter|surfacearea$)", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class FeatureRanges:
    """Lower and upper bounds [2, features]. One value outside `possible` blocks a row, as do many outside `usual`."""

    usual: FloatArray
    possible: FloatArray
    quartiles: FloatArray

    @classmethod
    def fit(cls, features: FloatArray, names: Sequence[str]) -> FeatureRanges:
        minimum, maximum = compute_column_quantiles(features, [0, 1])
        magnitude = compute_column_quantiles(np.abs(features), [0.5])[0]
        # The scale is logarithmic above `unit` and linear below it.
        unit = np.where(minimum > maximum / 1000, minimum / 1000, np.where(magnitude > 0, magnitude, maximum - minimum))
        unit = np.where(unit > 0, unit, 1.0)
        bounds = np.arcsinh(np.array([minimum, maximum]) / unit)
        signed_width = np.array([[-1], [1]]) * np.maximum(bounds[1] - bounds[0], 1)
        usual, possible = (
            unit * np.sinh(np.clip(bounds + widths * signed_width, -300, 300))
            for widths in (_UNUSUAL_WIDTHS, _IMPOSSIBLE_WIDTHS)
        )
        # Physical sizes get tighter bounds: they have no heavy tail, and mm³ is easily confused with mL.
        is_size = np.array([bool(_PHYSICAL_SIZE.match(name)) for name in names], dtype=bool) & (minimum >= 0)
        possible[0, is_size] = np.where(minimum > maximum / 100, minimum / _SIZE_FACTOR, 0)[is_size]
        possible[1, is_size] = maximum[is_size] * _SIZE_FACTOR
        quartiles = compute_column_quantiles(features, [0.25, 0.75])
        return cls(*map(_round_to_three_digits, (usual, possible, quartiles)))

    def find_problems(self, features: FloatArray, names: Sequence[str], row_numbers: Sequence[int]) -> dict[int, str]:
        """Return a message for each blocked row, by row index."""
        missing, unusual = np.isnan(features), _is_outside(features, self.usual)
        # Extraction software writes 0 for a measurement that failed.
        impossible = _is_outside(features, self.possible) & (features != 0)
        problems = {}
        for index in np.flatnonzero(impossible.any(axis=1)).tolist():
            column = int(impossible[index].argmax())
            problems[index] = (
                f"Row {row_numbers[index]}, column {names[column]}: {features[index, column]:.4g} is far outside "
                "anything seen in training. Check its units."
            )
        max_unusual_count = max(_MAX_UNUSUAL_PROPORTION * len(names), _ALWAYS_ALLOWED_UNUSUAL_COUNT)
        for index in np.flatnonzero(unusual.sum(axis=1) > max_unusual_count).tolist():
            summary = _describe_columns(unusual[index], names, "are far from the values seen in training")
            problems[index] = (
                f"Row {row_numbers[index]}: {summary} Check the units, and that each value is under its own heading."
            )
        for index in np.flatnonzero(missing.sum(axis=1) > MAX_MISSING_PROPORTION * len(names)).tolist():
            summary = _describe_columns(missing[index], names, "are blank or absent")
            problems[index] = f"Row {row_numbers[index]}: {summary} At most {MAX_MISSING_PROPORTION:.0%} may be."
        return problems


def _round_to_three_digits(values: FloatArray) -> FloatArray:
    """Keep patients' exact values out of the stored model."""
    return np.vectorize(lambda value: float(f"{value:.3g}"), otypes=[float])(values)


def _is_outside(features: FloatArray, bounds: FloatArray) -> BoolArray:
    return (features < bounds[0]) | (features > bounds[1])


def _describe_columns(selected: BoolArray, names: Sequence[str], predicate: str) -> str:
    example = names[int(selected.argmax())]
    return f"{selected.sum()} of the {len(names)} features {predicate}, such as column {example}."
