"""A lossy Bloom filter of a cohort, which shows whether another cohort overlaps it.

One key in eight that was never inserted also matches, so enumerating keys yields mostly false ones, and only the match
rate of a whole cohort is informative. No key includes the outcome.

A stored filter depends on the definition of the keys and on the hash function, so neither may change.
"""

import math
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import compress
from typing import Any

import numpy as np

from core.clinical.patient_table import PatientTable
from core.system.arrays import BoolArray, FloatArray, IntArray

_NUMERIC_FIELDS = ("age", "tumour_size_mm", "stils_percent", "ki67_percent", "ct", "cn", "grade")
_STATUS_FIELDS = ("hr", "her2")
_KEY_FEATURE_COUNT = 3
_MIN_DISTINCT_PROPORTION = 0.5
_UNKNOWN = -1


class KeyKind(IntEnum):
    """Each kind survives different edits to a table. The value seeds its hash."""

    IDENTIFIER = 1
    AGE_AND_SIZE = 2
    ALL_FIELDS = 3
    FEATURES = 4


_HASH_COUNTS = {KeyKind.IDENTIFIER: 3, KeyKind.AGE_AND_SIZE: 3, KeyKind.ALL_FIELDS: 3, KeyKind.FEATURES: 7}
"""The false-positive rate is 2 ** -count. Feature keys are too many to enumerate, so theirs can be lower."""


@dataclass(frozen=True, eq=False)
class PatientKeys:
    kind: KeyKind
    values: IntArray
    """[patients, parts]. The first part is nearly independent of the others within a stratum."""
    strata: IntArray

    def compute_bit_indices(self, bit_count: int) -> IntArray:
        """Return [patients, hashes]. Equal keys are numbered, so that each patient has a distinct key."""
        import pandas as pd

        hashes = np.full(len(self.values), int(self.kind), dtype=np.uint64)
        for part in self.values.T:
            hashes = _mix_bits(hashes ^ part.astype(np.uint64))
        occurrences = pd.Series(hashes).groupby(hashes).cumcount().to_numpy(np.uint64)
        seeds = np.arange(_HASH_COUNTS[self.kind], dtype=np.uint64)
        return (_mix_bits(_mix_bits(hashes ^ occurrences)[:, None] ^ seeds) % np.uint64(bit_count)).astype(int)


@dataclass(frozen=True, eq=False)
class CohortSketch:
    bits: BoolArray
    fields: tuple[str, ...]
    """The fields that the cohort recorded. Keys ignore the others."""
    feature_names: tuple[str, ...]

    @classmethod
    def from_table(cls, table: PatientTable, feature_names: Sequence[str] = ()) -> CohortSketch:
        fields = tuple(name for name in (*_NUMERIC_FIELDS, *_STATUS_FIELDS) if table.fields[name].notna().any())
        key_features = _select_key_features(table, feature_names)
        all_keys = list(_iter_keys(table, fields, key_features))
        # This size leaves half of the bits set.
        hash_count = sum(len(keys.values) * _HASH_COUNTS[keys.kind] for keys in all_keys)
        bits = np.zeros(1 + round(hash_count / math.log(2)), dtype=bool)
        for keys in all_keys:
            bits[keys.compute_bit_indices(len(bits))] = True
        return cls(bits, fields, key_features)

    def build_keys(self, table: PatientTable) -> list[PatientKeys]:
        return list(_iter_keys(table, self.fields, self.feature_names))

    def count_matches(self, keys: PatientKeys) -> int:
        return int(self.bits[keys.compute_bit_indices(len(self.bits))].all(axis=1).sum())


def encode_sketch(sketch: CohortSketch) -> dict[str, Any]:
    return {"bits": sketch.bits, "fields": sketch.fields, "feature_names": sketch.feature_names}


def decode_sketch(stored: Mapping[str, Any]) -> CohortSketch:
    return CohortSketch(stored["bits"], tuple(stored["fields"]), tuple(stored["feature_names"]))


def _iter_keys(table: PatientTable, fields: Sequence[str], feature_names: Sequence[str]) -> Iterator[PatientKeys]:
    values = np.column_stack([_encode_field(table, name, fields) for name in (*_NUMERIC_FIELDS, *_STATUS_FIELDS)])
    age, size, _, _, ct, cn, grade, hr, her2 = values.T
    has_age, has_size = age != _UNKNOWN, size != _UNKNOWN
    years, millimetres, subtypes = age // 10, (size + 5) // 10, hr * 100 + her2

    def select_keys(kind: KeyKind, rows: BoolArray, parts: Sequence[IntArray], strata: IntArray) -> PatientKeys:
        return PatientKeys(kind, np.column_stack(parts)[rows], strata[rows])

    if table.has_identifiers:
        # Sites reuse identifiers such as 1, 2, 3, so one alone is no evidence.
        identifiers = np.array([_encode_identifier(text) for text in table.fields["patient_id"].fillna("")])
        staging = [np.where(has_age, _UNKNOWN, part) for part in (millimetres, ct, cn, grade)]
        rows = np.ones_like(has_age)
        yield select_keys(KeyKind.IDENTIFIER, rows, [identifiers, years, *staging], has_age.astype(int))

    yield select_keys(KeyKind.AGE_AND_SIZE, has_age & has_size, [years, millimetres, subtypes], subtypes)

    # A second key on nearly the same values would cancel the false positives of the first.
    adds_values = ~(has_age & has_size) | (np.column_stack([ct, cn, grade]) != _UNKNOWN).all(axis=1)
    is_measured = values[:, :4] != _UNKNOWN
    first_column, is_first = is_measured.argmax(axis=1), is_measured & (is_measured.cumsum(axis=1) == 1)
    others = np.hstack([np.where(is_first, 0, values[:, :4]), values[:, 4:]])
    # Unlike age, the other measurements depend on cT.
    strata = np.unique(np.column_stack([values != _UNKNOWN, subtypes, ct * ~has_age]), axis=0, return_inverse=True)[1]
    parts = [values[np.arange(len(values)), first_column], *others.T]
    yield select_keys(KeyKind.ALL_FIELDS, adds_values & is_measured.any(axis=1), parts, strata)

    if feature_names:
        features = table.get_feature_matrix(feature_names)
        parts = list(_hash_significant_digits(features).T)
        yield select_keys(KeyKind.FEATURES, np.isfinite(features).all(axis=1), parts, np.zeros_like(subtypes))


def _encode_field(table: PatientTable, name: str, recorded_fields: Sequence[str]) -> IntArray:
    """Return the field in tenths of its unit, or _UNKNOWN."""
    if name not in recorded_fields:
        return np.full(len(table), _UNKNOWN)
    column = table.fields[name].map({"negative": 0, "positive": 1}) if name in _STATUS_FIELDS else table.fields[name]
    return np.nan_to_num(np.rint(column.to_numpy(float, na_value=np.nan) * 10), nan=_UNKNOWN).astype(int)


def _encode_identifier(identifier: str) -> int:
    """Use the last number if there is one, so that a prefix or zero padding does not change the key."""
    numbers = re.findall(r"[0-9]+", identifier)
    return zlib.crc32((numbers[-1].lstrip("0") if numbers else identifier.casefold()).encode())


def _hash_significant_digits(features: FloatArray) -> IntArray:
    """Three digits survive an export with less precision."""
    return np.array([[zlib.crc32(b"%.2e" % value) for value in row] for row in features.tolist()], dtype=int)


def _select_key_features(table: PatientTable, feature_names: Sequence[str]) -> tuple[str, ...]:
    """Return continuous features that lie far apart in the table, since adjacent ones are often correlated."""
    import pandas as pd

    distinct_counts = pd.DataFrame(table.get_feature_matrix(feature_names)).nunique()
    names = list(compress(feature_names, distinct_counts > _MIN_DISTINCT_PROPORTION * len(table)))
    if len(names) < _KEY_FEATURE_COUNT:
        return ()
    return tuple(names[index] for index in np.linspace(0, len(names) - 1, _KEY_FEATURE_COUNT).astype(int))


def _mix_bits(values: np.ndarray) -> np.ndarray:
    """The SplitMix64 finalizer. The hashes of pandas and Python may change between versions."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(values ^ values >> np.uint64(31))
