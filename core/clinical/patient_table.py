"""The table of patients that every model, view and command works on.

pandas is imported on first use, because listing and printing saved cases need only the types here.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from itertools import chain, groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from core.clinical.derivation import FieldColumns, derive_columns
from core.clinical.feature_blocks import (
    FEATURE,
    BlockSpec,
    FeatureBlock,
    FeatureSource,
    FeatureValues,
    find_size_feature,
    normalize_feature_name,
)
from core.clinical.field_spec import Availability, FieldValues
from core.clinical.merging import Record, update_values
from core.clinical.schema import FIELD_SPECS, FIELDS
from core.clinical.visits import STAGE3_FIELDS
from core.system.arrays import FloatArray
from core.system.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

type CellProblems = dict[int, dict[str, str]]
"""Messages by row index, then by field or feature name."""


class OutcomeColumn(NamedTuple):
    """Each patient's response according to one column, or to the stage after treatment."""

    header: str
    classes: list[str | None]


class ValueStatus(Enum):
    READ = auto()
    UNKNOWN = auto()
    UNREADABLE = auto()
    OVERRIDDEN = auto()


class ValueReading(NamedTuple):
    """One distinct raw value of a column."""

    raw: str
    meaning: str
    """What it was read as, in clinical wording, or why it is unreadable."""
    row_count: int
    status: ValueStatus


class ColumnReading(NamedTuple):
    """How a clinical column was read. The most frequent values come first."""

    header: str
    role: str
    values: tuple[ValueReading, ...]


@dataclass(frozen=True, eq=False)
class PatientTable:
    """One row a patient. `fields` has a column for every FieldSpec; `features` has every other numeric column."""

    fields: pd.DataFrame
    features: pd.DataFrame
    row_numbers: list[int]
    """Each patient's row number in the user's file."""
    field_problems: CellProblems = field(default_factory=dict)
    feature_problems: CellProblems = field(default_factory=dict)
    """Unreadable feature cells. They matter only to a model that uses the column."""
    notes: list[str] = field(default_factory=list)
    roles: dict[str, str] = field(default_factory=dict)
    """What each recognised header was read as."""
    unused: dict[str, str] = field(default_factory=dict)
    """Headers that are neither field nor feature, with the reason."""
    unmatched: dict[str, list[str]] = field(default_factory=dict)
    """Identifiers that a join left out, by the table that has them."""
    has_identifiers: bool = True
    """False when the file had none, and patients are named after their rows or segments."""
    outcome_columns: tuple[OutcomeColumn, ...] = ()
    """What the outcome was merged from."""
    outcome_question: InputError | None = None
    """Why the outcome is still unknown. It is raised only where an outcome is needed."""
    text_columns: dict[str, list[str]] = field(default_factory=dict)
    """Unrecognised text columns, for grouping. They may hold names, so records leave them out."""
    block_rows: dict[BlockSpec, frozenset[int]] = field(default_factory=dict)
    """The row indices that each block of known provenance covers. See `blocks`."""
    readings: tuple[ColumnReading, ...] = ()
    """Counts refer to the whole file, also after `take`."""
    profile_names: tuple[str, ...] = ()
    """The reading profiles that were applied."""

    def __len__(self) -> int:
        return len(self.fields)

    @cached_property
    def problems(self) -> dict[int, list[str]]:
        """Why a row cannot be used, by row index."""
        return {
            index: blocking
            for index, messages in self.field_problems.items()
            if (blocking := [message for name, message in messages.items() if name not in STAGE3_FIELDS])
        }

    @property
    def blocks(self) -> tuple[FeatureBlock, ...]:
        """`features` by provenance. Rows extracted with different settings are in different blocks.

        Columns of unknown provenance form the last block.
        """
        blocks = [
            FeatureBlock(self.features.loc[sorted(rows), columns], spec.source, spec.availability)
            for spec, rows in self.block_rows.items()
            if (columns := [name for name in spec.columns if name in self.features])
        ]
        remaining = self.features.drop(columns=[name for block in blocks for name in block.values])
        return (*blocks, FeatureBlock(remaining)) if remaining.shape[1] else tuple(blocks)

    def find_feature_sources(self, names: Iterable[str]) -> dict[FeatureSource, frozenset[int]]:
        """The known sources of the features `names`, each with the row indices that it covers."""
        headers = set(self.match_feature_columns(names).values())
        sources: dict[FeatureSource, frozenset[int]] = {}
        for spec, rows in self.block_rows.items():
            if not headers.isdisjoint(spec.columns):
                sources[spec.source] = sources.get(spec.source, frozenset()) | rows
        return sources

    def match_feature_columns(self, names: Iterable[str]) -> dict[str, str]:
        """This table's header for each of `names` that it has, whatever its letter case and spacing."""
        exact = set(self.features.columns)
        normalized = {normalize_feature_name(header): header for header in self.features.columns}
        matches = {name: name if name in exact else normalized.get(normalize_feature_name(name)) for name in names}
        return {name: header for name, header in matches.items() if header is not None}

    def get_feature_matrix(self, names: Sequence[str], *, on_treatment: bool = False) -> FloatArray:
        """A new [patients, names] array, with NaN for a column that the table lacks.

        Values from a block that was measured after treatment began are NaN too, unless `on_treatment`.
        """
        headers = self.match_feature_columns(names)
        if volume_names := [name for name in names if name not in headers and _is_volume_name(name)]:
            # A model may have a feature with this field's name.
            features = self.features.assign(**dict.fromkeys(volume_names, self.fields["volume_ml"]))
            return replace(self, features=features).get_feature_matrix(names, on_treatment=on_treatment)
        self._check_not_fields(name for name in names if name not in headers)
        if not headers:
            return np.full((len(self), len(names)), np.nan)
        indices = self.features.columns.get_indexer([headers.get(name) for name in names])
        matrix = self.features.to_numpy(dtype=float).take(indices, axis=1)
        matrix[:, indices < 0] = np.nan
        for spec, rows in self.block_rows.items():
            if spec.availability is Availability.ON_TREATMENT and not on_treatment:
                columns = set(spec.columns)
                matrix[np.ix_(list(rows), [headers.get(name) in columns for name in names])] = np.nan
        return matrix

    def _check_not_fields(self, feature_names: Iterable[str]) -> None:
        """Raise InputError for a feature, such as an older model's Ki67, whose column was read as a field."""
        headers = {normalize_feature_name(header): header for header in self.roles}
        for name in feature_names:
            if (header := headers.get(normalize_feature_name(name))) and not find_size_feature([name]):
                raise InputError(
                    f"The model uses {header} as a numeric feature, but the column was read as {self.roles[header]}. "
                    f'Map it to a feature (--column "{header}={FEATURE}").'
                )

    def get_column(self, name: str) -> pd.Series:
        """A field, text column or feature by its name or header. Blank cells are NaN."""
        import pandas as pd

        key = normalize_feature_name(name)
        for header, cells in self.text_columns.items():
            if normalize_feature_name(header) == key:
                return pd.Series([cell or None for cell in cells], dtype="str", name=header)
        for header, role in (*self.roles.items(), *zip(FIELDS, FIELDS, strict=True)):
            if normalize_feature_name(header) == key and role in FIELD_SPECS:
                return self.fields[role]
        if headers := self.match_feature_columns([name]):
            return self.features[headers[name]]
        raise InputError(f"The table has no column called {name}.")

    @cached_property
    def column_fields(self) -> set[str]:
        """The fields that the file has a column for, even a blank one."""
        names = {FIELD_SPECS[role].detail_of or role for role in self.roles.values() if role in FIELD_SPECS}
        return names | {"tumour_size_mm"} if find_size_feature(self.features.columns) else names

    def take(self, positions: Iterable[int]) -> PatientTable:
        """The patients at these row indices, in that order."""
        indices = [int(index) for index in positions]

        def reindex_problems(problems: CellProblems) -> CellProblems:
            return {new: problems[old] for new, old in enumerate(indices) if old in problems}

        def take_items[T](items: list[T]) -> list[T]:
            return [items[index] for index in indices]

        return replace(
            self,
            fields=self.fields.iloc[indices].reset_index(drop=True),
            features=self.features.iloc[indices].reset_index(drop=True),
            row_numbers=take_items(self.row_numbers),
            field_problems=reindex_problems(self.field_problems),
            feature_problems=reindex_problems(self.feature_problems),
            outcome_columns=tuple(
                OutcomeColumn(header, take_items(classes)) for header, classes in self.outcome_columns
            ),
            block_rows={
                spec: taken
                for spec, rows in self.block_rows.items()
                if (taken := frozenset(new for new, old in enumerate(indices) if old in rows))
            },
            text_columns={header: take_items(cells) for header, cells in self.text_columns.items()},
        )

    def with_fields(self, index: int, values: Mapping[str, Any]) -> PatientTable:
        """A copy in which the patient at `index` has these values (None for unknown), and no problem with them."""
        changes = _validate_changes(values)
        columns = to_field_columns(self.fields)
        updated = update_values({name: column[index] for name, column in columns.items()}, changes)
        for name, column in columns.items():
            column[index] = updated[name]
        corrected = {FIELD_SPECS[name].detail_of or name for name in changes}
        problems = dict(self.field_problems)
        if remaining := {name: text for name, text in problems.pop(index, {}).items() if name not in corrected}:
            problems[index] = remaining
        return replace(self, fields=build_fields(columns, len(self)), field_problems=problems)

    def to_record(self, index: int) -> Record:
        """The patient at `index` as plain JSON values."""
        record = self.to_compact_record(index)
        return record | {"features": dict(record["features"].items())}

    def to_compact_record(self, index: int) -> Record:
        """`to_record` with its "features" as FeatureValues."""
        field_columns, feature_names, feature_matrix = self._record_columns
        record = {
            "row": self.row_numbers[index],
            "fields": {name: column[index] for name, column in field_columns.items()},
            "features": FeatureValues(feature_names, feature_matrix[index]),
            "field_problems": dict(self.field_problems.get(index, {})),
            "feature_problems": dict(self.feature_problems.get(index, {})),
        }
        if blocks := [spec.encode() for spec, rows in self.block_rows.items() if index in rows]:
            record["feature_blocks"] = blocks
        return record

    @cached_property
    def _record_columns(self) -> tuple[FieldColumns, tuple[str, ...], FloatArray]:
        """Converted once, because `DataFrame.iloc` takes longer for one row than the rest of a record."""
        return to_field_columns(self.fields), tuple(self.features.columns), self.features.to_numpy(float)

    @classmethod
    def from_records(cls, records: Iterable[Mapping[str, Any]]) -> PatientTable:
        """The inverse of `to_record`. Only "fields" is required, and a field that it lacks is unknown."""
        patients = list(records)

        def collect_problems(key: str) -> CellProblems:
            return {index: dict(record[key]) for index, record in enumerate(patients) if record.get(key)}

        columns = {name: [record["fields"].get(name) for record in patients] for name in FIELDS}
        block_rows = defaultdict(set)
        for index, record in enumerate(patients):
            for block in record.get("feature_blocks", ()):
                block_rows[BlockSpec.decode(block)].add(index)
        return cls(
            build_fields(columns, len(patients)),
            _build_features([FeatureValues.from_mapping(record.get("features", {})) for record in patients]),
            [record.get("row", index + 1) for index, record in enumerate(patients)],
            collect_problems("field_problems"),
            collect_problems("feature_problems"),
            block_rows={spec: frozenset(rows) for spec, rows in block_rows.items()},
        )

    def to_frame(self) -> pd.DataFrame:
        """The fields that any patient has, then the features: a table that reads back as this one."""
        import pandas as pd

        names = [
            name
            for name, spec in FIELD_SPECS.items()
            if not spec.is_derived
            and (not (spec.detail_of or name in STAGE3_FIELDS) or self.fields[name].notna().any())
        ]
        return pd.concat([self.fields[names], self.features], axis=1)


def build_fields(columns: FieldColumns, row_count: int) -> pd.DataFrame:
    """A `PatientTable.fields` frame: every field in its dtype, with the derived ones set."""
    import pandas as pd

    blank: list[Any] = [None] * row_count
    derived = derive_columns({name: columns.get(name, blank) for name in FIELDS})
    blank_text = pd.array(blank, dtype="str")

    def build_array(name: str) -> Any:
        if FIELD_SPECS[name].is_numeric:
            return np.full(row_count, np.nan) if derived[name] is blank else np.array(derived[name], dtype=float)
        return blank_text.copy() if derived[name] == blank else pd.array(derived[name], dtype=blank_text.dtype)

    return pd.DataFrame({name: build_array(name) for name in FIELDS})


def complete_fields(frame: pd.DataFrame) -> pd.DataFrame:
    """`build_fields` for a frame that holds some of the fields, already in their stored values."""
    return build_fields(to_field_columns(frame), len(frame))


def to_field_columns(frame: pd.DataFrame) -> FieldColumns:
    """The columns of `frame` that are fields, as lists with None for unknown."""
    return {name: frame[name].to_numpy(dtype=object, na_value=None).tolist() for name in FIELDS if name in frame}


def _build_features(rows: Sequence[FeatureValues]) -> pd.DataFrame:
    """The columns are in order of first appearance. Consecutive rows with the same names are copied together."""
    import pandas as pd

    runs = [(names, [row.array for row in run]) for names, run in groupby(rows, lambda row: row.names)]
    columns = dict.fromkeys(chain.from_iterable(names for names, _ in runs))
    column_indices = {name: index for index, name in enumerate(columns)}
    matrix, start = np.full((len(rows), len(columns)), np.nan), 0
    for names, arrays in runs:
        matrix[start : start + len(arrays), [column_indices[name] for name in names]] = arrays
        start += len(arrays)
    return pd.DataFrame(matrix, columns=list(columns), copy=False)


def _is_volume_name(name: str) -> bool:
    return normalize_feature_name(name) == "volumeml"


def _validate_changes(values: Mapping[str, Any]) -> FieldValues:
    if values.get("cn") == "positive":
        values = {**values, "cn": None, "node_status": "positive"}
    if unknown_names := values.keys() - FIELD_SPECS.keys():
        raise InputError(f"There is no field called {min(unknown_names)}.")
    return {name: FIELD_SPECS[name].validate_value(value) for name, value in values.items()}
