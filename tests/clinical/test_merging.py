from itertools import permutations

import pytest

from core.clinical.derivation import derive_values
from core.clinical.merging import combine_values, merge_records, update_values
from tests.support.table_files import read_table


def get_known_values(values):
    return {name: value for name, value in values.items() if value is not None}


def import_rows(*contents):
    """The record that importing one-row tables in turn leaves."""
    first, *others = map(read_table, contents)
    record = first.to_record(0)
    for table in others:
        record = merge_records(record, table.to_record(0), table.column_fields)
    return record


@pytest.mark.parametrize(
    ("reports", "name", "expected"),
    [
        ([{"her2_ihc": "3+"}, {"her2_ish": "not amplified"}], "her2", "pending"),
        ([{"her2_ihc": "2+"}, {"her2_ish": "amplified"}, {"her2": "pending"}], "her2", "positive"),
        ([{"her2_ihc": "2+"}, {"her2": "negative"}], "her2", "negative"),
        ([{"er_percent": 0.5}, {"er_allred": 3.0}, {"pr": "negative"}], "hr", "negative"),
        ([{"cn": 2.0}, {"node_status": "positive"}], "cn", 2.0),
    ],
)
def test_result_is_independent_of_order_and_route(reports, name, expected):
    for order in permutations(reports):
        combined, conflicts = combine_values(map(derive_values, order))
        updated = {}
        for report in order:
            updated = update_values(updated, report)
        assert not conflicts
        assert get_known_values(derive_values(combined)) == get_known_values(updated)
        assert updated[name] == expected


@pytest.mark.parametrize(
    "reports",
    [
        [{"er": "negative"}, {"er_percent": 80.0}],
        [{"er_percent_range": "<1%"}, {"er_percent": 80.0}],
        [{"er_allred": 8.0}, {"er_percent": 0.0}],
        [{"hr": "negative"}, {"pr": "positive"}],
        [{"node_status": "positive"}, {"cn": 0.0}],
        [{"ct": 2.0}, {"ct": 4.0, "ct_suffix": "d"}],
    ],
)
def test_contradiction_is_a_conflict_between_peers_and_a_correction_in_sequence(reports):
    for earlier, later in permutations(reports):
        combined, conflicts = combine_values([earlier, later])
        assert conflicts
        assert not get_known_values(combined)
        assert update_values(update_values({}, earlier), later) == update_values({}, later)


def test_withdrawal_removes_what_was_derived_from_it():
    values = update_values({}, {"her2_ihc": "2+", "her2_ish": "amplified", "er_percent": 80.0})
    assert update_values(values, {"her2_ish": None})["her2"] == "pending"
    assert get_known_values(update_values(values, {"er": None, "her2": None})) == {}


def test_import_keeps_known_values_over_blank_and_pending():
    fields = import_rows("id,age,her2\nA,50,positive\n", "id,age,her2\nA,,pending\n")["fields"]
    assert (fields["age"], fields["her2"]) == (50, "positive")


def test_imported_grade_replaces_contradicting_components():
    fields = import_rows("id,tubule,nuclear,mitotic\nA,3,3,3\n", "id,grade\nA,1\n")["fields"]
    assert (fields["grade"], fields["tubule"]) == (1, None)


def test_radiomics_replace_a_measured_size_but_not_a_typed_one():
    radiomics_csv = "id,original_shape_MajorAxisLength\nA,{}\n".format
    typed = import_rows("id,tumour_size_mm\nA,20\n", radiomics_csv(31))
    assert (typed["fields"]["tumour_size_mm"], list(typed["features"].values())) == (20, [31])
    assert import_rows(radiomics_csv(31), radiomics_csv(35))["fields"]["tumour_size_mm"] == 35


def test_overwritten_feature_loses_its_saved_source():
    extracted_csv = "id,diagnostics_Versions_PyRadiomics,original_glcm_A,original_glcm_B\nA,v3,1,2\n"
    [block] = import_rows(extracted_csv, "id,original_glcm_A,original_glcm_B\nA,5,2\n")["feature_blocks"]
    assert (block["version"], block["columns"]) == ("v3", ["original_glcm_B"])


def test_blank_cell_clears_a_problem_only_in_its_own_column():
    record = import_rows("id,age,er\nA,500,odd\n", "id,ER %\nA,\n")
    assert list(record["field_problems"]) == ["age"]
