import pytest

from core.tables import AmbiguousInputError
from tests.support.table_files import build_workbook, get_values, read_column, read_table

POSITIVE, NEGATIVE = "positive", "negative"
IN_SITU_WORDINGS = [
    "DCIS",
    "intraductal carcinoma",
    "in situ ductal carcinoma",
    "Ductal carcinoma in situ, high grade",
    "DCIS, micropapillary type",
    "non-invasive ductal carcinoma",
    "ductal and lobular carcinoma in situ",
]
DUCTAL_WORDINGS = ["Infiltrating duct carcinoma, NOS", "IDC with lobular cancerization", "IDC + DCIS", "8500/3"]


@pytest.mark.parametrize(
    ("header", "field", "meanings"),
    [
        (
            "ER",
            "er",
            {
                "pos": POSITIVE,
                "+": POSITIVE,
                "-": NEGATIVE,
                "80%": POSITIVE,
                "<1%": NEGATIVE,
                "0 %": NEGATIVE,
                "1-10%": POSITIVE,
            },
        ),
        (
            "PgR",
            "pr",
            {"Positive (90%)": POSITIVE, "5% positive": POSITIVE, "NEG": NEGATIVE, "n/a": None, "pending": None},
        ),
        ("ER", "er", {"90": POSITIVE, "1": POSITIVE, "0.5": NEGATIVE, "0": NEGATIVE}),
        ("ER", "er", {"1": POSITIVE, "0": NEGATIVE}),
        ("ER (%)", "er", {"2": POSITIVE, "0": NEGATIVE}),
        ("ER Allred", "er", {"8": POSITIVE, "3": POSITIVE, "2": NEGATIVE}),
        (
            "HER2",
            "her2",
            {"3+": POSITIVE, "2+": "pending", "1+": NEGATIVE, "0": NEGATIVE, "1": NEGATIVE, "unknown": None},
        ),
        ("HER-2/neu", "her2", {"2+, FISH amplified": POSITIVE, "2+ (ISH neg)": NEGATIVE, "negative (1+)": NEGATIVE}),
        ("HER2", "her2", {"+++": POSITIVE, "++": "pending", "+": NEGATIVE}),
        ("HER2", "her2", {"+": POSITIVE, "-": NEGATIVE, "equivocal": "pending"}),
        (
            "ER",
            "er",
            {
                "90% strong": POSITIVE,
                "Positive, 90%, strong": POSITIVE,
                "Allred 8": POSITIVE,
                "8/8": POSITIVE,
                "Allred 2": NEGATIVE,
            },
        ),
        (
            "ER",
            "er",
            {
                "negative (<1%)": NEGATIVE,
                "Positive - 95% of cells, 3+": POSITIVE,
                "low positive": POSITIVE,
                "(-)": NEGATIVE,
            },
        ),
        (
            "ER",
            "er",
            {
                "ER-positive": POSITIVE,
                "ER-": NEGATIVE,
                "-ve": NEGATIVE,
                "0,5%": NEGATIVE,
                "90% (Allred 5+3=8)": POSITIVE,
            },
        ),
        ("HER2", "her2", {"Negative (IHC 0)": NEGATIVE, "0 (negative)": NEGATIVE, "2+, ISH not done": "pending"}),
        ("HER2", "her2", {"Equivocal (2+), FISH not amplified": NEGATIVE, "2+ (no ISH)": "pending", "IHC 3": POSITIVE}),
        (
            "HER2",
            "her2",
            {
                "HER2-negative": NEGATIVE,
                "HER2+": POSITIVE,
                "2+ FISH-": NEGATIVE,
                "2+ ISH+": POSITIVE,
                "3+/positive": POSITIVE,
            },
        ),
        ("HER2", "her2", {"3+, ISH not done": POSITIVE, "negative (3+)": "pending", "+3": POSITIVE, "0-1+": NEGATIVE}),
        ("HER2", "her2", {"1 (positive)": POSITIVE, "1 (negative)": NEGATIVE, "IHC 1": NEGATIVE}),
        ("ER", "er", {"≥1%": POSITIVE}),
        ("Histology", "histology", {"carcinoma with ductal and lobular features": "mixed"}),
        ("Size", "tumour_size_mm", {"2.5 cm x 18 mm": 25, "18mm x 2.5cm": 25, "3 x 25 mm": 25}),
        ("Histology", "histology", {"IDC, no lobular features": "ductal", "ILC without ductal component": "lobular"}),
        ("Histology", "histology", {"IDC and ILC": "mixed", "ILC with ductal carcinoma in situ": "lobular"}),
        ("Histology", "histology", {"carcinoma of no special type": "ductal", "not lobular": None}),
        ("Histology", "histology", {"IDC with mucinous features": "ductal", "medullary features": "medullary"}),
        ("HER2 IHC", "her2", {"1": NEGATIVE, "0": NEGATIVE}),
        ("HER2 positive", "her2", {"1": POSITIVE, "0": NEGATIVE}),
        ("T stage", "ct", {"cT2": 2, "T1c": 1, "t4d": 4, "3.0": 3, "Tx": None, "T1mi": 1}),
        ("cN", "cn", {"N1mi": 1, "Nx": None, "cN0": 0, "N0(i+)": 0, "3c": 3}),
        ("cM", "cm", {"M0": 0, "cM1": 1, "MX": None}),
        ("Grade", "grade", {"G3": 3, "II": 2, "grade 1": 1, "high": 3, "GX": None}),
        ("Age (years)", "age", {"52 y": 52, "41,5": 41.5}),
        ("Menopausal status", "menopause", {"Premenopausal": "pre", "post-menopausal.": "post", "peri": None}),
        ("Histology", "histology", {"IDC": "ductal", "Invasive lobular carcinoma": "lobular", "8500": None}),
        ("Tumor size", "tumour_size_mm", {"3.4 cm": 34, "28mm": 28, "2.1 x 3.3 cm": 33}),
        ("Tumour size (cm)", "tumour_size_mm", {"3.4": 34}),
        ("Size", "tumour_size_mm", {"34": 34, "28": 28, "9": 9}),
        ("Size", "tumour_size_mm", {f"{mm / 10}": mm for mm in range(15, 65, 5)}),
        ("ER", "er", {"Allred 5+3": POSITIVE, "Allred 1+2=3": NEGATIVE, "0/8": NEGATIVE, "positivo": POSITIVE}),
        ("ER", "er", {"H-score 250": POSITIVE, "negative (internal control positive)": NEGATIVE, "NASK": None}),
        ("ER", "er", {"-": None, "positive": POSITIVE, "negative": NEGATIVE}),
        ("ER", "er_percent", {"3%": 3, "Positive (90%)": 90, "<1%": None, "positive": None}),
        ("ER", "er_percent_range", {"<1%": "<1%", "91–100 %": "91-100%", "low positive": "1-10%"}),
        ("HR", "hr", {"1": POSITIVE, "0": NEGATIVE}),
        ("HER2", "her2", {"3+, FISH not amplified": "pending", "2+ FISH ratio 2.4": POSITIVE, "-": None}),
        ("HER2", "her2_ihc", {"2+, negative FISH": "2+", "Score 3+": "3+", "positive": None}),
        ("FISH", "her2_ish", {"pending": "pending", "neg": "not amplified", "not done": None, "-": None}),
        ("HER2/CEP17 ratio", "her2_ish", {"1.0": "not amplified", "3.4": "amplified"}),
        ("cT", "ct_suffix", {"cT4d": "d", "cT2(3)": "(3)", "cT4bN2aM0": "b", "inflammatory": "d", "T2": None}),
        ("cN", "node_status", {"N+": POSITIVE, "positive": POSITIVE, "N2": POSITIVE, "negative": NEGATIVE}),
        ("cN", "cn", {"N+": None, "negative": 0}),
        ("cM", "cm", {"pM1": 1, "M1 (bone)": 1}),
        ("cTNM", "cn", {"cT2 N1 M0": 1, "cT2cN3cM0": 3, "T1cN0M0": 0, "cT2 NX": None}),
        ("Age", "age", {"54 y/o": 54, "54-year-old": 54, "054Y": 54}),
        ("Grade", "grade", {"high-grade": 3, "Grade 2 (3+2+1)": 2, "Nottingham score 8": 3, "G1 (low)": 1}),
        ("Histology", "histology", dict.fromkeys(IN_SITU_WORDINGS, "in situ only")),
        ("Histology", "histology", dict.fromkeys(["atypical ductal hyperplasia", "tubular adenoma"], "benign")),
        ("Histology", "histology", {"ILC with intraductal component": "lobular", "rule out IDC": None}),
        ("Histology", "histology", dict.fromkeys(DUCTAL_WORDINGS, "ductal")),
        ("Ki-67", "ki67_percent", {"30%": 30, "45": 45, "<5%": None, "high": None}),
        ("Ki67", "ki67_percent", {"0.3": None, "0.45": None}),
        ("TILs (%)", "stils_percent", {"60": 60, "1": 1, "NR": None}),
        ("Sex", "sex", {"F": "female", "Male": "male", "2": None}),
        ("Sexo", "sex", {"H": None, "M": None}),
        ("Side", "laterality", {"L": "left", "right": "right"}),
        ("Regimen", "regimen", {"TCHP": "TCHP", "AC-T": "AC-T", "unknown": None}),
        ("pCR", "outcome", {"Yes": "pcr", "no": "residual", "1": "pcr", "": None}),
        ("Outcome", "outcome", {"pCR": "pcr", "Early": "early", "non-pCR": "residual", "Good ": "good"}),
    ],
)
def test_known_forms_are_read(header, field, meanings):
    table = read_column(header, meanings)
    assert not table.problems
    assert get_values(table, field) == list(meanings.values())


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("age", ["520"]),
        ("ct", ["ypT1"]),
        ("ct", ["N1"]),
        ("cn", ["4"]),
        ("er", ["<10%"]),
        ("er", ["120%"]),
        ("er", ["negative (80%)"]),
        ("er", ["positive?"]),
        ("er", ["positive in DCIS"]),
        ("er", ["positive <1%"]),
        ("er", ["Allred 5+3=7"]),
        ("her2", ["not overexpressed"]),
        ("her2", ["3+ in 5%"]),
        ("her2", ["2+ FISH 1.0"]),
        ("ct", ["T2-3"]),
        ("ct", ["cTis"]),
        ("cn", ["1/12"]),
        ("cm", ["M1?"]),
        ("age", [">89"]),
        ("grade", ["not high"]),
        ("grade", ["2/3"]),
        ("grade", ["Nottingham score 3"]),
        ("histology", ["DCIS, suspicious for invasion"]),
        ("regimen", ["zorblimab", "TCHP"]),
        ("tumour_size_mm", [">50"]),
        ("er", ["Allred 1"]),
        ("er", ["strong"]),
        ("er", ["not positive"]),
        ("er", ["-5%"]),
        ("er", ["90%, PR 0%"]),
        ("her2", ["4"]),
        ("her2", ["2+/3+"]),
        ("her2", ["FISH"]),
        ("her2", ["not positive"]),
        ("tumour_size_mm", ["2.5 cm x 18"]),
        ("tumour_size_mm", ["? x 3 cm"]),
        ("tumour_size_mm", ["900", "30", "30"]),
    ],
)
def test_unreadable_cell_blocks_only_its_row(header, cells):
    table = read_column(header, cells)
    assert table.problems[0][0].startswith(f'Row 2, column {header}: "{cells[0]}"')
    assert get_values(table, header)[0] is None
    assert list(table.problems) == [0]


@pytest.mark.parametrize(
    ("header", "field", "cells", "option", "readings"),
    [
        ("HER2", "her2", ["1", "0"], "her2_numbers", {"score": NEGATIVE, "status": POSITIVE}),
        ("HER2", "her2", ["1", "2", "0"], "her2_numbers", {"score": NEGATIVE, "status": POSITIVE}),
        ("Size", "tumour_size_mm", ["12", "4.5"], "size_unit", {"mm": 12, "cm": 120}),
        ("tumour_size_mm", "tumour_size_mm", ["2.5"] * 10, "size_unit", {"mm": 2.5, "cm": 25}),
        ("tumour_size_mm", "tumour_size_mm", ["6.5"], "size_unit", {"mm": 6.5, "cm": 65}),
        ("ER", "er", ["2", "8"], "receptor_numbers", {"percent": POSITIVE, "allred": NEGATIVE, "status": None}),
        ("ER", "er", ["0.8", "0"], "receptor_numbers", {"percent": NEGATIVE, "fraction": POSITIVE}),
    ],
)
def test_ambiguous_scale_raises_until_answered(header, field, cells, option, readings):
    with pytest.raises(AmbiguousInputError, match=option.replace("_", "-")):
        read_column(header, cells)
    for answer, expected in readings.items():
        assert get_values(read_column(header, cells, **{option: answer}), field)[0] == expected


def test_workbook_fractions_are_percentages():
    table = read_table(build_workbook(Sheet=[["id", "ER %"], ["A", 0.8], ["B", 0.01], ["C", 0.005], ["D", 1]]))
    assert get_values(table, "er") == [POSITIVE, POSITIVE, NEGATIVE, POSITIVE]


@pytest.mark.parametrize(
    ("numbers", "readings"),
    [
        ([0.5, 0, 0], {"percent": [NEGATIVE, NEGATIVE, NEGATIVE], "fraction": [POSITIVE, NEGATIVE, NEGATIVE]}),
        (
            [0.8, 90, 0.95, 0],
            {"percent": [NEGATIVE, POSITIVE, NEGATIVE, NEGATIVE], "mixed": [POSITIVE, POSITIVE, POSITIVE, NEGATIVE]},
        ),
    ],
)
def test_ambiguous_workbook_fraction_raises_until_answered(numbers, readings):
    content = build_workbook(Sheet=[["id", "er_percent"], *enumerate(numbers)])
    with pytest.raises(AmbiguousInputError) as raised:
        read_table(content)
    assert set(readings) <= set(raised.value.choices)
    for answer, expected in readings.items():
        assert get_values(read_table(content, receptor_numbers=answer), "er") == expected


def test_ish_settles_her2_unless_discordant():
    table = read_table("id,HER2 IHC,FISH\nA,2,amplified\nB,2,neg\nC,2,\nD,3,not amplified\n")
    assert get_values(table, "her2") == [POSITIVE, NEGATIVE, "pending", "pending"]
    assert not table.problems


def test_status_that_contradicts_its_measurement_blocks_the_row():
    table = read_table("id,ER,ER %\nA,negative,80\nB,positive,80\n")
    assert get_values(table, "er") == [None, POSITIVE]
    assert table.problems == {0: ['Row 2: "negative" in ER and "80" in ER % disagree.']}


def test_hr_that_contradicts_er_and_pr_blocks_the_row():
    table = read_table("id,HR,ER,PR\nA,negative,80%,0%\nB,positive,80%,0%\nC,positive,0%,\n")
    assert (get_values(table, "hr"), get_values(table, "er_percent")) == ([None, POSITIVE, POSITIVE], [None, 80, 0])
    assert list(table.problems) == [0]


def test_components_take_precedence_over_grade():
    table = read_table("id,tubule,nuclear,mitotic,grade\nA,3,3,3,2\nB,3,,,2\nC,1,1,1,\n")
    assert get_values(table, "grade") == [3, 2, 1]
    assert "row 2" in table.notes[0]
