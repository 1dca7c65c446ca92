"""Fitted preprocessing: from `Inputs` to a learner's design matrix."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from core.clinical.regimens import DrugClass, Regimen
from core.sequential.model.inputs import Inputs, get_source_fields
from core.system.arrays import FloatArray, IntArray

REGIMEN_TRAITS: dict[str, Callable[[Regimen], bool]] = {
    "no anti-HER2": lambda regimen: not regimen.has_anti_her2,
    "dual blockade": lambda regimen: regimen.has_dual_her2_blockade,
    "immunotherapy": lambda regimen: DrugClass.IMMUNOTHERAPY in regimen,
    "platinum": lambda regimen: DrugClass.PLATINUM in regimen,
    "reduced chemotherapy": lambda regimen: regimen.has_reduced_chemotherapy,
}
"""Departures from the standard regimen. The keys are stored as the levels of terms."""
_COMPRESSION_LIMIT = 3.0

type TermKind = Literal["value", "log", "equals", "one_hot", "regimen", "disabled"]


@dataclass(frozen=True)
class Term:
    """One design-matrix column computed from one field.

    `equals` and `one_hot` both indicate `level`. An unknown value is imputed for `equals`; for `one_hot` it is
    a level of its own, written as None. A `regimen` term indicates the trait `level`, and is 0 for a blank
    regimen. A `disabled` term is always 0.
    """

    field: str
    kind: TermKind = "value"
    level: float | str | None = None

    @property
    def source_fields(self) -> tuple[str, ...]:
        return get_source_fields(self.field)

    def compute_values(self, inputs: Inputs) -> FloatArray:
        column = inputs.get_column(self.field)
        if self.kind == "regimen":
            return _indicate_regimen_trait(str(self.level), inputs)
        code = inputs.encoding.levels[self.field].index(self.level) if isinstance(self.level, str) else self.level
        match self.kind:
            case "value":
                return column
            case "log":
                return np.log(column)
            case "equals":
                return np.where(np.isnan(column), np.nan, column == code)
            case "one_hot":
                return (np.isnan(column) if code is None else column == code).astype(float)
            case "disabled":
                return np.zeros_like(column)


def _indicate_regimen_trait(trait: str, inputs: Inputs) -> FloatArray:
    values = np.nan_to_num(inputs.map_regimens(REGIMEN_TRAITS[trait]))
    return values * (inputs.get_column("her2") == 1) if trait == "no anti-HER2" else values


def collect_source_fields(terms: Iterable[Term]) -> tuple[str, ...]:
    """Return the fields that `terms` read, in order of first use."""
    return tuple(dict.fromkeys(name for term in terms for name in term.source_fields))


def compute_term_values(terms: tuple[Term, ...], inputs: Inputs) -> FloatArray:
    columns = [term.compute_values(inputs) for term in terms]
    return np.stack(columns, axis=-1) if columns else np.empty((*inputs.field_values.shape[:-1], 0))


def _compress_tails(values: FloatArray) -> None:
    """Clip arcsinh in place. Its logarithmic form is twice as fast as `np.arcsinh`, and accurate within the limit."""
    np.clip(values, -np.sinh(_COMPRESSION_LIMIT), np.sinh(_COMPRESSION_LIMIT), out=values)
    roots = np.square(values)
    roots += 1
    values += np.sqrt(roots, out=roots)
    np.log(values, out=values)


@dataclass(frozen=True, eq=False)
class Scaler:
    """Column scaling that imputes `center`, optionally compresses heavy tails, then subtracts `shift`."""

    center: FloatArray
    scale: FloatArray
    shift: FloatArray
    compress_tails: bool = False

    def transform(self, values: FloatArray) -> FloatArray:
        scaled = values - self.center
        scaled /= self.scale
        scaled[np.isnan(scaled)] = 0
        if self.compress_tails:
            _compress_tails(scaled)
        scaled -= self.shift
        return scaled

    def __getitem__(self, columns: IntArray) -> Scaler:
        return Scaler(self.center[columns], self.scale[columns], self.shift[columns], self.compress_tails)


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """The design matrix holds the selected features, multiplied by `projection` if any, followed by the terms."""

    feature_indices: IntArray
    feature_scaler: Scaler
    projection: FloatArray | None
    terms: tuple[Term, ...]
    term_scaler: Scaler

    def transform(self, inputs: Inputs) -> FloatArray:
        terms = self.term_scaler.transform(compute_term_values(self.terms, inputs))
        features = self.scale_features(inputs)
        if self.projection is not None:
            features = features @ self.projection
        return np.concatenate([np.broadcast_to(features, (*terms.shape[:-1], features.shape[1])), terms], -1)

    def scale_features(self, inputs: Inputs) -> FloatArray:
        return self.feature_scaler.transform(inputs.features.take(self.feature_indices, axis=1))

    @property
    def imputed_fields(self) -> tuple[str, ...]:
        return collect_source_fields(term for term in self.terms if term.kind not in ("one_hot", "disabled"))


def compute_column_quantiles(values: FloatArray, levels: list[float]) -> FloatArray:
    """Return `np.nanquantile(values, levels, axis=0)` without its Python loop over columns; 0 for an empty column."""
    ordered = np.sort(values, axis=0)
    ranks = np.multiply.outer(levels, np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0))
    lower = np.take_along_axis(ordered, np.floor(ranks).astype(int), axis=0)
    upper = np.take_along_axis(ordered, np.ceil(ranks).astype(int), axis=0)
    return np.nan_to_num(lower + (upper - lower) * (ranks % 1))


def compute_column_scales(values: FloatArray) -> FloatArray:
    """Return each column's standard deviation, or 1 for a constant column."""
    return np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1.0)
