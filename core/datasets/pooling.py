"""Pools the public cohorts into one table."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from core.datasets.chicago import read_chicago
from core.datasets.duke import read_duke
from core.datasets.geo import read_geo_cohorts
from core.datasets.impress import read_impress
from core.datasets.ispy1 import read_ispy1
from core.datasets.ispy2 import read_ispy2
from core.datasets.provenance import COHORT_COLUMN, PublicCohort
from core.system.errors import InputError

POOLED_COLUMNS = (
    *("patient_id", COHORT_COLUMN, "age", "menopause", "tumour_size_mm", "ct", "cn", "er", "pr", "hr", "her2"),
    *("grade", "histology", "stils_percent", "regimen", "outcome", "race"),
)


def read_public_cohorts(data_directory: Path) -> list[PublicCohort]:
    """Read every cohort under `data_directory`, whose subdirectories are duke, ispy1, ispy2, cohorts and chicago."""
    geo_path = data_directory / "cohorts" / "geo-clinical.csv"
    return [
        read_duke(data_directory / "duke"),
        read_ispy1(data_directory / "ispy1", geo_path),
        read_ispy2(data_directory / "ispy2"),
        *read_geo_cohorts(geo_path),
        read_impress(data_directory / "cohorts" / "impress.xlsx"),
        read_chicago(data_directory / "chicago" / "uc_anon_annotations.csv"),
    ]


def pool_cohorts(cohorts: Sequence[PublicCohort]) -> pd.DataFrame:
    """Return POOLED_COLUMNS for all patients. The `cohort` column is the key of `PROVENANCE_BY_NAME`."""
    tables = [
        table.filter(POOLED_COLUMNS).dropna(axis=1, how="all").assign(**{COHORT_COLUMN: provenance.name})
        for table, provenance in cohorts
    ]
    pooled = pd.concat(tables, ignore_index=True).reindex(columns=list(POOLED_COLUMNS))
    if repeat_count := pooled["patient_id"].duplicated().sum():
        raise InputError(f"{repeat_count} patients occur more than once. Download the cohorts' files again.")
    return pooled


def import_cohorts(data_directory: Path) -> pd.DataFrame:
    """Return the pooled table of all public cohorts under `data_directory`."""
    return pool_cohorts(read_public_cohorts(data_directory))
