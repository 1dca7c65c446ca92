"""The missing-field masks for which a stage is calibrated, and the lookup that assigns one to a patient."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import compress

import numpy as np

from core.system.arrays import BoolArray, IntArray


@dataclass(frozen=True, eq=False)
class MaskFamily:
    """Masks in order of preference: each precedes its supersets, and a less informative one comes later.

    A patient is assigned the first mask that hides all of their unknown fields.
    """

    fields: tuple[str, ...]
    hidden: BoolArray
    """[masks, fields]"""

    @classmethod
    def from_field_sets(cls, fields: tuple[str, ...], field_sets: Iterable[Collection[str]]) -> MaskFamily:
        ordered = sorted(dict.fromkeys(map(frozenset, field_sets)), key=len)
        return cls(fields, np.array([[name in hidden for name in fields] for hidden in ordered], dtype=bool))

    @classmethod
    def from_all_subsets(cls, fields: tuple[str, ...]) -> MaskFamily:
        """Return all masks, ordered so that bit i of a mask's index says whether it hides `fields[i]`."""
        return cls(fields, (np.arange(2 ** len(fields))[:, None] >> np.arange(len(fields))) % 2 == 1)

    def __len__(self) -> int:
        return len(self.hidden)

    def __getitem__(self, indices: IntArray) -> MaskFamily:
        return MaskFamily(self.fields, self.hidden[indices])

    def get_hidden_fields(self, index: int) -> tuple[str, ...]:
        return tuple(compress(self.fields, self.hidden[index]))

    def find_index(self, unknown_fields: Collection[str]) -> int:
        """Return the index of the first mask that hides `unknown_fields`. Fields outside the family are ignored."""
        return self._find_first_superset(np.array([name in unknown_fields for name in self.fields], dtype=bool))

    def find_indices(self, missing: BoolArray) -> IntArray:
        """Return `find_index` for each row of `missing` [patients, fields]."""
        keys = [row.tobytes() for row in missing]
        indices = {key: self._find_first_superset(np.frombuffer(key, dtype=bool)) for key in set(keys)}
        return np.array([indices[key] for key in keys], dtype=int)

    def _find_first_superset(self, missing: BoolArray) -> int:
        is_superset = self.hidden[:, missing].all(axis=1)
        if not is_superset.any():
            raise LookupError(f"No mask hides the fields {list(compress(self.fields, missing))}.")
        return int(is_superset.argmax())
