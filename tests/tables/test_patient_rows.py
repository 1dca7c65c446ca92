from core.tables import read_joined
from tests.support.table_files import get_known_fields, get_values, read_table

BILATERAL_CSV = "id,laterality,age\nA,left,50\nA,right,50\nB,left,60\nB,left,60\n"


def test_left_and_right_rows_do_not_block_each_other():
    table = read_table(BILATERAL_CSV)
    assert get_values(table, "patient_id") == ["A (left)", "A (right)", "B", "B"]
    assert list(table.problems) == [2, 3]


def test_join_matches_a_bilateral_patient_by_side():
    table = read_joined([BILATERAL_CSV.encode(), b"id,side,er\nA,R,negative\n"])
    assert (get_values(table, "patient_id"), get_values(table, "er")) == (["A (right)"], ["negative"])


def test_redcap_events_are_merged_and_late_events_give_only_the_outcome():
    table = read_table(
        "record_id,redcap_event_name,age,tumor_size_mm,her2,grade,pcr,BMI,baseline_complete\n"
        "1,baseline_arm_1,44,28,2+,,,22,2\n"
        "2,baseline_arm_1,50,30,,NASK,,,2\n"
        "1,biopsy_arm_1,,,negative,,,,\n"
        "1,surgery_arm_1,,11,,1,no,19,\n"
        "2,biopsy_arm_1,51,,,,,,\n"
    )
    expected = {"age": 44, "tumour_size_mm": 28, "her2": "negative", "her2_ihc": "2+", "outcome": "residual"}
    assert get_known_fields(table) == {"patient_id": "1", **expected}
    assert table.features.fillna(0).to_dict("list") == {"BMI": [22, 0]}
    assert table.problems == {1: ["This patient's rows 3, 6 disagree about Age."]}
