"""Cells, headers and codings from reports, registries and exports in several languages."""

import pytest

from core.system.errors import InputError
from core.tables import AmbiguousInputError, recognize_header
from tests.support.table_files import get_values, read_column, read_table

POSITIVE, NEGATIVE = "positive", "negative"


@pytest.mark.parametrize(
    ("field", "expected", "cells"),
    [
        ("er", POSITIVE, ["Quick score 8", "90% (IRS 12)", "1 - Positive", "90% intensidad fuerte", "positive (SP1)"]),
        ("er", NEGATIVE, ["IRS 0", "2, Negative", "not expressed", "menos de 1%", "négatif"]),
        ("her2", POSITIVE, ["2+ FISH amplifié", "c-erbB-2 3+", "DAKO 3+"]),
        ("her2", NEGATIVE, ["2+ FISH não amplificado", "2+, keine Amplifikation", "2+ sin amplificación"]),
        ("her2_ish", "not amplified", ["Negative (ratio 1.2, copy number 2.1)"]),
        ("ct", 2, ["T2 multifocal", "Stage IIB (T2N1M0)", "cT2N1M0 (IIB)", "T2-N1-M0"]),
        ("node_status", POSITIVE, ["N1-3", "N1 (biopsy proven)"]),
        ("grade", 3, ["grau III", "poco diferenciado", "Elston-Ellis 3", "NHG3"]),
        ("histology", "ductal", ["carcinome canalaire infiltrant", "invasiv-duktales Karzinom", "inv ductal"]),
        ("histology", "in situ only", ["carcinome canalaire in situ", "carcinoma ductal no invasivo"]),
        ("histology", "metaplastic", ["carcinoma metaplásico", "metaplastic, squamous"]),
        ("ki67_percent", 30, ["30% (high)", "High (30%)", "MIB-1: 30%", "ca. 30%"]),
        ("tumour_size_mm", 34, ["ca. 34 mm", "34 mm (MRI)", "21 by 34 mm"]),
        ("sex", "female", ["féminin", "mulher", "2 - Female"]),
        ("laterality", "left", ["li", "mama izquierda", "sx", "Left - origin of primary"]),
        ("menopause", "pre", ["prämenopausal", "pré-menopausa", "non ménopausée"]),
        ("menopause", "post", ["posmenopáusica", "ménopausée", "post (surgical)"]),
    ],
)
def test_wordings_give_their_value(field, expected, cells):
    assert get_values(read_column(field, cells), field) == [expected] * len(cells)


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("er", "IRS 2"),
        ("er", "0, positive"),
        ("er", "≮1%"),
        ("her2", "2+ FISH ratio 2.1, copy number 3.2"),
        ("ct", "IIB"),
        ("ct", "IIB (pT2 N1)"),
        ("regimen", "None"),
    ],
)
def test_undecided_cell_blocks_its_row(header, cell):
    assert list(read_column(header, [cell]).problems) == [0]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("ER", [12, 8, 2, 0]),
        ("HER2 IHC", ["+", "-"]),
        ("Grade", [0, 1, 2]),
        ("cN", [0, 2, 5, 12]),
    ],
)
def test_column_on_another_scale_raises(header, cells):
    with pytest.raises(AmbiguousInputError):
        read_column(header, cells)


def test_her2_coded_like_other_statuses_raises():
    options = {"value": (("ER", "1", "positive"), ("ER", "2", "negative"))}
    with pytest.raises(AmbiguousInputError, match="her2-numbers"):
        read_table("id,ER,HER2\nA,1,1\nB,2,2\nC,1,3\n", **options)
    assert get_values(read_table("id,ER,HER2\nA,90,1\nB,2,3\n"), "her2") == [NEGATIVE, POSITIVE]


def test_h_scores_are_not_percentages():
    table = read_column("ER", [300, 250, 8, 0])
    assert get_values(table, "er") == [POSITIVE, POSITIVE, POSITIVE, NEGATIVE]
    assert get_values(table, "er_percent") == [None] * 4


def test_node_counts_are_not_ypn_categories():
    table = read_table("id,ypT,ypN\nA,0,0\nB,1,2\nC,1,5\nD,1,12\nE,0,ypN0 (0/3)\n")
    assert get_values(table, "outcome") == ["pcr", "residual", "residual", "residual", "pcr"]


def test_m_under_sexo_is_male_only_beside_f():
    assert get_values(read_column("Sexo", ["M", "M"]), "sex") == [None, None]
    assert get_values(read_column("Sexo", ["M", "F"]), "sex") == ["male", "female"]


def test_nr_is_a_class_unless_another_label_means_no_response():
    table = read_column("Response", ["R", "NR"], outcome_order="R,NR")
    assert get_values(table, "outcome") == ["response", "no response"]
    assert get_values(read_column("Response", ["pCR", "residual", "NR"]), "outcome") == ["pcr", "residual", None]


@pytest.mark.parametrize(
    ("role", "headers"),
    [
        ("er", ["ER (biopsy)", "er_status_bx", "ER pre-NAC", "Östrogenrezeptor", "ER Status By IHC"]),
        ("her2", ["HER2 final status", "Baseline HER2"]),
        ("ct", ["TNM_CLIN_T", "Baseline T stage", "T clínico"]),
        ("age", ["age_dx", "Alter bei Diagnose"]),
        ("tumour_size_mm", ["Pre-treatment size (mm)", "Taille tumorale (mm)"]),
        (None, ["ER (surgery)", "ER pre-op", "ER post-NAC biopsy", "Ki67 post", "pT", "Baseline ER-"]),
        (None, ["Biopsy size (mm)", "Pre-menopausal", "Baseline HR", "Baseline response", "Biopsy ID"]),
    ],
)
def test_headers_give_their_role(role, headers):
    assert list(map(recognize_header, headers)) == [role] * len(headers)


def test_plain_header_beside_a_baseline_header_raises():
    with pytest.raises(AmbiguousInputError, match="Which column holds"):
        read_table("id,Tumor size (mm),Baseline tumor size (mm)\nA,12,34\n")


@pytest.mark.parametrize(
    ("group", "expected"),
    [
        *((group, None) for group in ("Post-treatment biopsy", "Mastectomy", "Cirugía", "Recurrence", "C2D1")),
        *((group, POSITIVE) for group in ("Core biopsy", "Pathologic diagnosis", "Pretreatment")),
    ],
)
def test_group_header_after_baseline_hides_the_field(group, expected):
    table = read_table(f",,{group},\nid,age,ER,PR\nA,54,positive,positive\n")
    assert get_values(table, "er") == [expected]


def test_feature_named_like_a_field_raises_until_mapped():
    content = "id,sex,Ki67,BMI\nA,1,30,22\n"
    with pytest.raises(InputError, match='--column "sex=feature"'):
        read_table(content).get_feature_matrix(["sex", "BMI"])
    table = read_table(content, column=(("sex", "feature"), ("Ki67", "feature")))
    assert table.get_feature_matrix(["sex", "Ki67", "BMI"]).tolist() == [[1, 30, 22]]
