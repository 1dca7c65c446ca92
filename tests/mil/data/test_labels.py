import numpy as np
import pytest

from core.mil.data.labels import read_labels
from core.system.errors import InputError
from core.tables import ReadOptions


def write_table(directory, text):
    path = directory / "table.csv"
    path.write_text(text, encoding="utf-8-sig")
    return path


def test_both_endpoints_are_derived_from_rcb_classes(tmp_path):
    classes = ["0", "RCB-I", "ii", "RCB III", "pCR", "1.0", "2", ""]
    rows = "".join(f"s{index};00{index};{name}\n" for index, name in enumerate(classes))
    path = write_table(tmp_path, f"Slide;Patient ID;RCB class\n{rows};;\n")
    residual, prognostic = read_labels(path), read_labels(path, "prognostic")
    np.testing.assert_equal(residual.rows["label"].to_numpy(), [1, 0, 0, 0, 1, 0, 0, np.nan])
    np.testing.assert_equal(prognostic.rows["label"].to_numpy(), [1, 1, 0, 0, 1, 1, 0, np.nan])
    assert (residual.target_class, prognostic.target_class) == ("pCR", "RCB 0–I")
    assert residual.rows["patient_id"].iloc[0] == "000"


@pytest.mark.parametrize(
    ("response", "other"),
    [
        ("good", "poor"),
        ("CR", "RD"),
        ("pCR", "residual disease"),
        ("pCR", "non-pCR"),
        ("pCR", "other"),
        ("Pathologic complete response", "Residual"),
        ("Complete", "Partial"),
        ("PR", "PD"),
        ("Good_Response", "Poor_Response"),
        ("Responder", "Non-responder"),
        ("responsive", "unresponsive"),
        ("responded", "stable"),
        ("sensitive", "resistant"),
        ("Yes", "No"),
        ("TRUE", "FALSE"),
        ("positive", "negative"),
    ],
)
def test_response_is_target_class(response, other, tmp_path):
    labels = read_labels(write_table(tmp_path, f"slide,patient_id,label\na,1,{other}\nb,2,{response}\n"))
    assert (labels.target_class, labels.other_class, list(labels.rows["label"])) == (response, other, [0, 1])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("A", "B"),
        ("1", "2"),
        ("benign", "malignant"),
        ("none", "residual"),
        ("CR", "complete"),
        ("PR", "ER"),
        ("RD", "x"),
    ],
)
def test_uninformative_labels_require_target(first, second, tmp_path):
    path = write_table(tmp_path, f"slide,patient_id,label\na,1,{first}\nb,2,{second}\n")
    with pytest.raises(InputError, match=f'which class responded.*--target "{first.lower()}"'):
        read_labels(path)
    assert list(read_labels(path, target=first).rows["label"]) == [1, 0]


@pytest.mark.parametrize(
    ("first", "second", "target", "expected"),
    [("1", "0", None, "class 1"), ("1.0", "0.0", None, "class 1"), ("Poor", "good", "poor", "Poor")],
)
def test_target_class_name(first, second, target, expected, tmp_path):
    labels = read_labels(write_table(tmp_path, f"slide,patient_id,label\na,1,{first}\nb,2,{second}\n"), target=target)
    assert (labels.target_class, list(labels.rows["label"])) == (expected, [1, 0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("slide,label\na,1\n", "needs the column patient_id"),
        ("slide,patient_id\na,1\n", "label or rcb_class"),
        ("slide,patient_id,label,Label\na,1,0,1\n", "column label twice"),
        ("slide,patient_id,label\n", "lists no slides"),
        ("slide,patient_id,label\na,1,0\nb,,1\n", "patient_id is blank: row 3"),
        ("slide,patient_id,label\na,1,0\n\nb,,1\n", "patient_id is blank: row 4"),
        ("slide,patient_id,label\na,1,0\na,2,1\n", "more than once: row 2, 3"),
        ("slide,patient_id,label\na,1,0\nb,2,1\nc,3,2\n", "exactly two values"),
        ("slide,patient_id,label\na,1,0\nb,1,1\n", "differ in label: row 2, 3"),
        ("slide,patient_id,label,group\na,1,0,x\nb,1,0,y\nc,2,1,y\n", "differ in group: row 2, 3"),
        ("slide,patient_id,rcb_class\na,1,0\nb,2,2.7\n", "rcb_class is not .* row 3"),
    ],
)
def test_invalid_table_is_rejected_with_cause(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_labels(write_table(tmp_path, text))


def test_pcr_column_is_the_label_and_reading_options_apply(tmp_path):
    path = write_table(tmp_path, "Patient,File,pCR\n0,a,1\n1,b,no\n2,c,9\n")
    labels = read_labels(path, options=ReadOptions(column=(("File", "slide"),), missing=("9",)))
    assert (labels.target_class, labels.other_class) == ("pCR", "residual disease")
    np.testing.assert_equal(labels.rows["label"].to_numpy(), [1, 0, np.nan])


def test_chicago_annotations_are_read_as_published(shared_data):
    labels = read_labels(shared_data / "chicago" / "uc_anon_annotations.csv")
    assert labels.rows.groupby("patient_id")["label"].first().agg(["size", "sum"]).tolist() == [195, 71]
