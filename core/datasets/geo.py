"""Seven GEO series, from the clinical table of curatedBreastData."""

from pathlib import Path

import pandas as pd

from core.datasets import provenance
from core.datasets.provenance import PublicCohort
from core.datasets.published_tables import (
    MM_PER_CM,
    N_CODES,
    PCR_CODES,
    STATUS_CODES,
    T_CODES,
    Column,
    decode_columns,
    prefix_identifiers,
    read_published_table,
)

_ISPY1_SERIES = 22226
_MD_ANDERSON_SERIES = (20194, 25055)
_ER_NEGATIVE_SERIES = 16446
_SINGLE_SERIES = {
    16446: provenance.GSE16446,
    21997: provenance.GSE21997,
    22358: provenance.GSE22358,
    25065: provenance.GSE25065,
}
_HISTOLOGIES = {
    **dict.fromkeys(("IDC", "IDC and DCIS", "ductal carcinoma"), "ductal"),
    **dict.fromkeys(("ILC", "lobular"), "lobular"),
    **dict.fromkeys(
        ("IDC and ILC", "IDC and ILC and LCIS", "IDC and ILC and DCIS", "mixed ductal/lobular carcinoma"), "mixed"
    ),
}
_COLUMNS = {
    "series": Column("study_ID"),
    "patient_id": Column("GEO_GSMID"),
    "source_id": Column("original_study_patient_ID"),
    "age": Column("age"),
    "tumour_size_mm": Column("tumor_size_cm_preTrt_preSurgery"),
    "ct": Column("tumor_stage_preTrt", T_CODES),
    "cn": Column("preTrt_lymph_node_status", N_CODES),
    "er": Column("ER_preTrt", STATUS_CODES),
    "pr": Column("PR_preTrt", STATUS_CODES),
    "her2": Column("HER2_preTrt", STATUS_CODES),
    "grade": Column("hist_grade"),
    "nuclear_grade": Column("nuclear_grade_preTrt"),
    "histology": Column("path", _HISTOLOGIES),
    "diagnosis": Column("path_diagnosis", _HISTOLOGIES),
    "outcome": Column("pCR", PCR_CODES),
    "race": Column("race", {"white": "White", "black": "Black", "asian": "Asian", "hispanic": "Hispanic"}),
}
_DRUG_COLUMNS = (
    *("doxorubicin", "epirubicin", "taxane", "cyclophosphamide", "fluorouracil", "capecitabine", "carboplatin"),
    "trastuzumab",
)


def read_geo_cohorts(path: Path) -> list[PublicCohort]:
    """Return one cohort a series, with each patient once. GSE22226 is I-SPY 1 and is left out."""
    samples = _read_samples(path).dropna(subset="outcome")
    tables = {source: samples[samples["series"] == series] for series, source in _SINGLE_SERIES.items()}
    tables[provenance.GSE20194] = _merge_repeated_patients(samples[samples["series"].isin(_MD_ANDERSON_SERIES)])
    return [
        PublicCohort(prefix_identifiers(table.drop(columns=["series", "source_id", "nuclear_grade"]), "GSM"), source)
        for source, table in tables.items()
    ]


def read_ispy1_supplement(path: Path) -> pd.DataFrame:
    """Return the fields that GSE22226 adds to I-SPY 1, with the trial's subject number as `patient_id`."""
    samples = _read_samples(path)
    samples = samples[samples["series"] == _ISPY1_SERIES]
    subject_numbers = samples["source_id"].str.removeprefix("ISPY-")
    return samples[["ct", "grade", "histology", "regimen"]].assign(patient_id=subject_numbers)


def _read_samples(path: Path) -> pd.DataFrame:
    sheet = read_published_table(path, low_memory=False)
    samples = decode_columns(sheet, _COLUMNS)
    samples["histology"] = samples["histology"].fillna(samples.pop("diagnosis"))
    samples["tumour_size_mm"] = (samples["tumour_size_mm"] * MM_PER_CM).round(1).where(lambda size: size > 0)
    samples["age"] = samples["age"].round(1)
    samples["er"] = samples["er"].mask(samples["series"] == _ER_NEGATIVE_SERIES, "negative")
    drugs = decode_columns(sheet, {name: Column(name) for name in _DRUG_COLUMNS})
    samples["regimen"] = [" + ".join(drugs.columns[is_given]) for is_given in drugs.to_numpy() == 1]
    return samples


def _merge_repeated_patients(samples: pd.DataFrame) -> pd.DataFrame:
    """Merge the samples of one patient, such as BR_FNA_M230, BR_FNA_M230R1 and MDACC-M230. The first value wins."""
    patient_keys = samples["source_id"].str.extract(r"(?:FNA_|MDACC-)([A-Z]+\d+)", expand=False)
    ordered = samples.assign(key=patient_keys.fillna(samples["source_id"])).sort_values(["series", "source_id"])
    patients = ordered.groupby("key").first()
    return patients.assign(grade=patients["grade"].fillna(patients["nuclear_grade"]))
