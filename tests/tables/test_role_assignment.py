import datetime

import pytest

from core.system.errors import InputError
from core.tables import AmbiguousInputError
from tests.support.table_files import build_workbook, get_known_fields, get_values, read_table


def test_columns_can_be_mapped():
    content = "Nummer,Lebensalter,Size,age at MRI,Age (years)\nA,40,1,50,60\n"
    with pytest.raises(AmbiguousInputError, match="Which column holds Age"):
        read_table(content)
    table = read_table(content, column=(("nummer", "patient_id"), ("Lebensalter", "age"), ("Size", "ignore")))
    assert get_known_fields(table) == {"patient_id": "A", "age": 40}


@pytest.mark.parametrize("mappings", [(("A", "er"), ("A", "pr")), (("A", "er"), ("B", "er"))])
def test_conflicting_mappings_are_rejected(mappings):
    with pytest.raises(InputError, match="mapped to"):
        read_table("id,A,B\nP,pos,neg\n", column=mappings)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("N,id,Age,T stage\n1,A,54,2\n2,B,44,2\n", [None, None]),
        ("id,T,N\nA,2,1\nB,2,2\nC,2,3\nD,2,4\n", [None] * 4),
        ("id,age,N\nA,54,2\n", [None]),
        ("id,age,N\nA,54,N2\n", [2]),
        ("id,T,N\nA,2,1\nB,2,0\n", [1, 0]),
    ],
)
def test_bare_n_is_cn_only_with_evidence(content, expected):
    table = read_table(content)
    assert get_values(table, "cn") == expected
    assert "N" not in table.features
    assert (expected[0] is None) == any(note.startswith("N is not read") for note in table.notes)


def test_headers_with_another_meaning_are_not_fields():
    table = read_table("id,HR,Arm,Side,ER-,Post-treatment grade\nA,72,B,lateral,1,2\nB,80,placebo,medial,0,3\n")
    assert table.roles == {"id": "patient_id"}


def test_spanish_export():
    content = "ID;Edad;Tamaño (mm);T;N;RE;RP;HER2;Grado\n007;54;34,5;2;1;positivo;negativo;3+;3\n"
    fields = get_known_fields(read_table(content))
    assert fields.items() >= {"age": 54, "tumour_size_mm": 34.5, "ct": 2, "cn": 1, "grade": 3}.items()
    assert (fields["pr"], fields["subtype"]) == ("negative", "HR+/HER2+")


def test_age_is_computed_only_from_unambiguous_dates():
    rows = [
        ["id", "Date of birth", "Date of diagnosis"],
        ["A", datetime.date(1970, 3, 4), datetime.datetime(2026, 5, 1)],
        ["B", "24/12/1970", "2026-05-01"],
        ["C", "01/02/1970", "2026-05-01"],
        ["D", "01/09/1970", "2026-05-01"],
        ["E", "24 Mar 1970", 46143],
        ["F", 197011, "2026-05-01"],
    ]
    table = read_table(build_workbook(Sheet=rows))
    assert get_values(table, "age") == [56, 55, 56, None, 56, None]
    assert "row 5" in table.notes[-1]
    assert "1970" not in repr(table.to_record(0))


def test_any_column_is_available_for_grouping():
    table = read_table("id,cohort,Hospital,Site code\nA,one,North,3\nB,One,,4\nC,two,South,3\n").take([2, 1])
    assert table.get_column("cohort").tolist() == ["two", "one"]
    assert table.get_column("hospital").fillna("blank").tolist() == ["South", "blank"]
    assert table.get_column("site_code").tolist() == [3, 4]
    assert "South" not in repr(table.to_record(0))
    with pytest.raises(InputError, match="no column called ward"):
        table.get_column("ward")


def test_exported_results_are_not_features():
    table = read_table(
        "patient_id,status,prediction,stage1_p_pcr,model,epsilon,tau,tumour_size_mm,er_percent,version,BMI\n"
        "A,referred,,0.4,routine,0.1,1,6.5,0.5,2,22\n"
    )
    assert list(table.features) == ["BMI"]
    assert get_known_fields(table).items() >= {"tumour_size_mm": 6.5, "er": "negative"}.items()
