"""Who gets no prediction, and who gets one with a notice. The intended use is invasive, non-metastatic disease."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import Enum, auto
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from core.clinical.pathology import (
    BENIGN,
    IN_SITU,
    MAX_LOW_POSITIVE_PERCENT,
    get_percent_bounds,
    is_her2_discordant,
)
from core.clinical.patient_table import to_field_columns
from core.clinical.regimens import Regimen, RegimenError, parse_regimen
from core.system.arrays import BoolArray

if TYPE_CHECKING:
    import pandas as pd

USUAL_AGE_RANGE = (25, 80)
"""Years, with the upper bound excluded."""
MIN_USUAL_SIZE_MM = 10

_RARE_HISTOLOGIES = ("metaplastic", "tubular", "micropapillary", "mucinous", "medullary", "other")
# MRI and clinical measurement differ, so these are about half and twice each category's limits, in mm.
_PLAUSIBLE_SIZES_BY_CT = {1: (0, 40), 2: (10, 100), 3: (25, np.inf)}
_MAX_PLAUSIBLE_SIZES_BY_CT1_SUFFIX = {"mi": 15, "a": 15, "b": 20}


class Exclusion(Enum):
    """A reason to give no prediction."""

    METASTATIC = auto()
    IN_SITU_ONLY = auto()
    BENIGN = auto()
    ENDOCRINE_ONLY = auto()


class Notice(Enum):
    """A reason to read a prediction with caution."""

    MALE = auto()
    UNUSUAL_AGE = auto()
    INFLAMMATORY = auto()
    BILATERAL = auto()
    SMALL_TUMOUR = auto()
    SIZE_CONTRADICTS_CT = auto()
    RARE_HISTOLOGY = auto()
    ER_LOW_POSITIVE = auto()
    PR_ONLY_POSITIVE = auto()
    HER2_DISCORDANT = auto()
    ANTI_HER2_WITHOUT_HER2 = auto()
    NO_CYTOTOXIC_DRUG = auto()


EXCLUSION_MESSAGES = {
    Exclusion.METASTATIC: "The patient has distant metastasis (cM1). The model is for non-metastatic disease.",
    Exclusion.IN_SITU_ONLY: "The biopsy shows only in-situ disease. The model is for invasive cancer.",
    Exclusion.BENIGN: "The biopsy shows no invasive cancer.",
    Exclusion.ENDOCRINE_ONLY: "The regimen is endocrine therapy alone. The model is for chemotherapy.",
}
NOTICE_MESSAGES = {
    Notice.MALE: "The model has not been tested in men.",
    Notice.UNUSUAL_AGE: (
        f"Few patients under {USUAL_AGE_RANGE[0]} or aged {USUAL_AGE_RANGE[1]} and over are in studies of neoadjuvant "
        "therapy, so the prediction is less certain."
    ),
    Notice.INFLAMMATORY: "The model does not distinguish inflammatory cancer (cT4d) from other cT4 disease.",
    Notice.BILATERAL: "This row covers both breasts. Give each side a row of its own.",
    Notice.SMALL_TUMOUR: (
        f"A tumour under {MIN_USUAL_SIZE_MM} mm is rarely treated before surgery. Check that its size is not in cm."
    ),
    Notice.SIZE_CONTRADICTS_CT: "The tumour size does not fit the cT category. Check both.",
    Notice.RARE_HISTOLOGY: "This histological type is rare, and may respond differently from ductal carcinoma.",
    Notice.ER_LOW_POSITIVE: (
        "ER is low positive (1-10% of cells). It counts as positive, but may respond like ER-negative disease."
    ),
    Notice.PR_ONLY_POSITIVE: "ER-negative, PR-positive disease is rare. It counts as hormone-receptor-positive.",
    Notice.HER2_DISCORDANT: "HER2 IHC and ISH disagree, so HER2 counts as unknown.",
    Notice.ANTI_HER2_WITHOUT_HER2: "The regimen includes anti-HER2 therapy, but HER2 is negative. Check both.",
    Notice.NO_CYTOTOXIC_DRUG: "The regimen has no chemotherapy. The model is for regimens that include it.",
}


def find_exclusions(fields: pd.DataFrame) -> dict[int, list[Exclusion]]:
    """By row index of `PatientTable.fields`. Rows without an exclusion are absent."""
    return _group_by_row(
        {
            Exclusion.METASTATIC: fields["cm"] == 1,
            Exclusion.IN_SITU_ONLY: fields["histology"] == IN_SITU,
            Exclusion.BENIGN: fields["histology"] == BENIGN,
            Exclusion.ENDOCRINE_ONLY: _test_regimens(fields, lambda regimen: regimen.is_endocrine_only),
        }
    )


def find_notices(fields: pd.DataFrame) -> dict[int, list[Notice]]:
    """By row index of `PatientTable.fields`. Rows without a notice are absent."""
    lacks_chemotherapy = _test_regimens(
        fields, lambda regimen: not (regimen.has_cytotoxic_drug or regimen.is_endocrine_only)
    )
    has_anti_her2 = _test_regimens(fields, lambda regimen: regimen.has_anti_her2)
    return _group_by_row(
        {
            Notice.MALE: fields["sex"] == "male",
            Notice.UNUSUAL_AGE: (fields["age"] < USUAL_AGE_RANGE[0]) | (fields["age"] >= USUAL_AGE_RANGE[1]),
            Notice.INFLAMMATORY: (fields["ct"] == 4) & fields["ct_suffix"].str.startswith("d"),
            Notice.BILATERAL: fields["laterality"] == "bilateral",
            Notice.SMALL_TUMOUR: fields["tumour_size_mm"] < MIN_USUAL_SIZE_MM,
            Notice.SIZE_CONTRADICTS_CT: _contradicts_ct(fields),
            Notice.RARE_HISTOLOGY: fields["histology"].isin(_RARE_HISTOLOGIES),
            Notice.ER_LOW_POSITIVE: (fields["er"] == "positive")
            & _test_rows(fields[["er_percent", "er_percent_range"]], _is_low_percentage),
            Notice.PR_ONLY_POSITIVE: (fields["er"] == "negative") & (fields["pr"] == "positive"),
            Notice.HER2_DISCORDANT: _test_rows(fields[["her2_ihc", "her2_ish"]], is_her2_discordant),
            Notice.ANTI_HER2_WITHOUT_HER2: has_anti_her2 & (fields["her2"] == "negative"),
            Notice.NO_CYTOTOXIC_DRUG: lacks_chemotherapy,
        }
    )


def _contradicts_ct(fields: pd.DataFrame) -> BoolArray:
    sizes, categories = fields["tumour_size_mm"].to_numpy(), fields["ct"].to_numpy()
    contradicts = np.zeros(len(fields), bool)
    for category, (low, high) in _PLAUSIBLE_SIZES_BY_CT.items():
        contradicts |= (categories == category) & ((sizes < low) | (sizes > high))
    for suffix, high in _MAX_PLAUSIBLE_SIZES_BY_CT1_SUFFIX.items():
        contradicts |= (categories == 1) & fields["ct_suffix"].str.startswith(suffix).to_numpy() & (sizes > high)
    return contradicts


def _is_low_percentage(percent: float | None, percent_range: str | None) -> bool:
    bounds = get_percent_bounds(percent, percent_range)
    return bounds is not None and bounds[1] <= MAX_LOW_POSITIVE_PERCENT


def _test_rows(fields: pd.DataFrame, predicate: Callable[..., bool]) -> BoolArray:
    """Call `predicate` once for each distinct row, with the columns in schema order and None for unknown."""
    return np.fromiter(map(cache(predicate), *to_field_columns(fields).values(), strict=True), bool)


def _test_regimens(fields: pd.DataFrame, predicate: Callable[[Regimen], bool]) -> pd.Series:
    matching = []
    for text in fields["regimen"].dropna().unique():
        with suppress(RegimenError):  # The reader reports an unrecognised regimen as a problem of its row.
            matching += [text] if predicate(parse_regimen(text)) else []
    return fields["regimen"].isin(matching)


def _group_by_row[T](conditions: Mapping[T, pd.Series | BoolArray]) -> dict[int, list[T]]:
    reasons: dict[int, list[T]] = {}
    for reason, applies in conditions.items():
        for index in np.flatnonzero(applies).tolist():
            reasons.setdefault(index, []).append(reason)
    return reasons
