import pandas as pd
import pytest

from core.sequential import get_class_label
from core.sequential.training.cohort import Cohort
from core.system.errors import InputError
from core.tables import AmbiguousInputError, ReadOptions, read_frame, read_joined
from tests.support.table_files import get_values, read_column, read_table


def build_cohort(header, cells, **options):
    frame = pd.DataFrame({header: cells * 30}).assign(age=lambda rows: 30 + rows.index % 41)
    return Cohort.from_table(read_frame(frame, ReadOptions(**options)), "routine")


def test_outcome_is_derived_from_yp_stage():
    table = read_table("id,ypT,ypN,ypM\nA,ypTis,ypN0,\nB,T1c,N1mi,M0\nC,2,1,0\nD,ypTX,0,\nE,0,0,1\nF,2,x,\n")
    assert get_values(table, "outcome") == ["pcr", "early", "advanced", None, "advanced", "residual"]
    assert table.features.empty


def test_columns_are_merged_row_by_row_and_conflicts_are_named():
    table = read_table(
        "id,outcome,pCR,ypT,ypN\nA,pcr,,,\nB,,,2,1\nC,residual,no,1,0\nD,pcr,no,,\nE,early,,3,2\nF,,yes,2,\n"
    )
    assert get_values(table, "outcome") == ["pcr", "advanced", "early", None, None, None]
    assert "disagree in rows 5, 6, 7" in table.notes[-1]
    assert not table.problems


def test_outcomes_of_joined_tables_are_merged():
    table = read_joined([b"id,pCR\nA,no\nB,yes\nC,yes\n", b"id,ypT,ypN\nC,,\nB,2,0\nA,1,0\n"])
    assert get_values(table, "outcome") == ["early", None, "pcr"]
    assert "disagree in row 3" in table.notes[-1]
    assert not table.problems


def test_pathology_takes_precedence_over_unmapped_response():
    content = "id,Response,pCR\nA,Complete response,no\nB,Partial response,no\nC,Complete response,\n"
    table = read_table(content)
    assert get_values(table, "outcome") == ["residual", "residual", None]
    assert "disagrees with the outcome in row 2" in table.notes[-1]
    assert get_values(read_table(content, column=(("Response", "outcome"),)), "outcome")[0] == "complete response"


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("Response", ["Complete", "Partial", "None"], ["complete", "partial", "none"]),
        ("Pathologic response", ["Complete", "Partial", "None"], ["pcr", "partial", "none"]),
        ("pCR", ["Complete", "Partial", "None"], ["pcr", "residual", "residual"]),
        ("pCR", ["yes", "no", "None"], ["pcr", "residual", None]),
        ("outcome", ["pcr", "early", "advanced", "None"], ["pcr", "early", "advanced", None]),
        ("outcome", ["Responder", "Non-responder", "None"], ["responder", "non-responder", None]),
    ],
)
def test_none_is_a_class_only_where_the_scale_needs_it(header, cells, expected):
    table = read_column(header, cells)
    assert get_values(table, "outcome") == expected
    assert '"None" is read as' in table.notes[0]


@pytest.mark.parametrize(
    ("header", "worst_first", "order", "labels"),
    [
        ("outcome", ["Non-responder", "Responder"], "", ["response", "no response"]),
        ("outcome", ["no", "Yes"], "", ["response", "no response"]),
        ("Response", [0, 1], "", ["response", "no response"]),
        ("outcome", [1, 0], "0, 1", ["response", "no response"]),
        ("outcome", ["None", "Partial", "Complete"], "", ["complete response", "partial response", "no response"]),
        ("outcome", ["A", "C", "B"], "B,C,A", ["good response", "intermediate response", "poor response"]),
    ],
)
def test_classes_are_ordered_best_first_and_labelled(header, worst_first, order, labels):
    cohort = build_cohort(header, worst_first, outcome_order=order)
    assert list(map(get_class_label, cohort.classes)) == labels
    assert cohort.sample.labels[: len(labels)].tolist() == list(range(len(labels)))[::-1]


def test_ambiguous_order_raises_only_when_outcome_is_needed():
    assert get_values(read_column("outcome", ["1", "0"]), "outcome") == [None, None]
    with pytest.raises(AmbiguousInputError, match='--outcome-order "1,0" or --outcome-order "0,1"'):
        build_cohort("outcome", [1, 0])
    with pytest.raises(InputError, match="each value of outcome once"):
        build_cohort("outcome", [1, 0], outcome_order="2,1")


def test_too_many_classes_are_named_with_their_counts():
    with pytest.raises(InputError, match=r'has 4: "pcr" \(60\).*"ealry" \(30\)'):
        build_cohort("outcome", ["pcr", "pcr", "early", "advanced", "ealry"])


def test_unstaged_patients_are_excluded_or_make_outcome_binary():
    few = build_cohort("outcome", ["pcr", *["early", "advanced"] * 3, "residual"])
    assert (few.classes, len(few.sample)) == (("pcr", "early", "advanced"), 210)
    assert "Row 9 has residual disease of unknown stage" in few.exclusion_notes[0]
    many = build_cohort("outcome", ["pcr", "early", "advanced", "residual"])
    assert (many.classes, len(many.sample)) == (("pcr", "residual"), 120)
    assert "no stage" in many.exclusion_notes[0]


@pytest.mark.parametrize(
    ("ypt", "ypn", "expected"),
    [
        ("ypT0", "ypN0(i+)", "early"),
        ("ypTis", "0 (i+) (sn)", "early"),
        ("ypT0", "0(i-)(sn)", "pcr"),
        ("ypTX", "ypN0(i+)", "residual"),
        ("ypT4", "ypNX", "advanced"),
        ("ypT3", "", "advanced"),
        ("ypT2", "N+", "advanced"),
        ("ypT1", "positive", "residual"),
        ("ypT0", "ypNX", None),
        ("cT0", "cN0", None),
    ],
)
def test_incomplete_stages_and_isolated_tumour_cells(ypt, ypn, expected):
    assert get_values(read_table(f"id,ypT,ypN\nA,{ypt},{ypn}\n"), "outcome") == [expected]


def test_combined_yp_stage():
    assert get_values(read_column("ypTNM", ["ypT0/is ypN0", "ypT2 N1a M0"]), "outcome") == ["pcr", "advanced"]


def test_rcb_class_gives_outcome_and_is_never_a_feature():
    table = read_table("id,RCB class,RCB score\nA,0,0\nB,RCB-II,2.1\nC,3,3.9\n")
    assert get_values(table, "rcb_class") == ["0", "II", "III"]
    assert get_values(table, "outcome") == ["pcr", "residual", "residual"]
    assert table.features.shape[1] == 0
    assert get_values(read_column("RCB", ["1.375", "2", "3.2", "0.9"]), "rcb_class") == [None] * 4
