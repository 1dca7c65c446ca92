import gzip
import io
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.system.errors import InputError
from core.tables import AmbiguousInputError, ReadOptions, build_template, read_frame, read_patients, read_text_table
from tests.support.table_files import build_workbook, get_known_fields, get_values, read_table

ROWS = [
    ["patient_id", "age", "er", "Größe", "volume"],
    ["007", 52, "positive", 1.25, 125000],
    ["7", 41.5, "negative", -0.5, 1.234],
    ["NA", "", "positive", "", 2105.25],
]


def format_rows(rows=ROWS, separator=",", end="\n", mark="."):
    return end.join(separator.join(str(cell).replace(".", mark) for cell in row) for row in rows) + end


GERMAN_CSV = format_rows(separator=";", end="\r\n", mark=",")
TITLED_ROWS = [["Breast unit, 2024"], ["Exported by", "radiology"], [], *ROWS]
EQUIVALENT_FILES = {
    "plain": format_rows().encode(),
    "German Excel": GERMAN_CSV.encode("utf-8-sig"),
    "thousands": GERMAN_CSV.replace("125000", "125.000").replace("2105,25", "2.105,25").encode(),
    "Unicode text": format_rows(separator="\t").encode("utf-16"),
    "old Mac": format_rows(end="\r").encode(),
    "title": format_rows(TITLED_ROWS).encode(),
    "sep line": ("sep=;\n" + GERMAN_CSV).encode(),
    "empty rows": format_rows([ROWS[0], [], ROWS[1], [""] * 5, *ROWS[2:], [" "]]).encode(),
    "units": format_rows([ROWS[0], ["", "years", "", "mm", "mm3"], *ROWS[1:]]).encode(),
    "footer": format_rows([*ROWS, ["Total", 93.5, "", 0.75, 127106], ["Exported on 4 May"]]).encode(),
    "appended": format_rows([*ROWS[:2], ROWS[0], *ROWS[2:]]).encode(),
    "spaces": format_rows([[" Patient ID", "AGE ", "ER status", "Größe", "volume"], *ROWS[1:]], ", ").encode(),
    "order": format_rows([[row[2], *row[3:], row[1], row[0]] for row in ROWS]).encode(),
    "trailing separator": format_rows([[*row, ""] for row in ROWS]).encode(),
    "code fence": f"```csv\n{format_rows()}```\n".encode(),
    "compressed": gzip.compress(format_rows().encode()),
    "workbook": build_workbook(Patients=TITLED_ROWS, Notes=[["Read me"]], Empty=[]),
    "workbook with German text": build_workbook(Patients=[ROWS[0], ["007", 52, "pos", "1,25", "125.000"], *ROWS[2:]]),
}


@pytest.mark.parametrize("content", EQUIVALENT_FILES.values(), ids=EQUIVALENT_FILES)
def test_equivalent_files_give_equal_tables(content):
    table = read_table(content)
    assert get_values(table, "patient_id") == ["007", "7", "NA"]
    assert get_values(table, "age") == [52, 41.5, None]
    assert get_values(table, "er") == ["positive", "negative", "positive"]
    assert list(table.features) == ["Größe", "volume"]
    np.testing.assert_array_equal(table.features, [[1.25, 125000], [-0.5, 1.234], [np.nan, 2105.25]])
    assert not table.problems
    assert not table.feature_problems


@pytest.mark.parametrize(
    "content", [format_rows(TITLED_ROWS), build_workbook(Patients=TITLED_ROWS)], ids=["text", "workbook"]
)
def test_rows_are_numbered_as_in_a_spreadsheet(content):
    assert read_table(content).row_numbers == [5, 6, 7]


def test_ambiguous_decimal_mark_raises_until_answered():
    content = "id;volume\nA;1.234\nB;12\n"
    with pytest.raises(AmbiguousInputError, match=r"Row 2, column volume.*1\.234 or 1234.*--decimal point"):
        read_table(content)
    assert read_table(content, decimal="point").features["volume"][0] == 1.234
    assert read_table(content, decimal="comma").features["volume"][0] == 1234


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_needs_no_option(encoding):
    identifiers = ["é", "Müller-1", "Иванова", "患者1", "A–1", "😀", "≥1%"]
    content = "id,age\n" + "".join(f"{identifier},40\n" for identifier in identifiers)
    assert get_values(read_table(content.encode(encoding)), "patient_id") == identifiers


@pytest.mark.parametrize(("identifier", "encoding"), [("Müller-1", "cp1252"), ("Образец-1", "cp1251")])
@pytest.mark.parametrize("preceding_row_count", [0, 2000])
def test_other_encodings_raise_until_named(identifier, encoding, preceding_row_count):
    rows = "".join(f"P{number},50,1\n" for number in range(preceding_row_count))
    content = f"id,age,x\n{rows}{identifier},40,1\n".encode(encoding)
    with pytest.raises(AmbiguousInputError, match=f"--encoding {encoding}"):
        read_table(content)
    assert get_values(read_table(content, encoding=encoding), "patient_id")[-1] == identifier


def test_unknown_encoding_is_rejected():
    with pytest.raises(InputError, match="not a text encoding"):
        ReadOptions(encoding="hex")


def test_several_sheets_raise_until_one_is_chosen():
    content = build_workbook(Old=[["id", "age"], ["A", 40]], New=[["id", "age"], ["B", 50]])
    with pytest.raises(AmbiguousInputError) as raised:
        read_table(content)
    assert list(raised.value.choices) == ["Old", "New"]
    table = read_patients(content, options=raised.value.apply_answer(ReadOptions(), "New"))
    assert get_values(table, "patient_id") == ["B"]
    with pytest.raises(InputError, match="no sheet called Newer"):
        read_table(content, sheet=("New", "Newer"))


def test_complex_infinite_constant_and_empty_features():
    table = read_table("id,axis,flat,empty,ratio\nA,(41.5+0j),1,,inf\nB,(2e-7+1e-7j),1,,0.5\nC,3,1,,#DIV/0!\n")
    np.testing.assert_array_equal(table.features["axis"], [41.5, np.nan, 3])
    np.testing.assert_array_equal(table.features["ratio"], [np.nan, 0.5, np.nan])
    assert table.feature_problems == {
        0: {"ratio": 'Row 2, column ratio: "inf" is infinite.'},
        1: {"axis": 'Row 3, column axis: "(2e-7+1e-7j)" is a complex number.'},
        2: {"ratio": 'Row 4, column ratio: "#DIV/0!" is not a number.'},
    }
    assert table.notes == [
        "Empty columns: empty.",
        "Constant columns: flat.",
        "Partly unreadable columns: axis, ratio.",
    ]


def test_workbook_error_cells_are_reported():
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for cells in (
        ["id", "age", "outcome", "race", "ratio"],
        ["A", "#REF!", "pcr", "Asian", 1],
        ["B", "#N/A", "#VALUE!", "#NAME?", "#DIV/0!"],
        ["#REF!", 40, "early", "asian", 2],
    ):
        book.active.append(cells)
    assert book.active["B2"].data_type == "e"
    book.save(saved)
    table = read_table(saved.getvalue())
    assert table.problems == {
        0: ['Row 2, column age: "#REF!" is a spreadsheet error.'],
        2: ['Row 4, column id: "#REF!" is a spreadsheet error.'],
    }
    assert "#DIV/0!" in table.feature_problems[1]["ratio"]
    assert (get_values(table, "outcome"), get_values(table, "race")) == (
        ["pcr", None, "early"],
        ["Asian", None, "Asian"],
    )
    assert "#VALUE!" in table.notes[0]


def test_blank_and_repeated_identifiers_and_shifted_rows_block_only_their_rows():
    table = read_table("id,age,x\nA,40,1\nA,41,1\n,42,1\nB,43,5,2\nC,44,1\n")
    assert list(table.problems) == [0, 1, 2, 3]
    assert "rows 2, 3" in table.problems[0][0]
    assert "more cells" in table.problems[3][0]


@pytest.mark.parametrize("name", ["SD", "Max", "Min"])
def test_last_patient_named_like_a_statistic_is_kept(name):
    content = f"id,age\nA,40\nB,50\n{name},50\n"
    assert get_values(read_table(content), "patient_id") == ["A", "B", name]
    assert get_values(read_table(content + "Mean,46.7\nSD,5.8\nMax,50\n"), "patient_id") == ["A", "B", name]


def test_appended_clinical_table_with_reordered_columns():
    first_part = "".join(f"A{number},40,2\n" for number in range(1500))
    table = read_table(f"id,age,ct\n{first_part}ct,id,age\n3,B,50\n")
    assert (len(table), get_known_fields(table, 1500)) == (1501, {"patient_id": "B", "age": 50, "ct": 3})


def test_merged_headers_are_combined():
    rows = [["patient_id", "Clinical", "", "ER", "HER2", "", "Surgery"], ["", "age", "ct", "", "IHC", "FISH", "Grade"]]
    rows.append(["A", 54, 2, "90%", "2+", "amplified", 3])
    workbook = build_workbook(Sheet=rows, merged=["A1:A2", "B1:C1", "D1:D2", "E1:F1"])
    for content in (workbook, format_rows(rows)):
        fields = get_known_fields(read_table(content))
        assert fields.items() >= {"patient_id": "A", "age": 54, "ct": 2, "er_percent": 90, "her2": "positive"}.items()
        assert "grade" not in fields


def test_workbook_cells_are_read_as_displayed():
    rows = [["id", "ER", "PR", "size", "share"], [7, 0.9, 0.005, 3.4, 0.25]]
    formats = {"A2": "000000", "B2": "0%", "C2": "0.0%", "D2": '0.0 "cm"', "E2": "0%"}
    table = read_table(build_workbook(Sheet=rows, number_formats=formats))
    expected = {"patient_id": "000007", "er_percent": 90, "pr_percent": 0.5, "pr": "negative", "tumour_size_mm": 34}
    assert get_known_fields(table).items() >= expected.items()
    assert table.features["share"][0] == 0.25


def test_hidden_rows_are_read_and_named():
    table = read_table(build_workbook(Sheet=[["id", "age"], ["A", 40], ["B", 50]], hidden_rows=[3]))
    assert len(table) == 2
    assert "hidden in Excel are read too: row 3" in table.notes[0]


@pytest.mark.parametrize("row_count", [3, 120])
def test_frame_cells_keep_their_types(row_count):
    frame = pd.DataFrame({"patient_id": 2**60 + np.arange(row_count), "tumour_size_mm": 12.345, "x": 1.234})
    frame["y"] = np.arange(row_count, dtype="float32") / 7
    table = read_frame(frame, ReadOptions(decimal="comma"))
    assert get_values(table, "patient_id") == list(map(str, frame["patient_id"]))
    assert set(table.fields["tumour_size_mm"]) == {12.345}
    np.testing.assert_array_equal(table.features, frame[["x", "y"]])


def test_text_table_keeps_every_cell_as_text():
    content = b"\xef\xbb\xbfslide;Patient;label\n\n01;000;2\n02;000;99\n"
    options = ReadOptions(column=(("Patient", "patient_id"),), value=(("label", "2", "good"),), missing=("99", "0"))
    assert read_text_table(content, options).to_dict("index") == {
        3: {"slide": "01", "patient_id": "000", "label": "good"},
        4: {"slide": "02", "patient_id": "000", "label": ""},
    }


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (b"id,age\n", "no patients"),
        (build_template(), "no patients"),
        (b"id,age,age\nA,40,50\n", "Two columns are headed age"),
        (b"id,x,x\nA,1,2\n", "Two columns are headed x"),
        (b'id,note\nA,"open\nB,b\n', "Row 2 .* quotation mark"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\x81", "not a table"),
        (build_workbook(Patients=ROWS)[:900], "damaged"),
        (gzip.compress(format_rows().encode())[:40], "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files_raise_with_the_cause(content, reason):
    with pytest.raises(InputError, match=reason):
        read_table(content)


IRREGULAR_CELLS = ["", "NA", "nan", "inf", "1e999", " 2 ", "n.a.", "abc", "(3+0j)", "1,5", "0x10", "two\nlines"]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.dictionaries(st.integers(60, 899), st.sampled_from(IRREGULAR_CELLS), max_size=3), st.booleans())
def test_block_parser_agrees_with_row_parser(irregular, german):
    """Workbooks never use the block parser."""
    rows = [[f"P{row}", str(30 + row % 50), irregular.get(row, f"{row / 7:.5f}")] for row in range(900)]
    rows[500] = ["", "", ""] if len(irregular) == 1 else rows[500]
    frame = pd.DataFrame(rows, columns=["id", "age", "x"])
    saved = frame.to_csv(index=False, sep=";" if german else ",")
    by_block = read_table(re.sub(r"(?<=\d)\.", ",", saved) if german else saved)
    by_row = read_table(build_workbook(Sheet=[list(frame), *rows]))
    pd.testing.assert_frame_equal(by_block.to_frame(), by_row.to_frame(), check_exact=True)
    assert (by_block.row_numbers, by_block.feature_problems) == (by_row.row_numbers, by_row.feature_problems)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.text('019.,;+-%"xTe ()j<\n', max_size=6), max_size=13), max_size=4))
def test_arbitrary_cells_raise_only_input_errors(rows):
    content = format_rows(
        [["id", "age", "size", "er", "her2", "grade", "ypT", "ypN", "cTNM", "histology", "ki67", "FISH", "x"], *rows],
        "\t",
    )
    try:
        table = read_table(content)
    except InputError:
        return
    assert len(table.fields) == len(table.features) == len(table.row_numbers)
    assert not np.isinf(table.features.to_numpy()).any()
