import pytest

from core.application.entries import apply_entries, describe_value, format_editable_entry, get_field_values
from core.tables import read_patients

REPORTED_CSV = (
    "patient_id,age,menopause,tumour_size_mm,ct,cn,cm,er,pr,her2,tubule,nuclear,mitotic,histology,ki67,regimen\n"
    'A,54,post,22.5,cT4d,N+,0,"80%, Allred 8",<1%,"2+, FISH amplified",3,2,1,IDC,20-30%,TCHP\n'
)


def read_csv(text="patient_id,age\nA,50\n"):
    return read_patients(text.encode())


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("er", "<1%", "negative (<1%)"),
        ("er", "0,5", "negative (0.5%)"),
        ("er", "0/8", "negative (Allred 0)"),
        ("pr", "Allred 5+3", "positive (Allred 8)"),
        ("her2", "3+, ISH not amplified", "pending (IHC 3+, ISH not amplified)"),
        ("tumour_size_mm", "22,5 mm", "22.5 mm"),
        ("tumour_size_mm", "3 cm", "30 mm"),
        ("cn", "N+", "node-positive"),
        ("cm", "M1", "cM1"),
        ("grade", "high", "3"),
        ("ki67_percent", "20-30%", "20-30%"),
        ("stils_percent", "15", "15%"),
        ("regimen", "TCH", "taxane + platinum + trastuzumab"),
        ("age", "", "unknown"),
    ],
)
def test_entry_is_described_as_understood(name, text, expected):
    result = apply_entries(read_csv(), {name: text})
    assert not result.errors
    assert describe_value(name, get_field_values(result.patient)) == expected


@pytest.mark.parametrize(
    ("texts", "invalid_name"),
    [
        ({"er": "-"}, "er"),
        ({"er": "5", "pr": "5%"}, "er"),
        ({"regimen": "zorblimab"}, "regimen"),
        ({"histology": "purple"}, "histology"),
        ({"patient_id": " "}, "patient_id"),
        ({"ct": "cT2 N1 M0", "cn": "2"}, "ct"),
        ({"er": "90%", "hr": "negative"}, "hr"),
        ({"tubule": "1", "nuclear": "1", "mitotic": "1", "grade": "3"}, "grade"),
    ],
)
def test_unreadable_or_contradicted_entry_is_an_error(texts, invalid_name):
    assert list(apply_entries(read_csv(), texts).errors) == [invalid_name]


def test_clearing_a_derived_value_is_an_error_but_replacing_it_is_not():
    assert list(apply_entries(read_csv(REPORTED_CSV), {"grade": ""}).errors) == ["grade"]
    result = apply_entries(read_csv(REPORTED_CSV), {"grade": "3", "er": "negative"})
    fields = get_field_values(result.patient)
    assert not result.errors
    assert [fields[name] for name in ("grade", "tubule", "er_percent", "hr")] == [3, None, None, "negative"]


def test_editable_entries_read_back_as_the_same_patient():
    fields = get_field_values(read_csv(REPORTED_CSV))
    names = [*REPORTED_CSV.split("\n")[0].replace("ki67", "ki67_percent").split(","), "grade", "hr"]
    texts = {name: format_editable_entry(name, fields) for name in names}
    assert texts["her2"] == "IHC 2+, ISH amplified"
    result = apply_entries(read_csv(), texts)
    assert not result.errors
    assert get_field_values(result.patient) == fields


def test_entry_resolves_an_unreadable_cell_and_a_missing_identifier():
    patient = read_csv("age,ct\n50,huge\n")
    assert patient.problems and get_field_values(patient)["patient_id"] is None
    result = apply_entries(patient, {"ct": "unknown", "patient_id": "007"})
    assert not result.patient.problems and get_field_values(result.patient)["patient_id"] == "007"
