import pytest

from core.system.errors import InputError
from core.tables import ReadOptions, read_joined
from tests.support.table_files import get_values

RADIOMICS_CSV = b"ID,original_shape_MajorAxisLength,age\n007,30,40\n7,31,41\nNA,32,\nonly-here,33,\n"
CLINICAL_CSV = b"patient_id,age,tumour_size_mm,pcr\nNA,60,,yes\n07,50,25,no\n7,51,26,no\n007,40,27,no\n"


def test_join_matches_identifiers_exactly_and_lists_the_rest():
    table = read_joined([(RADIOMICS_CSV, "radiomics"), (CLINICAL_CSV, "clinical")])
    assert get_values(table, "patient_id") == ["007", "7", "NA"]
    assert get_values(table, "outcome") == ["residual", "residual", "pcr"]
    assert get_values(table, "tumour_size_mm") == [27, 26, 32]
    assert get_values(table, "age") == [40, None, 60]
    assert table.problems == {
        1: ["The tables disagree about Age: 41 years in row 3 of radiomics, but 51 years in row 4 of clinical."]
    }
    assert table.unmatched == {"radiomics": ["only-here"], "clinical": ["07"]}


@pytest.mark.parametrize("step", [1, -1])
def test_ish_from_another_table_settles_her2(step):
    ihc_csv = b"id,her2\nA,2+\nB,2+\nC,2+\nD,3+\nE,positive\n"
    ish_csv = b"id,ISH\nA,amplified\nB,neg\nC,pending\nD,not amplified\nE,not amplified\n"
    table = read_joined([ihc_csv, ish_csv][::step])
    assert get_values(table, "her2") == ["positive", "negative", "pending", "pending", None]
    assert list(table.problems) == [4]


def test_join_without_matches_suggests_the_prefix():
    sources = [b"id,x\nTRIAL-1,5\n", b"id,age\n1,40\n"]
    with pytest.raises(InputError, match=r"TRIAL-1.*--id-prefix"):
        read_joined(sources)
    assert get_values(read_joined(sources, ReadOptions(id_prefix="TRIAL-")), "age") == [40]


def test_ispy2_workbooks_are_read_as_published(shared_data):
    clinical_path, mri_path = sorted((shared_data / "ispy2").glob("*.xlsx"))
    clinical = read_joined([clinical_path])
    assert (len(clinical), clinical.problems, clinical.features.shape[1]) == (985, {}, 0)
    assert (clinical.fields["outcome"] == "pcr").sum() == 317
    assert (clinical.fields["subtype"] == "triple-negative").sum() == 360
    joined = read_joined([clinical_path, mri_path])
    assert (len(joined), joined.problems) == (384, {})
    assert 30 < joined.fields["tumour_size_mm"].median() < 60


def test_chicago_annotations_are_read_as_published(shared_data):
    table = read_joined([shared_data / "chicago" / "uc_anon_annotations.csv"])
    assert (len(table), (table.fields["outcome"] == "pcr").sum()) == (195, 71)
    assert table.fields["subtype"].notna().all()
    assert [list(problems) for problems in table.field_problems.values()] == [["ct"]]
