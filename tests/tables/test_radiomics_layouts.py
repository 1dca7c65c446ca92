import pytest

from core.clinical.feature_blocks import FeatureSource
from core.clinical.patient_table import PatientTable
from core.tables import read_joined
from tests.support.table_files import get_values, read_table

LENGTH, MEAN = "original_shape_MajorAxisLength", "original_firstorder_Mean"


def format_slicer_export(length, mean, segment="Seg_segment_Tumour"):
    return (
        f"Image type\tFeature Class\tFeature Name\t{segment}\ndiagnostics\tVersions\tPyRadiomics\tv3.1.0\n"
        "diagnostics\tImage-original\tSize\t(256, 256, 80)\n"
        f"original\tshape\tMajorAxisLength\t{length}\noriginal\tfirstorder\tMean\t{mean}\n"
    )


SINGLE_CASE_LAYOUTS = {
    "case lines": lambda length, mean: (
        f"Case-1_Image: {length}.nii\nCase-1_{LENGTH}: {length}\nCase-1_{MEAN}: {mean}\n"
    ),
    "pairs": lambda length, mean: f"diagnostics_Versions_PyRadiomics,v3\n{LENGTH},{length}\n{MEAN},{mean}\n",
    "batch": lambda length, mean: f"Image,Mask,{LENGTH},{MEAN}\n{length}.nii,mask.nii,{length},{mean}\n",
    "Slicer": lambda length, mean: format_slicer_export(length, mean, f"Segment_{mean}"),
}


@pytest.mark.parametrize("format_case", SINGLE_CASE_LAYOUTS.values(), ids=SINGLE_CASE_LAYOUTS)
@pytest.mark.parametrize("case_count", [1, 2])
def test_appended_runs_keep_each_patients_values(format_case, case_count):
    cases = [(34.5, 7), (22, 188)][:case_count]
    table = read_table("".join(format_case(*case) for case in cases))
    assert table.features.to_dict("records") == [{LENGTH: length, MEAN: mean} for length, mean in cases]
    assert get_values(table, "tumour_size_mm") == [length for length, _ in cases]
    assert not table.problems


@pytest.mark.parametrize("first_run_size", [2, 1500])
def test_appended_run_with_reordered_columns(first_run_size):
    first_run = "".join(f"a{number}.nii,m.nii,18.5,210\n" for number in range(first_run_size))
    second_run = "".join(f"b{number}.nii,m.nii,188,22\n" for number in range(1500))
    table = read_table(f"Image,Mask,{LENGTH},{MEAN}\n{first_run}Image,Mask,{MEAN},{LENGTH}\n{second_run}")
    assert get_values(table, "tumour_size_mm") == [18.5] * first_run_size + [22] * 1500


def test_appended_run_with_more_columns():
    table = read_table(f"Image,Mask,{MEAN}\na.nii,m.nii,7\nImage,Mask,{LENGTH},{MEAN}\nb.nii,m.nii,22,8\n")
    assert (get_values(table, "tumour_size_mm"), table.features[MEAN].tolist()) == ([None, 22], [7, 8])
    assert not table.problems


def test_transposed_batch_has_a_patient_for_each_column():
    table = read_table(f",P1,P2\n{LENGTH},20.5,30\n{MEAN},7,8\noriginal_shape_Sphericity,0.5,0.6\n")
    assert (get_values(table, "patient_id"), get_values(table, "tumour_size_mm")) == (["P1", "P2"], [20.5, 30])


def test_batch_diagnostics_give_provenance_and_no_features():
    table = read_table(
        f",ID,Image,diagnostics_Versions_PyRadiomics,diagnostics_VoxelNum,{LENGTH},BMI\n"
        "0,A,a.nii,v3.0.1,1,(34.5+0j),22\n1,failed,b.nii,,,,23\n"
    )
    assert get_values(table, "tumour_size_mm") == [34.5, None]
    assert [(list(block.values), block.source) for block in table.blocks] == [
        ([LENGTH], FeatureSource("PyRadiomics", "v3.0.1")),
        (["BMI"], FeatureSource()),
    ]


def test_rows_with_different_settings_have_different_sources():
    radiomics_csv = (
        "ID;diagnostics_Versions_PyRadiomics;diagnostics_Configuration_Settings;"
        f"diagnostics_Configuration_EnabledImageTypes;{MEAN}\n"
        "A;v3.1.0;{'binWidth': 25, 'label': 1};{'Original': {}};1\n"
        "B;v3.1.0;{'binWidth': 5, 'label': 1};{'Original': {}};2\n"
        "C;v3.1.0;{'label': 2, 'binWidth': 25.0};{'Original': {}};3\n"
        "D;v3.1.0;{'binWidth': 25, 'label': 1};{'Original': {'binWidth': 1}};4\n"
        "E;;;;\n"
    )
    table = read_joined([b"id,age\nE,40\nD,41\nC,42\nB,43\nA,44\n", radiomics_csv.encode()])
    assert "3 different versions or settings" in " ".join(table.notes)
    restored = PatientTable.from_records(map(table.to_record, range(len(table))))
    for candidate in (table, restored):
        assert sorted(block.values[MEAN].tolist() for block in candidate.blocks) == [[2], [3, 1], [4]]
        assert sorted(map(sorted, candidate.find_feature_sources([MEAN]).values())) == [[1], [2, 4], [3]]


def test_segment_name_is_an_identifier_only_when_mapped():
    content = format_slicer_export(27.4, 7, "Mass").encode()
    assert not read_table(content).has_identifiers
    assert not read_joined([content, content]).has_identifiers
    assert read_table(content, column=(("Segment", "patient_id"),)).has_identifiers


def test_mirp_export():
    table = read_table("sample_name;image_study_date;morph_diam;morph_pca_maj_axis\nP1;20210304;39.2;30.1\n")
    assert (get_values(table, "patient_id"), get_values(table, "tumour_size_mm")) == (["P1"], [30.1])
    assert list(table.features) == ["morph_diam", "morph_pca_maj_axis"]


def test_typed_size_takes_precedence_and_impossible_length_blocks():
    table = read_table("id,tumour_size_mm,TumorMajorAxisLength_mm\nA,20,31\nB,,31\nC,,31000\n")
    assert get_values(table, "tumour_size_mm") == [20, 31, None]
    assert table.problems == {2: ["Row 4, column TumorMajorAxisLength_mm: 31000 is outside 1 to 300 mm."]}
