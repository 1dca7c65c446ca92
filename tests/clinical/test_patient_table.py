import json

import numpy as np
import pandas as pd
import pytest

from core.clinical import FIELDS, Availability
from core.clinical.feature_blocks import FeatureBlock, FeatureSource
from core.clinical.patient_table import PatientTable
from core.system.errors import InputError
from core.tables import write_csv
from tests.support.table_cohorts import add_feature_block
from tests.support.table_files import get_known_fields, get_values, read_table

PATIENTS_CSV = """id,age,ct,cn,er,pr,her2,tubule,nuclear,mitotic,ki67,Mean Value
007,400,cT4d,N+,<1%,0%,1+,3,3,3,20-30%,1.5
7,50,,N0(i+),Allred 8,,"3+, ISH not amplified",,,,40,inf
NA,,,,,,,,,,,2
"""


@pytest.fixture
def table():
    return read_table(PATIENTS_CSV)


def test_records_round_trip_through_json(table):
    block = FeatureBlock(
        pd.DataFrame({"score": [0.1, 0.2, 0.3]}), FeatureSource("slide", "1", "ab"), Availability.BIOPSY
    )
    table = add_feature_block(table, block)
    records = json.loads(json.dumps([table.to_record(index) for index in range(3)], allow_nan=False))
    restored = PatientTable.from_records(records)
    pd.testing.assert_frame_equal(restored.to_frame(), table.to_frame())
    assert (restored.row_numbers, restored.problems) == (table.row_numbers, table.problems)
    assert restored.feature_problems == table.feature_problems
    assert [restored_block.spec for restored_block in restored.blocks] == [
        block.spec,
        FeatureBlock(table.features[["Mean Value"]]).spec,
    ]


def test_frame_round_trips_through_csv(table):
    pd.testing.assert_frame_equal(read_table(write_csv(table.to_frame())).fields, table.fields)


def test_records_with_different_features_are_aligned_by_name():
    features = [{"a": 1.0, "b": None}, {"a": 2.0, "b": 3.0}, {}, {"c": 4.0, "a": 5.0}, {"b": 6.0, "a": 7.0}]
    table = PatientTable.from_records({"fields": {}, "features": row} for row in features)
    pd.testing.assert_frame_equal(table.features, pd.DataFrame(features, dtype=float))
    assert table.to_record(3)["features"] == {"a": 5.0, "b": None, "c": 4.0}
    compact_records = [table.to_compact_record(index) for index in range(len(table))]
    assert compact_records[3] == table.to_record(3) != compact_records[4]
    assert compact_records[3] == table.to_compact_record(3) != compact_records[4]
    pd.testing.assert_frame_equal(PatientTable.from_records(compact_records).features, table.features)


def test_field_absent_from_a_record_is_unknown():
    restored = PatientTable.from_records([{"fields": {"age": 50}}])
    assert (tuple(restored.fields), get_known_fields(restored)) == (FIELDS, {"age": 50})


def test_with_fields_returns_a_copy_with_derived_fields_and_problems_updated(table):
    changed = table.with_fields(0, {"age": 40, "er": "positive", "mitotic": 1})
    assert changed.fields.loc[0, ["age", "subtype", "grade"]].tolist() == [40, "HR+/HER2-", 2]
    assert not changed.problems
    assert get_values(changed.with_fields(0, {"mitotic": None}), "grade")[0] is None
    assert (table.fields.loc[0, "subtype"], list(table.problems)) == ("triple-negative", [0])


def test_cn_accepts_positive(table):
    assert get_known_fields(table.with_fields(2, {"cn": "positive"}), 2)["node_status"] == "positive"


@pytest.mark.parametrize("values", [{"ct": 7}, {"ct": 1.5}, {"er_percent": 101}, {"her2_ihc": "4+"}, {"shoe": 1}])
def test_invalid_values_are_rejected(table, values):
    with pytest.raises(InputError, match=r"must be|no field"):
        table.with_fields(0, values)


def test_take_reindexes_problems(table):
    taken = table.take([1, 0])
    assert (taken.row_numbers, list(taken.feature_problems), list(taken.problems)) == ([3, 2], [0], [1])


def test_features_match_regardless_of_case_and_spacing(table):
    matrix = table.get_feature_matrix(["absent", "mean_value"])
    np.testing.assert_array_equal(matrix, [[np.nan, 1.5], [np.nan, np.nan], [np.nan, 2]])
