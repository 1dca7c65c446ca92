"""Random patients in random spellings, codings and layouts: the reader gives the true value, unknown or a question."""

import csv
import io
import random

import pytest

from core.tables import AmbiguousInputError
from tests.support.table_files import build_workbook, get_values, read_table

SEED_COUNT = 400
BLANKS = ["", "NA", "unknown", "-", "?", "not done", "NASK", "n/a"]
ROMAN_NUMERALS = {1: "I", 2: "II", 3: "III"}


def generate_patient(rng):
    ihc = rng.randrange(4)
    is_amplified = ihc == 3 or (ihc == 2 and rng.random() < 0.5)
    percents = {f"{name}_percent": rng.choice([0, 0, 0.5, 1, 3, 10, 40, 88, 99, 100]) for name in ("er", "pr")}
    return {
        "age": rng.randint(25, 85),
        "menopause": rng.choice(["pre", "post"]),
        "tumour_size_mm": rng.randint(12, 95),
        "ct": rng.randint(1, 4),
        "cn": rng.randrange(4),
        **percents,
        **{name: "positive" if percents[f"{name}_percent"] >= 1 else "negative" for name in ("er", "pr")},
        "her2": "positive" if is_amplified else "negative",
        "ihc": ihc,
        "grade": rng.randint(1, 3),
        "histology": rng.choice(["ductal", "lobular", "in situ only"]),
    }


def list_status_codings(name):
    pairs = [("positive", "negative"), ("Pos", "NEG"), ("+", "-"), ("positivo", "negativo"), ("+ve", "-ve"), (1, 0)]
    pairs += [("not negative", "not positive"), ("positive?", "no result, negative control")]
    return [lambda patient, pair=pair: pair[patient[name] == "negative"] for pair in pairs]


def list_receptor_codings(name):
    def get_percent(patient):
        return patient[f"{name}_percent"]

    def format_allred(patient):
        proportion = sum(get_percent(patient) >= limit for limit in (0.1, 1, 11, 34, 67))
        return f"Allred {proportion}+{2 if proportion else 0}"

    return [
        *list_status_codings(name),
        format_allred,
        lambda patient: f"{get_percent(patient)}%",
        lambda patient: f"{patient[name]} ({get_percent(patient)} %)".replace(".", ","),
        lambda patient: "<1%" if get_percent(patient) < 1 else f"≥{get_percent(patient)}%",
        lambda patient: "<10%" if get_percent(patient) < 10 else ">9%",
        lambda patient: 2 if patient[name] == "negative" else 1,
    ]


def format_her2_tests(patient):
    ish = "amplified" if patient["her2"] == "positive" else "not amplified"
    return f"2+, FISH {ish}" if patient["ihc"] == 2 else f"IHC {patient['ihc']}+"


HISTOLOGY_WORDINGS = [
    {"ductal": "IDC", "lobular": "ILC", "in situ only": "DCIS"},
    {"ductal": "IDC, no lobular features", "lobular": "ILC with DCIS", "in situ only": "intraductal carcinoma"},
    {"ductal": "not lobular", "lobular": "non-ductal", "in situ only": "ductal, no invasion"},
]
# For each field, its headers and its codings.
COLUMNS = {
    "age": (["age", "Age (years)", "Edad"], ["{age}".format_map, "{age} y/o".format_map, ">{age}".format_map]),
    "menopause": (
        ["menopause", "Menopausal status"],
        ["{menopause}menopausal".format_map, lambda patient: 1 + (patient["menopause"] == "post")],
    ),
    "tumour_size_mm": (
        ["Size", "Tumor size"],
        [
            "{tumour_size_mm} mm".format_map,
            "10 x {tumour_size_mm} mm".format_map,
            lambda patient: f"{patient['tumour_size_mm'] / 10} cm".replace(".", ","),
            lambda patient: patient["tumour_size_mm"],
            lambda patient: patient["tumour_size_mm"] / 10,
        ],
    ),
    "ct": (["cT", "T stage", "T"], ["cT{ct}".format_map, "T{ct}(m)".format_map, lambda patient: patient["ct"]]),
    "cn": (
        ["cN", "N stage", "N"],
        ["N{cn}".format_map, lambda patient: patient["cn"], lambda patient: "N+" if patient["cn"] else "N0"],
    ),
    "er": (["ER", "Estrogen receptor", "ER status"], list_receptor_codings("er")),
    "pr": (["PR", "PgR"], list_receptor_codings("pr")),
    "her2": (["HER2", "HER-2/neu"], [*list_status_codings("her2"), format_her2_tests, lambda patient: patient["ihc"]]),
    "grade": (
        ["Grade", "Grado"],
        [
            "G{grade}".format_map,
            lambda patient: ROMAN_NUMERALS[patient["grade"]],
            lambda patient: ("low", "intermediate", "high")[patient["grade"] - 1] + "-grade",
            lambda patient: f"score {2 * patient['grade'] + 2}/9",
        ],
    ),
    "histology": (
        ["Histology"],
        [lambda patient, words=words: words[patient["histology"]] for words in HISTOLOGY_WORDINGS],
    ),
}


def render_table(rng, patients):
    names = rng.sample(list(COLUMNS), rng.randint(2, len(COLUMNS)))
    blank, blank_rate = rng.choice(BLANKS), rng.choice([0, 0.2])
    columns = [["Patient ID", *(f"{number:03}" for number in range(len(patients)))]]
    for name in names:
        header, encode = map(rng.choice, COLUMNS[name])
        cells = [encode(patient) for patient in patients]
        # Beside "+", a dash that meant "not done" would be a coding with two meanings, which no reader can recover.
        can_be_blank = not (blank == "-" and ("+" in cells or "-" in cells))
        columns.append([header, *(blank if can_be_blank and rng.random() < blank_rate else cell for cell in cells)])
    rng.shuffle(columns)
    rows = [*rng.choice([[], [["Breast unit export"], []]]), *map(list, zip(*columns, strict=True))]
    if rng.random() < 0.15:
        return build_workbook(Patients=rows), names
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=rng.choice(",;\t"), quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])).writerows(
        rows
    )
    return buffer.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])), names


def test_reader_never_returns_another_value():
    read_count = cell_count = question_count = 0
    for seed in range(SEED_COUNT):
        rng = random.Random(seed)
        patients = [generate_patient(rng) for _ in range(rng.choice([1, 2, 5, 30]))]
        content, names = render_table(rng, patients)
        try:
            table = read_table(content)
        except AmbiguousInputError:
            question_count += 1
            continue
        assert get_values(table, "patient_id") == [f"{number:03}" for number in range(len(patients))], seed
        for name in COLUMNS:
            for patient, value in zip(patients, get_values(table, name), strict=True):
                assert value in (None, "pending", pytest.approx(patient[name])), (seed, name, content)
                cell_count += name in names
                read_count += value is not None
    # A reader that asked about everything, or read nothing, would satisfy the assertions above.
    assert question_count < SEED_COUNT / 2
    assert read_count > 0.7 * cell_count
