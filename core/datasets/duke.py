"""The Duke Breast Cancer MRI cohort, from the two workbooks that TCIA publishes."""

from pathlib import Path

import pandas as pd

from core.clinical import TIS, derive_response_class
from core.clinical.patient_table import complete_fields
from core.datasets.provenance import DUKE, PublicCohort
from core.datasets.published_tables import STATUS_CODES, Column, decode_columns, read_published_table
from core.system.errors import InputError

CLINICAL_FILE = "Clinical_and_Other_Features.xlsx"
IMAGING_FILE = "Imaging_Features.xlsx"

_RACES = {1: "White", 2: "Black", 3: "Asian", 5: "Hispanic"} | dict.fromkeys((4, 6, 7, 8), "Other")
_HISTOLOGIES = {
    0: "other",
    1: "ductal",
    2: "lobular",
    3: "metaplastic",
    4: "other",
    5: "tubular",
    6: "mixed",
    7: "micropapillary",
    8: "mucinous",
    9: "mucinous",
    10: "medullary",
}
_BASELINE_COLUMNS = {
    "patient_id": Column("Patient ID"),
    "age": Column("Date of Birth (Days)"),
    "menopause": Column("Menopause (at diagnosis)", {0: "pre", 1: "post"}),
    "ct": Column("Staging(Tumor Size)"),
    "cn": Column("Staging(Nodes)", {code: code for code in range(4)}),
    "cm": Column("Staging(Metastasis)", {0: 0, 1: 1}),
    "er": Column("ER", STATUS_CODES),
    "pr": Column("PR", STATUS_CODES),
    "her2": Column("HER2", STATUS_CODES | {2: "pending"}),
    "tubule": Column("Tumor Grade(T)"),
    "nuclear": Column("Tumor Grade(N)"),
    "mitotic": Column("Tumor Grade(M)"),
    "grade": Column("Nottingham grade"),
    "histology": Column("Histologic type", _HISTOLOGIES),
    "race": Column("Race and Ethnicity", _RACES),
    "scanner": Column("Manufacturer", {0: "GE", 1: "MPTronic", 2: "Siemens"}),
}
_TREATMENT_COLUMNS = {
    "chemotherapy": Column("Neoadjuvant Chemotherapy"),
    "anti_her2": Column("Neoadjuvant Anti-Her2 Neu Therapy"),
}
_STAGE_HEADER = "Pathologic response to Neoadjuvant therapy: Pathologic stage"
_SURGERY_COLUMNS = {
    "response": Column("Pathologic Response to Neoadjuvant Therapy"),
    **{f"yp{axis.lower()}": Column(f"{_STAGE_HEADER} ({axis})") for axis in "TNM"},
}
_OUTPUT_FIELDS = [
    *("patient_id", "age", "menopause", "tumour_size_mm", "ct", "cn", "cm", "er", "pr", "her2"),
    *("tubule", "nuclear", "mitotic", "grade", "histology", "outcome", "race", "scanner", "cohort"),
]
_SIZE_FEATURE = "TumorMajorAxisLength_mm"
_COMPLETE_RESPONSE = 1
# Codes 3 and 4 mean that only in-situ disease remained.
_OUTCOME_BY_RESPONSE = {1: "pcr", 2: "residual", 3: "pcr", 4: "pcr"}
_DAYS_PER_YEAR = 365.25


def import_duke(directory: Path) -> pd.DataFrame:
    """Return the 240 patients of the published study: baseline fields, three-class outcome and radiomics."""
    sheet = _read_clinical_sheet(directory)
    return _build_table(directory, sheet, _derive_staged_outcomes(sheet))


def read_duke(directory: Path) -> PublicCohort:
    """Return every non-metastatic patient with neoadjuvant chemotherapy and a known response, with radiomics.

    The outcome is `residual` where the response is recorded but the stage after treatment is not.
    """
    sheet = _read_clinical_sheet(directory)
    treatment, baseline = decode_columns(sheet, _TREATMENT_COLUMNS), decode_columns(sheet, _BASELINE_COLUMNS)
    responses = decode_columns(sheet, _SURGERY_COLUMNS)["response"].map(_OUTCOME_BY_RESPONSE)
    is_eligible = (treatment["chemotherapy"] == 1) & (baseline["cm"] != 1)
    outcomes = _derive_staged_outcomes(sheet).fillna(responses).where(is_eligible)
    regimens = (treatment["anti_her2"] == 1).map({False: "chemotherapy", True: "chemotherapy + anti-HER2 therapy"})
    table = _build_table(directory, sheet, outcomes)
    return PublicCohort(
        pd.concat([table, regimens[outcomes.notna()].rename("regimen").reset_index(drop=True)], axis=1), DUKE
    )


def _read_clinical_sheet(directory: Path) -> pd.DataFrame:
    sheet = read_published_table(directory / CLINICAL_FILE, header=None)
    if len(sheet) < 3:
        raise InputError(f"{CLINICAL_FILE} lacks its three header rows. Download it again from TCIA.")
    # The grade components are named in the third header row.
    headers = sheet.iloc[1].mask(sheet.iloc[2].astype("str").str.startswith("Tumor Grade("), sheet.iloc[2])
    return sheet.iloc[3:].reset_index(drop=True).set_axis(headers.fillna("").tolist(), axis=1)


def _build_table(directory: Path, sheet: pd.DataFrame, outcomes: pd.Series) -> pd.DataFrame:
    """Return the fields, then the radiomics, of the patients whose entry in `outcomes` is known."""
    baseline = decode_columns(sheet, _BASELINE_COLUMNS).assign(outcome=outcomes, cohort=DUKE.name)
    baseline["age"] = (-baseline["age"].astype(float) / _DAYS_PER_YEAR).round(1)
    fields = complete_fields(baseline.dropna(subset="outcome"))[_OUTPUT_FIELDS]

    imaging = read_published_table(directory / IMAGING_FILE)
    radiomics = imaging.set_index(imaging.columns[0]).reindex(fields["patient_id"]).reset_index(drop=True)
    if _SIZE_FEATURE not in radiomics or radiomics.isna().all(axis=1).any():
        raise InputError(f"{IMAGING_FILE} lacks the radiomics of some patients. Download it again from TCIA.")
    return pd.concat([fields.assign(tumour_size_mm=radiomics[_SIZE_FEATURE]), radiomics], axis=1)


def _derive_staged_outcomes(sheet: pd.DataFrame) -> pd.Series:
    surgery = decode_columns(sheet, _SURGERY_COLUMNS).apply(pd.to_numeric, errors="coerce")
    return pd.Series([_derive_staged_outcome(*codes) for codes in surgery.itertuples(index=False)], dtype="str")


def _derive_staged_outcome(response: float, *stage: float) -> str | None:
    """Apply the rule that reproduces the published study's counts. Duke codes X as -1."""
    ypt, ypn, ypm = (int(code) if code >= 0 else None for code in stage)
    if response == _COMPLETE_RESPONSE or (ypt, ypn) == (TIS, 0):
        return "pcr"
    # The study leaves out ypNX even with ypT3, ypT0 ypN0 without a recorded complete response, and one ypTis ypN1.
    if ypn is None and ypm != 1:
        return None
    outcome = derive_response_class(ypt, ypn, ypm)
    return None if outcome == "pcr" or (outcome == "early" and ypt == TIS) else outcome
