"""Readings, value overrides and typed entries."""

import pytest

from core.clinical import Availability, list_field_specs
from core.clinical.patient_table import PatientTable, ValueReading, ValueStatus
from core.system.errors import InputError
from core.tables import AmbiguousInputError, ReadOptions, format_entry, parse_entry, read_patients
from core.tables.options import parse_value_mapping
from tests.support.table_files import get_known_fields, get_values, read_column, read_table


def apply_entries(**entries):
    table = PatientTable.from_records([{"fields": {}}])
    for name, text in entries.items():
        table = table.with_fields(0, parse_entry(name, text))
    return table


def test_reading_lists_raw_values_with_meanings_and_counts():
    [reading] = read_column("ER", ["3%", "neg", "neg", "", "odd", "2"], value=(("er", "2", "negative"),)).readings
    assert (reading.header, reading.role) == ("ER", "er")
    assert reading.values[:3] == (
        ValueReading("neg", "negative", 2, ValueStatus.READ),
        ValueReading("3%", "positive (3%)", 1, ValueStatus.READ),
        ValueReading("", "unknown", 1, ValueStatus.UNKNOWN),
    )
    assert [value.status for value in reading.values[3:]] == [ValueStatus.UNREADABLE, ValueStatus.OVERRIDDEN]


@pytest.mark.parametrize(
    "content",
    [
        "id,ER\nA,2\nB,1\nC,88\n",
        "id,ER\nA,99\nB,1\n",
        "id,menopause\nA,1\n",
        "id,HER2 FISH\nA,1.0\n",
        "id,FISH\nA,no\n",
        "id,cN\nA,1\nB,2\nC,4\n",
        "id,Nottingham grade\nA,3\nB,6\nC,8\n",
        "id,ER\nA,+\nB,-\nC,negative\n",
        "id,ER,grade\nA,+,2\nB,-,-\n",
    ],
)
def test_codes_raise_a_question(content):
    with pytest.raises(AmbiguousInputError, match="--value"):
        read_table(content)


def test_answering_each_question_maps_every_code():
    content = b"id,menopause,ER,PR,HER2\nA,2,1,2,2\nB,1,1,1,1\nC,88,88,88,88\n"
    meanings = {"1": ("pre", "negative"), "2": ("post", "positive"), "88": ("unknown",)}
    options, table = ReadOptions(), None
    for _ in range(15):
        try:
            table = read_patients(content, options=options)
            break
        except AmbiguousInputError as question:
            answer = "codes"
            if question.option == "value":
                mappings = {key: parse_value_mapping(key) for key in question.choices}
                [answer] = [key for key, (_, raw, meaning) in mappings.items() if meaning in meanings[raw]]
            options = question.apply_answer(options, answer)
    assert get_values(table, "subtype") == ["HR+/HER2+", "triple-negative", None]
    assert get_values(table, "menopause") == ["post", "pre", None]


def test_column_of_ones_is_not_positive_beside_a_coded_column():
    with pytest.raises(AmbiguousInputError, match="numbers in ER"):
        read_table("id,ER,PR\nA,1,2\n", value=(("PR", "2", "positive"),))


@pytest.mark.parametrize("row_count", [1, 1500])
def test_missing_codes_apply_to_fields_and_features_but_not_identifiers(row_count):
    rows = "".join(f"{99 + number},99,n.b.,-9.0,1\n" for number in range(row_count))
    table = read_table(f"id,age,ER,x,y\n{rows}", missing=("99", "N.B.", "-9"))
    assert get_known_fields(table) == {"patient_id": "99"}
    assert table.features.isna().sum().tolist() == [row_count, 0]


def test_value_override_maps_a_regimen_and_accepts_colons():
    mappings = tuple(map(parse_value_mapping, ["Rx: planned:Protocol 1:A=TCHP", "ER:>=1=>=1%"]))
    table = read_table("id,Rx: planned,ER\nA,Protocol 1:A,>=1\n", column=(("Rx: planned", "regimen"),), value=mappings)
    assert get_known_fields(table).items() >= {"regimen": "TCHP", "er_percent_range": "≥1%"}.items()


@pytest.mark.parametrize(
    ("mapping", "reason"), [(("PR", "1", "positive"), "no clinical column called PR"), (("ER", "1", "big"), "invalid")]
)
def test_invalid_value_override_is_rejected(mapping, reason):
    with pytest.raises(InputError, match=reason):
        read_column("ER", ["1"], value=(mapping,))


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("er", "<1%", {"er": "negative", "er_percent_range": "<1%"}),
        ("er", "0,5", {"er": "negative", "er_percent": 0.5}),
        ("er", "0/8", {"er": "negative", "er_allred": 0}),
        ("er_percent", "1", {"er": "positive", "er_percent": 1, "hr": "positive"}),
        ("tumour_size_mm", "22,5", {"tumour_size_mm": 22.5}),
        ("tumour_size_mm", "6.5 mm", {"tumour_size_mm": 6.5}),
        ("cn", "N+", {"node_status": "positive"}),
        ("ki67_percent", "1", {"ki67_percent": 1}),
        ("age", " ", {}),
    ],
)
def test_entry_uses_the_file_parsers(name, text, expected):
    assert get_known_fields(apply_entries(**{name: text})) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("er", "2"),
        ("er", "-"),
        ("her2", "1"),
        ("age", "520"),
        ("tumour_size_mm", "1,234"),
        ("tumour_size_mm", "2,5"),
        ("histology", "odd"),
    ],
)
def test_ambiguous_or_unreadable_entry_is_rejected(name, text):
    with pytest.raises(InputError, match=f'"{text}"'):
        parse_entry(name, text)


def test_entry_replaces_the_whole_report():
    table = apply_entries(her2="2+, FISH amplified").with_fields(0, parse_entry("her2", "1+"))
    assert get_known_fields(table) == {"her2": "negative", "her2_ihc": "1+"}


@pytest.mark.parametrize(
    "entries",
    [
        {"age": "54.25", "ct": "cT4d", "cn": "N+", "er": "Allred 1+2", "her2": "3+, ISH not amplified", "grade": "G2"},
        {"cn": "N0(i+)", "er": "5%, Allred 4", "pr": ">90%", "her2": "2+", "ki67_percent": "20-30%", "sex": "F"},
        {"tumour_size_mm": "0.6 cm", "er": "negative"},
        {"menopause": "post", "histology": "DCIS", "regimen": "AC-T", "her2": "2+, ISH pending", "cm": "0"},
    ],
)
def test_formatted_entries_read_back_unchanged(entries):
    fields = apply_entries(**entries).to_record(0)["fields"]
    specs = list_field_specs(Availability.PRE_BIOPSY, Availability.BIOPSY, Availability.TREATMENT)
    texts = {
        spec.name: format_entry(spec.name, fields) for spec in specs if not spec.is_derived and spec.name in entries
    }
    assert apply_entries(**texts).to_record(0)["fields"] == fields
