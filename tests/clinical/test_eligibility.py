import pytest

from core.clinical.eligibility import (
    EXCLUSION_MESSAGES,
    NOTICE_MESSAGES,
    Exclusion,
    Notice,
    find_exclusions,
    find_notices,
)
from core.clinical.patient_table import PatientTable

TYPICAL_FIELDS = {"age": 50, "sex": "female", "tumour_size_mm": 30, "ct": 2, "cm": 0, "histology": "ductal"}
CASES = [
    ({"cm": 1}, Exclusion.METASTATIC),
    ({"histology": "in situ only"}, Exclusion.IN_SITU_ONLY),
    ({"histology": "benign"}, Exclusion.BENIGN),
    ({"regimen": "letrozole"}, Exclusion.ENDOCRINE_ONLY),
    ({"sex": "male"}, Notice.MALE),
    ({"age": 84}, Notice.UNUSUAL_AGE),
    ({"age": 19}, Notice.UNUSUAL_AGE),
    ({"ct": 4, "ct_suffix": "d"}, Notice.INFLAMMATORY),
    ({"laterality": "bilateral"}, Notice.BILATERAL),
    ({"ct": 1, "tumour_size_mm": 4}, Notice.SMALL_TUMOUR),
    ({"ct": 1, "tumour_size_mm": 90}, Notice.SIZE_CONTRADICTS_CT),
    ({"ct": 1, "ct_suffix": "a"}, Notice.SIZE_CONTRADICTS_CT),
    ({"ct": 3, "tumour_size_mm": 12}, Notice.SIZE_CONTRADICTS_CT),
    ({"histology": "metaplastic"}, Notice.RARE_HISTOLOGY),
    ({"er_percent": 3}, Notice.ER_LOW_POSITIVE),
    ({"er_percent_range": "1-10%"}, Notice.ER_LOW_POSITIVE),
    ({"er": "negative", "pr": "positive"}, Notice.PR_ONLY_POSITIVE),
    ({"her2_ihc": "3+", "her2_ish": "not amplified"}, Notice.HER2_DISCORDANT),
    ({"her2": "negative", "regimen": "TCHP"}, Notice.ANTI_HER2_WITHOUT_HER2),
    ({"regimen": "trastuzumab + pertuzumab"}, Notice.NO_CYTOTOXIC_DRUG),
]


def find_reasons(*patients):
    fields = PatientTable.from_records({"fields": patient} for patient in patients).fields
    return find_exclusions(fields), find_notices(fields)


@pytest.mark.parametrize(("values", "reason"), CASES)
def test_reason_applies_to_its_row_only(values, reason):
    exclusions, notices = find_reasons(TYPICAL_FIELDS, TYPICAL_FIELDS | values, {})
    assert [*exclusions.items(), *notices.items()] == [(1, [reason])]


def test_usual_patients_have_no_reason():
    variations = [{"er_percent": 0.5}, {"er_percent": 11}, {"regimen": "AC-T + letrozole"}, {"ct": 4, "ct_suffix": "b"}]
    assert find_reasons(*(TYPICAL_FIELDS | values for values in variations)) == ({}, {})


def test_every_reason_has_a_message():
    assert (set(EXCLUSION_MESSAGES), set(NOTICE_MESSAGES)) == (set(Exclusion), set(Notice))
