"""The cohorts or sites of a table, for leaving out one at a time."""

import numpy as np
import pandas as pd

from core.clinical.patient_table import PatientTable
from core.datasets.provenance import PROVENANCE_BY_NAME
from core.sequential.model.inputs import Inputs
from core.system.errors import InputError

GROUP_COLUMN = "cohort"
"""The name of the group in an evaluation's rows, whichever column of the table it came from."""
MAX_GROUP_COUNT = 100
_MIN_MEAN_GROUP_SIZE = 10


def list_group_columns(table: PatientTable) -> list[str]:
    """Return the columns that could name a site: those with a few values, each shared by many patients."""
    max_count = min(MAX_GROUP_COUNT, len(table) // _MIN_MEAN_GROUP_SIZE)
    counts = {name: table.get_column(name).nunique() for name in (GROUP_COLUMN, "scanner", *table.text_columns)}
    counts |= {str(name): count for name, count in table.features.nunique().items()}
    return [name for name, count in counts.items() if 2 <= count <= max_count]


def read_groups(table: PatientTable, column: str) -> pd.Series:
    """Return each row's group as text, or NaN. Raise InputError unless there are 2 to MAX_GROUP_COUNT groups."""
    values = table.get_column(column)
    if pd.api.types.is_numeric_dtype(values):
        values = values.map("{:.15g}".format, na_action="ignore")
    # Two spellings of one site would put its patients on both sides of a split.
    keys = values.astype("str").str.casefold().str.replace(r"\s+", " ", regex=True)
    values = values.groupby(keys).transform("first")
    if not 2 <= (group_count := values.nunique()) <= MAX_GROUP_COUNT:
        raise InputError(
            f"--group-column needs 2 to {MAX_GROUP_COUNT} cohorts or sites, and {column} has {group_count} values."
        )
    return values.astype("str").reset_index(drop=True)


def hide_unreliable_fields(inputs: Inputs, sources: pd.Series) -> Inputs:
    """Hide each public cohort's unreliable fields from its patients. `sources` is the `cohort` field."""
    for name, provenance in PROVENANCE_BY_NAME.items():
        if provenance.unreliable_fields:
            is_member = np.asarray(sources == name)[:, None]
            masks = np.repeat(is_member, len(provenance.unreliable_fields), axis=1)
            inputs = inputs.apply_masks(provenance.unreliable_fields, masks)
    return inputs
