"""Patients as numeric arrays: a feature matrix and a matrix of encoded clinical fields."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product

import numpy as np

from core.clinical import FIELD_SPECS, derive_subtype
from core.clinical.model_fields import get_field_label, is_site_field
from core.clinical.patient_table import PatientTable
from core.clinical.regimens import DrugClass, Regimen, RegimenError, parse_regimen
from core.system.arrays import BoolArray, FloatArray, IntArray

RECEPTORS = ("er", "pr", "her2")
SUBTYPE_FIELDS = (*RECEPTORS, "hr")
SUBTYPE_STATUSES = np.array([(1, 0), (1, 1), (0, 1), (0, 0)])
"""The encoded HR and HER2 status of each of SUBTYPES."""
UNKNOWN_SUBTYPE = -1
_MIN_KNOWN_SUBTYPE_PROPORTION = 0.5


def encode_regimen(regimen: Regimen) -> float:
    """Return a bit mask of the drug classes. It is never stored."""
    return float(sum(1 << bit for bit, drug_class in enumerate(DrugClass) if drug_class in regimen))


@lru_cache(maxsize=4096)
def _apply_to_regimen_code(function: Callable[[Regimen], float], code: int) -> float:
    if code < 0:
        return np.nan
    return function(Regimen(frozenset(drug_class for bit, drug_class in enumerate(DrugClass) if code >> bit & 1)))


def _encode_regimen_text(text: str) -> float:
    try:
        return encode_regimen(parse_regimen(text))
    except RegimenError:
        return np.nan  # The table has a field problem for this row, which blocks it.


def get_source_fields(field: str) -> tuple[str, ...]:
    """Return the input fields that determine `field`. Subtype is derived, so hiding a receptor also hides it."""
    return RECEPTORS if field == "subtype" else (field,)


def _get_levels(field: str) -> tuple[str, ...]:
    """A status is encoded as 1 if positive. Any other level of it, such as pending, counts as unknown."""
    levels = FIELD_SPECS[field].levels
    return ("negative", "positive") if "positive" in levels else levels


@dataclass(frozen=True)
class FieldEncoding:
    """The column order of the field matrix, and the levels that each categorical field encodes as 0, 1, ...

    A model stores its own encoding, so later schema changes cannot affect it.
    """

    fields: tuple[str, ...]
    levels: dict[str, tuple[str, ...]]

    @classmethod
    def from_schema(cls, fields: Iterable[str]) -> FieldEncoding:
        selected = dict.fromkeys(fields)
        names = tuple(name for name in FIELD_SPECS if name in selected)
        levels = {name: _get_levels(name) for name in (*names, "subtype")}
        return cls(
            (*names, *filter(is_site_field, selected)), {name: values for name, values in levels.items() if values}
        )

    def encode_table(self, table: PatientTable) -> FloatArray:
        """Return [patients, fields], with NaN for an unknown value or a level outside the encoding."""
        values = np.empty((len(table), len(self.fields)))
        for index, name in enumerate(self.fields):
            if is_site_field(name):
                [numbers] = table.get_feature_matrix([get_field_label(name)]).T
                values[:, index] = np.where(np.isinf(numbers), np.nan, numbers)
                continue
            column = table.fields[name]
            if name in self.levels or name == "regimen":
                indices, texts = column.factorize()  # The index of an unknown value is -1.
                values[:, index] = np.array([*(self._encode_text(name, text) for text in texts), np.nan])[indices]
            else:
                values[:, index] = column.to_numpy(float, na_value=np.nan)
        return values

    def _encode_text(self, field: str, text: str) -> float:
        if field not in self.levels:
            return _encode_regimen_text(text)
        return self.levels[field].index(text) if text in self.levels[field] else np.nan

    @cached_property
    def subtype_codes(self) -> FloatArray:
        """Subtype code indexed by [ER, PR, HER2] code, where index -1 is unknown."""
        statuses = [(*self.levels[name], None) for name in RECEPTORS]
        subtypes = (derive_subtype(*combination) for combination in product(*statuses))
        codes = [self.levels["subtype"].index(name) if name else np.nan for name in subtypes]
        return np.reshape(codes, [len(levels) for levels in statuses])


@dataclass(frozen=True, eq=False)
class Inputs:
    """Everything that can reach a learner. NaN marks an unknown value."""

    features: FloatArray
    """[patients, features]"""
    field_values: FloatArray
    """[patients, fields], or [masks, patients, fields] after `apply_masks`."""
    encoding: FieldEncoding

    @classmethod
    def from_table(cls, table: PatientTable, feature_names: Sequence[str], encoding: FieldEncoding) -> Inputs:
        features = table.get_feature_matrix(feature_names)
        features[np.isinf(features)] = np.nan
        return cls(features, encoding.encode_table(table), encoding)

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: IntArray | BoolArray | slice) -> Inputs:
        return Inputs(self.features[rows], self.field_values[rows], self.encoding)

    def get_column(self, field: str) -> FloatArray:
        if field == "subtype":
            codes = tuple(np.nan_to_num(self.get_column(name), nan=-1).astype(int) for name in RECEPTORS)
            return self.encoding.subtype_codes[codes]
        return self.field_values[..., self.encoding.fields.index(field)]

    def map_regimens(self, function: Callable[[Regimen], float]) -> FloatArray:
        """Return `function` of each patient's regimen, or NaN where it is blank."""
        codes, indices = self._distinct_regimens
        return np.array([_apply_to_regimen_code(function, code) for code in codes], float)[indices]

    @cached_property
    def _distinct_regimens(self) -> tuple[list[int], IntArray]:
        codes, indices = np.unique(np.nan_to_num(self.get_column("regimen"), nan=-1).astype(int), return_inverse=True)
        return codes.tolist(), indices

    @cached_property
    def compatible_subtypes(self) -> BoolArray:
        """[patients, subtypes]: True unless a known receptor, or `hr`, excludes the subtype."""
        er, pr, her2, hr = (
            self.get_column(name) if name in self.encoding.fields else np.full(len(self), np.nan)
            for name in SUBTYPE_FIELDS
        )
        hr = np.where((er == 1) | (pr == 1), 1, np.where((er == 0) & (pr == 0), 0, hr))
        # A comparison with NaN is False, so an unknown status excludes nothing.
        return ~(hr[:, None] == 1 - SUBTYPE_STATUSES[:, 0]) & ~(her2[:, None] == 1 - SUBTYPE_STATUSES[:, 1])

    @cached_property
    def subtypes(self) -> IntArray:
        """Each patient's index in SUBTYPES, or UNKNOWN_SUBTYPE."""
        compatible = self.compatible_subtypes
        return np.where(compatible.sum(axis=1) == 1, compatible.argmax(axis=1), UNKNOWN_SUBTYPE)

    @property
    def has_subtypes(self) -> bool:
        """Whether enough patients have a known subtype to calibrate within each."""
        return bool((self.subtypes != UNKNOWN_SUBTYPE).mean() >= _MIN_KNOWN_SUBTYPE_PROPORTION)

    def assign_fields(self, codes: Mapping[str, float]) -> Inputs:
        """Return a copy in which every patient has these encoded values. Fields outside the encoding are ignored."""
        values = self.field_values.copy()
        for name in codes.keys() & set(self.encoding.fields):
            values[..., self.encoding.fields.index(name)] = codes[name]
        return replace(self, field_values=values)

    def keep_fields(self, fields: Sequence[str]) -> Inputs:
        """Return a copy in which every other field is unknown."""
        return self.hide_fields(name for name in self.encoding.fields if name not in fields)

    def find_missing(self, fields: Sequence[str]) -> BoolArray:
        """Return [patients, len(fields)], True where the value is unknown."""
        return np.isnan(self.field_values[..., self._get_column_indices(fields)])

    def hide_fields(self, fields: Iterable[str]) -> Inputs:
        """Return a copy with `fields` unknown for every patient."""
        names = tuple(fields)
        return self.apply_masks(names, np.ones(len(names), dtype=bool))

    def apply_masks(self, fields: Sequence[str], masks: BoolArray) -> Inputs:
        """Return a copy that is unknown wherever `masks` is True.

        `masks` is [patients, len(fields)], or [mask count, 1, len(fields)] to apply each mask to all patients.
        """
        hidden = np.zeros((*masks.shape[:-1], len(self.encoding.fields)), dtype=bool)
        hidden[..., self._get_column_indices(fields)] = masks
        return replace(self, field_values=np.where(hidden, np.nan, self.field_values))

    def _get_column_indices(self, fields: Sequence[str]) -> list[int]:
        return [self.encoding.fields.index(name) for name in fields]


@dataclass(frozen=True, eq=False)
class Sample:
    """Inputs with class labels."""

    inputs: Inputs
    labels: IntArray
    class_count: int

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: IntArray | BoolArray) -> Sample:
        return Sample(self.inputs[rows], self.labels[rows], self.class_count)

    def hide_fields(self, fields: Iterable[str]) -> Sample:
        return replace(self, inputs=self.inputs.hide_fields(fields))

    @property
    def class_proportions(self) -> FloatArray:
        return np.bincount(self.labels, minlength=self.class_count) / len(self)
