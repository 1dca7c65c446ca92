"""The IMPRESS cohort, from its workbook of one sheet a subtype."""

from pathlib import Path

import pandas as pd

from core.datasets.provenance import IMPRESS, PublicCohort
from core.datasets.published_tables import (
    PCR_CODES,
    STATUS_CODES,
    Column,
    decode_columns,
    prefix_identifiers,
    read_published_table,
)

# The workbook's sizes, nodes and triple-negative grades are from surgery, so they are not read.
_COMMON_COLUMNS = {"patient_id": Column("Unique ID"), "age": Column("Age"), "outcome": Column("pCR", PCR_CODES)}
_HER2_POSITIVE_COLUMNS = {
    "er": Column("ER (+-1/-0)", STATUS_CODES),
    "pr": Column("PR (+/-)", STATUS_CODES),
    "grade": Column("NG (1-3)"),
    "histology": Column("histologic type", {1: "ductal", 2: "lobular", 3: "metaplastic", 4: "mixed"}),
    "regimen": Column("Herceptin", {0: "chemotherapy", 1: "chemotherapy + trastuzumab"}),
}


def read_impress(path: Path) -> PublicCohort:
    """Return the HER2-positive patients, then the triple-negative ones."""
    her2_positive = decode_columns(
        read_published_table(path, sheet_name="HER2+"), _COMMON_COLUMNS | _HER2_POSITIVE_COLUMNS
    ).assign(her2="positive")
    triple_negative = decode_columns(read_published_table(path, sheet_name="TNBC"), _COMMON_COLUMNS).assign(
        er="negative", pr="negative", her2="negative", regimen="chemotherapy"
    )
    table = pd.concat([her2_positive, triple_negative]).dropna(subset="outcome").round({"age": 1})
    return PublicCohort(prefix_identifiers(table, "IMPRESS-"), IMPRESS)
