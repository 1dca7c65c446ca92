"""The rules that turn reported biopsy results into statuses, grade and subtype."""

import re

STATUSES = ("positive", "negative")
GRADE_COMPONENTS = ("tubule", "nuclear", "mitotic")
IHC_SCORES = ("0", "1+", "2+", "3+")
ISH_RESULTS = ("pending", "amplified", "not amplified")
RCB_CLASSES = ("0", "I", "II", "III")
SUBTYPES = ("HR+/HER2-", "HR+/HER2+", "HR-/HER2+", "triple-negative")
IN_SITU = "in situ only"
BENIGN = "benign"
HISTOLOGIES = (
    "ductal",
    "lobular",
    "mixed",
    "metaplastic",
    "tubular",
    "micropapillary",
    "mucinous",
    "medullary",
    "other",
    IN_SITU,
    BENIGN,
)
MIN_POSITIVE_PERCENT = 1
MAX_LOW_POSITIVE_PERCENT = 10
MIN_POSITIVE_ALLRED = 3

_HER2_BY_IHC = {"0": "negative", "1+": "negative", "2+": "pending", "3+": "positive"}
_HER2_BY_ISH = {"amplified": "positive", "not amplified": "negative", "pending": "pending"}
_PERCENT_RANGE = re.compile(r"([<≤>≥]?)([\d.]+)(?:-([\d.]+))?%")
_EXCLUSIVE_BOUND_MARGIN = 1e-6


def derive_grade(tubule: float | None, nuclear: float | None, mitotic: float | None) -> float | None:
    """The Nottingham grade, or None unless all three components are known."""
    scores = [score for score in (tubule, nuclear, mitotic) if score in (1, 2, 3)]
    return derive_grade_from_total(sum(filter(None, scores))) if len(scores) == 3 else None


def derive_grade_from_total(total: float) -> float:
    return 1.0 if total <= 5 else 2.0 if total <= 7 else 3.0


def get_percent_bounds(percent: float | None, percent_range: str | None = None) -> tuple[float, float] | None:
    """Inclusive bounds of an exact `percent`, or of a `percent_range` such as "<1%" or "1-10%"."""
    if percent is not None:
        return percent, percent
    if not (match := _PERCENT_RANGE.fullmatch(percent_range or "")):
        return None
    operator, number = match[1], float(match[2])
    if operator in ("<", "≤"):
        return 0, number - _EXCLUSIVE_BOUND_MARGIN if operator == "<" else number
    return number, 100 if operator else float(match[3] or number)


def derive_receptor_status(
    percent: float | None, percent_range: str | None = None, allred: float | None = None
) -> str | None:
    """ER or PR status. The share of stained cells takes precedence over the Allred score."""
    if bounds := get_percent_bounds(percent, percent_range):
        if bounds[0] >= MIN_POSITIVE_PERCENT:
            return "positive"
        if bounds[1] < MIN_POSITIVE_PERCENT:
            return "negative"
    if allred is None:
        return None
    return "positive" if allred >= MIN_POSITIVE_ALLRED else "negative"


def are_measurements_discordant(percent: float | None, percent_range: str | None, allred: float | None) -> bool:
    """Whether they fall on both sides of 1% of cells. Under 1%, the Allred total can still reach 4."""
    statuses = {derive_receptor_status(percent), derive_receptor_status(None, percent_range)} - {None}
    if allred is not None and not MIN_POSITIVE_ALLRED <= allred <= 4:
        statuses.add(derive_receptor_status(None, None, allred))
    return len(statuses) > 1


def derive_hr_status(er: object, pr: object) -> str | None:
    if "positive" in (er, pr):
        return "positive"
    return "negative" if er == pr == "negative" else None


def derive_her2_status(ihc: str | None, ish: str | None = None) -> str | None:
    """ISH settles an equivocal or missing IHC score. Discordant tests leave the status pending."""
    statuses = {_HER2_BY_IHC.get(ihc or ""), _HER2_BY_ISH.get(ish or "")} - {None}
    settled = statuses - {"pending"}
    if len(settled) == 1:
        return settled.pop()
    return "pending" if statuses else None


def is_her2_discordant(ihc: str | None, ish: str | None) -> bool:
    return {_HER2_BY_IHC.get(ihc or ""), _HER2_BY_ISH.get(ish or "")} == set(STATUSES)


def derive_subtype(er: object, pr: object, her2: object, hr: object = None) -> str | None:
    """One of SUBTYPES, or None: a pending or unknown result never counts as negative."""
    hr = derive_hr_status(er, pr) or hr
    if her2 not in STATUSES or hr not in STATUSES:
        return None
    if hr == "positive":
        return "HR+/HER2+" if her2 == "positive" else "HR+/HER2-"
    return "HR-/HER2+" if her2 == "positive" else "triple-negative"
