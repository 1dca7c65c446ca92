"""Reading options that apply to a table with known headers: a site's saved answers, or a published layout."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from core.clinical.visits import SCAN_FIELDS
from core.tables.header_mapping import normalize_header
from core.tables.options import IGNORE, ReadOptions

_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Profile:
    name: str
    options: ReadOptions
    header_sets: tuple[frozenset[str], ...]
    """The normalised headers of each table that it was saved from."""
    allows_other_headers: bool = False

    def matches(self, headers: Iterable[str]) -> bool:
        """Column order, letter case and punctuation do not matter."""
        header_set = to_header_set(headers)
        return any(
            expected <= header_set if self.allows_other_headers else expected == header_set
            for expected in self.header_sets
        )


def to_header_set(headers: Iterable[str]) -> frozenset[str]:
    return frozenset(normalize_header(header) for header in headers) - {""}


def encode_profile(profile: Profile) -> dict[str, Any]:
    options = profile.options
    return {
        "version": _FORMAT_VERSION,
        "name": profile.name,
        "headers": [sorted(header_set) for header_set in profile.header_sets],
        "sheet": options.sheet,
        "column": options.column,
        "value": options.value,
        "missing": options.missing,
        "encoding": options.encoding,
        "her2-numbers": options.her2_numbers,
        "receptor-numbers": options.receptor_numbers,
        "size-unit": options.size_unit,
        "decimal": options.decimal,
        "drug-columns": options.drug_columns,
        "outcome-order": options.outcome_order,
        "id-prefix": options.id_prefix,
    }


def decode_profile(stored: Mapping[str, Any]) -> Profile:
    """Raises ValueError, KeyError or TypeError unless `stored` is a profile of this format version."""
    if stored["version"] != _FORMAT_VERSION:
        raise ValueError(f"Profile format version must be {_FORMAT_VERSION}, got {stored['version']}.")
    options = ReadOptions(
        sheet=tuple(stored["sheet"]),
        column=tuple((header, role) for header, role in stored["column"]),
        value=tuple((header, raw, meaning) for header, raw, meaning in stored["value"]),
        missing=tuple(stored["missing"]),
        encoding=stored["encoding"],
        her2_numbers=stored["her2-numbers"],
        receptor_numbers=stored["receptor-numbers"],
        size_unit=stored["size-unit"],
        decimal=stored["decimal"],
        drug_columns=stored.get("drug-columns"),
        outcome_order=stored["outcome-order"],
        id_prefix=stored["id-prefix"],
    )
    return Profile(stored["name"], options, tuple(map(frozenset, stored["headers"])))


def _build_layout(name: str, headers: str, options: ReadOptions) -> Profile:
    return Profile(name, options, (to_header_set(headers.split()),), allows_other_headers=True)


_INTACT_OVARIES = "since LMP AND no prior bilateral ovariectomy AND not on estrogen replacement)"
_ISPY2_MENOPAUSE = {
    f"Premenopausal(<6 months {_INTACT_OVARIES}": "pre",
    f"Premenopausal(< 6 months {_INTACT_OVARIES}": "pre",
    f"Perimenopausal(6-12 months {_INTACT_OVARIES}": "unknown",
    f"Perimenopausal (6-12 months {_INTACT_OVARIES}": "unknown",
    "Postmenopausal (prior bilateral ovariectomy OR > 12 months since LMP with no prior hysterectomy)": "post",
    "Above categories not applicable AND Age < 50": "unknown",
    "Above categories not applicable AND Age > 50": "unknown",
}
BUILT_IN_PROFILES = (
    _build_layout(
        "NeoResponse export",
        "patient_id status prediction model epsilon tau",
        ReadOptions(size_unit="mm", receptor_numbers="percent", decimal="point"),
    ),
    _build_layout(
        "I-SPY 2 clinical data",
        "Patient_ID Arm HR HER2 MP pCR Age_at_Screening menopausal_status",
        ReadOptions(
            column=(("Arm", "regimen"), ("MP", IGNORE)),
            value=tuple(("menopausal_status", raw, meaning) for raw, meaning in _ISPY2_MENOPAUSE.items()),
            her2_numbers="status",
        ),
    ),
    _build_layout(
        "I-SPY 2 MRI measurements",
        "CLINICAL-TRIAL-SUBJECT-ID VOLUME_TUM_BLU_V10 SPHERICITY_T0 LD_T0",
        ReadOptions(
            column=tuple(
                pair
                for number, fields in enumerate(SCAN_FIELDS.values())
                for pair in ((f"LD_T{number}", fields.size), (f"VOLUME_TUM_BLU_V{number + 1}0", fields.volume))
            ),
            size_unit="cm",
        ),
    ),
    _build_layout(
        "Chicago annotations",
        "Patient Slide T N M HER2 HR Arm Grade pCR",
        ReadOptions(column=(("Arm", "regimen"),), value=(("Arm", "Other", "unknown"),)),
    ),
)
