"""The University of Chicago cohort, from its table of one row a slide."""

from pathlib import Path

import pandas as pd

from core.datasets.provenance import CHICAGO, PublicCohort
from core.datasets.published_tables import (
    N_CODES,
    PCR_CODES,
    T_CODES,
    Column,
    decode_columns,
    prefix_identifiers,
    read_published_table,
)

ID_PREFIX = "Chicago-"

_STATUS_WORDS = {"Negative": "negative", "Positive": "positive"}
_COLUMNS = {
    "patient_id": Column("Patient"),
    "ct": Column("T", T_CODES),
    "cn": Column("N", N_CODES),
    "cm": Column("M", {"M0": 0, "M1": 1}),
    "hr": Column("HR", _STATUS_WORDS),
    "her2": Column("HER2", _STATUS_WORDS),
    "grade": Column("Grade"),
    "stils_percent": Column("TILs (%)"),
    "regimen": Column("Arm"),
    "outcome": Column("pCR", PCR_CODES),
}


def read_chicago(path: Path) -> PublicCohort:
    """Return the non-metastatic patients. One whose slides disagree on cT gets the highest."""
    slides = decode_columns(read_published_table(path), _COLUMNS)
    slides["stils_percent"] = pd.to_numeric(slides["stils_percent"], errors="coerce")
    slides["regimen"] = slides["regimen"].replace("Other", "chemotherapy")
    patients = slides.sort_values("ct", ascending=False, kind="stable").groupby("patient_id", as_index=False).first()
    return PublicCohort(prefix_identifiers(patients[patients["cm"] != 1].dropna(subset="outcome"), ID_PREFIX), CHICAGO)
