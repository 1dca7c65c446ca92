import pytest

from core.clinical.regimens import parse_regimen
from core.tables import AmbiguousInputError, ReadOptions, read_joined
from tests.support.table_files import get_values, read_table


@pytest.mark.parametrize(
    ("regimen", "header", "cell", "expected"),
    [
        ("AC-T", "Anti-HER2", "trastuzumab + pertuzumab", "AC-THP"),
        ("AC-T", "Anti-HER2 therapy", "yes", "AC-T + anti-HER2"),
        ("AC-P", "Trastuzumab", "1", "AC-TH"),
        ("TCH", "Neoadjuvant pertuzumab", "Sí", "TCHP"),
        ("AC-T then adjuvant capecitabine", "Immunotherapy", "x", "AC-T + pembrolizumab"),
    ],
)
def test_drug_that_the_regimen_lacks_is_asked_about(regimen, header, cell, expected):
    content = f"id,Chemotherapy,{header}\nA,{regimen},{cell}\n"
    with pytest.raises(AmbiguousInputError, match="--drug-columns add"):
        read_table(content)
    [added] = get_values(read_table(content, drug_columns="add"), "regimen")
    assert parse_regimen(added) == parse_regimen(expected)
    assert get_values(read_table(content, drug_columns="ignore"), "regimen") == [regimen]
    assert get_values(read_table(content, column=((header, "ignore"),)), "regimen") == [regimen]


@pytest.mark.parametrize(
    ("regimen", "header", "cell"),
    [
        ("AC-T", "Trastuzumab", "no"),
        ("AC-T", "Trastuzumab", "0"),
        ("AC-T", "Trastuzumab", ""),
        ("AC-T", "Adjuvant trastuzumab", "yes"),
        ("TCHP", "Anti-HER2", "yes"),
        ("TCHP", "Targeted therapy", "yes"),
        ("TCH", "Trastuzumab cycles", "6"),
        ("", "Trastuzumab", "yes"),
    ],
)
def test_column_that_adds_nothing_raises_no_question(regimen, header, cell):
    table = read_table(f"id,age,regimen,{header}\nA,50,{regimen},{cell}\n")
    assert get_values(table, "regimen") == [regimen or None] and not table.problems


def test_cell_that_names_no_drug_blocks_only_its_row():
    table = read_table("id,regimen,Targeted therapy\nA,AC-T,yes\nB,AC-T,no\n", drug_columns="add")
    assert table.problems == {
        0: ['Row 2, column Targeted therapy: "yes" does not say which drug is given. Write its name.']
    }


def test_drug_column_of_a_joined_table_changes_only_its_patients():
    sources = [b"id,regimen\nA,AC-T\nB,AC-T\nC,\n", b"id,Trastuzumab\nC,no\nB,yes\nA,no\n"]
    table = read_joined(sources, ReadOptions(drug_columns="add"))
    assert get_values(table, "regimen") == ["AC-T", parse_regimen("AC-TH").label, None]
    assert "Drugs in Trastuzumab are added to the regimen in row 3." in table.notes


def test_drug_column_in_a_later_row_of_the_patient_is_read():
    content = "record_id,redcap_event_name,regimen,Trastuzumab\nA,enrolment,AC-T,\nA,treatment_plan,,yes\n"
    assert get_values(read_table(content, drug_columns="add"), "regimen") == [parse_regimen("AC-TH").label]


def test_drug_column_that_is_blank_in_the_first_rows_is_read():
    rows = "".join(f"P{number},AC-T,\n" for number in range(500))
    table = read_table(f"id,regimen,Trastuzumab\n{rows}A,AC-T,yes\n", drug_columns="add")
    assert get_values(table, "regimen")[-2:] == ["AC-T", parse_regimen("AC-TH").label]
