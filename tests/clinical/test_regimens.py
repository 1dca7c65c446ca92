import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.clinical.regimens import DrugClass, Regimen, RegimenError, get_standard_regimen, parse_regimen
from core.clinical.regimens.drug_names import DRUG_CLASSES_BY_NAME

AC_T = "anthracycline + taxane + cyclophosphamide"
FEC_T = f"{AC_T} + antimetabolite"
TCH = "taxane + platinum + trastuzumab"
THP = "taxane + trastuzumab + pertuzumab"
KEYNOTE_522 = "anthracycline + taxane + platinum + cyclophosphamide + immunotherapy"
SPELLINGS = {
    AC_T: [
        *("AC-T", "ac/t", "ACT", "EC-T", "TAC", "ddAC-T", "dd AC → wP", "ACx4-Tx4", "4AC+4T", "Tax-AC", "EC90-D100"),
        "AC \u00d74 followed by weekly paclitaxel \u00d7 12",
        "dose-dense Adriamycin® and Cytoxan, then Taxol 80 mg/m² q1w with G-CSF support",
        "4 cycles of EC -> nab-paclitaxel 125mg/m2 d1,8,15",
        "A+C\u2013T chemotherapy",
        "4 x EC + 12 x Paclitaxel",
        "AC-T then adjuvant trastuzumab",
        "AC-T, surgery, T-DM1",
        "AC-T (no Herceptin)",
        "AC x4, paclitaxel 175 mg/m2 3 h",
        "epirubicina + ciclofosfamida seguido de paclitaxel semanal",
        "4 x EC gefolgt von Paclitaxel wöchentlich",
        "EC puis Taxotère",
    ],
    FEC_T: [
        "FEC-T",
        "FEC-D",
        "fec3-d3",
        "3FEC-3D",
        "FEC100 x3 => docetaxel x3",
        "T/FAC",
        "5-FU + epirubicin + cyclo + taxotere",
    ],
    f"{FEC_T} + trastuzumab": ["FEC-T + trastuzumab", "FEC-TH", "Herceptin with FEC-D"],
    f"{AC_T} + trastuzumab + pertuzumab": ["ddAC-THP", "THP-AC", "AC-T + Phesgo", "EC-TH+P", "AC-P + HP", "AC-P+H+P"],
    f"{AC_T} + trastuzumab": ["AC-TH", "TH-AC", "AC-T + trastuzumab-anns"],
    TCH: ["TCH", "TCbH", "TC-H", "trastuzumab, carboplatin AUC 6, docetaxel", "TCH, no pertuzumab"],
    "taxane + trastuzumab": ["docetaxel e trastuzumabe", "docetaxel et trastuzumab"],
    "anthracycline + cyclophosphamide": ["AC every 14 d", "EC/21d", "AC + G-CSF d8"],
    f"{TCH} + pertuzumab": [
        "TCHP",
        "tchp x6",
        "TCH-P",
        "TCH+P",
        "TC-HP",
        "T+C+H+P",
        "Perjeta/Herceptin/carbo/Taxotere",
    ],
    THP: ["THP", "Paclitaxel + Pertuzumab + Trastuzumab", "taxane with dual HER2 blockade", "wP+HP"],
    "taxane + cyclophosphamide": ["TC", "TC x4", "docetaxel/cyclophosphamide"],
    "anthracycline + taxane": ["AT", "anthracycline- and taxane-based chemotherapy"],
    "HER2 antibody-drug conjugate": ["T-DM1", "TDM1", "T-DXd", "Enhertu", "ado-trastuzumab emtansine"],
    "HER2 antibody-drug conjugate + pertuzumab": ["T-DM1 + Pertuzumab", "T-DM1+P"],
    KEYNOTE_522: ["KEYNOTE-522", "KN522", "per Keynote 522 regimen", "pembro + carbo/taxol → AC", "TC-EC + Keytruda"],
    "taxane + platinum + PARP inhibitor": ["Paclitaxel + ABT 888 + Carboplatin"],
    "taxane + trastuzumab + other targeted therapy": [
        "Paclitaxel + MK-2206 + Trastuzumab",
        "Paclitaxel + AMG 386 + Trastuzumab",
    ],
    "taxane + HER2 kinase inhibitor": ["Paclitaxel + Neratinib"],
    "chemotherapy + anti-HER2 therapy": ["standard chemotherapy with anti-HER-2 therapy"],
}
DRUG_NAMES = st.sampled_from(
    sorted(name for name, classes in DRUG_CLASSES_BY_NAME.items() if len(name) > 3 and classes)
)
CONNECTORS = st.sampled_from([" + ", "/", ", ", " followed by ", " → ", "->", " x4 then ", " and "])


@pytest.mark.parametrize(("text", "label"), [(text, label) for label, texts in SPELLINGS.items() for text in texts])
def test_spellings_give_their_drug_classes(text, label):
    assert parse_regimen(text).label == label


@pytest.mark.parametrize(
    ("text", "token"),
    [
        ("AC-T + zorblimab", "zorblimab"),
        ("TCHQ", "TCHQ"),
        ("ddXYZ", "ddXYZ"),
        ("Other", "Other"),
        ("KEYNOTE-355", "KEYNOTE"),
        ("TCHP, no pertuzumab", "no"),
        ("AC-T, no chemo", "no"),
        ("TCH without anti-HER2", "without"),
        ("AC, no trastuzumab + paclitaxel", "no"),
        ("AC-T (adjuvant)", "adjuvant"),
        ("AC, adjuvant trastuzumab, neoadjuvant paclitaxel", "adjuvant"),
        ("AC then surgery declined", "declined"),
        ("Regimen A", "Regimen A"),
        ("DOCETAXEL E TRASTUZUMAB", "E"),
        ("TH C1-4", "C1"),
        ("TH 4c", "c"),
        ("AC + G-CSF d2", "d2"),
        ("AC-T, adjuvant chemotherapy", "adjuvant"),
        ("KEYNOTE-522 without pembrolizumab", "without"),
        ("KN522 w/o carbo", "w/o"),
        ("anthracycline-free", "free"),
        ("AC-T +/- carboplatin", "+/-"),
        ("TCHP or THP", "or"),
        ("TCHP?", "?"),
        ("adjuvant AC-T", "adjuvant"),
        ("AC x4, paclitaxel x0", "x0"),
        ("AC-T + 17", "17"),
        ("paclitaxel 9999", "9999"),
        ("letrozole at night", "at"),
        ("ET", "ET"),
        ("AC-PH", "P"),
        ("T+P", "P"),
        ("TC + pembrolizumab", "C"),
        ("A", "A"),
        ("2", "2"),
        ("weekly", "weekly"),
        ("", ""),
    ],
)
def test_error_names_the_token(text, token):
    with pytest.raises(RegimenError) as error:
        parse_regimen(text)
    assert error.value.token == token
    assert str(pickle.loads(pickle.dumps(error.value))).startswith(f'"{token}" ')


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("letrozole 2.5 mg daily", True),
        ("Endocrine therapy alone", True),
        ("AI + palbociclib", True),
        ("goserelin + tamoxifen", True),
        ("AC-T + goserelin", False),
        ("letrozole + trastuzumab", False),
    ],
)
def test_endocrine_only(text, expected):
    assert parse_regimen(text).is_endocrine_only is expected


def test_dual_blockade_needs_two_anti_her2_classes():
    texts = ["TCHP", "TH + lapatinib", "T-DM1 + pertuzumab", "TCH", "T-DM1", "TCH + anti-HER2"]
    assert [parse_regimen(text).has_dual_her2_blockade for text in texts] == [True] * 3 + [False] * 3


def test_standard_regimen_follows_her2():
    assert get_standard_regimen("positive").label == "chemotherapy + anti-HER2 therapy"
    assert {get_standard_regimen(her2).label for her2 in ("negative", "pending", None)} == {"chemotherapy"}


@pytest.mark.parametrize("drug_class", DrugClass)
def test_each_class_label_parses_to_that_class(drug_class):
    assert parse_regimen(drug_class.value) == Regimen(frozenset({drug_class}))


@given(st.lists(DRUG_NAMES, min_size=1, max_size=5), CONNECTORS, st.randoms())
def test_order_case_and_connector_do_not_matter(names, connector, random):
    regimen = parse_regimen(" + ".join(names))
    assert parse_regimen(connector.join(random.sample(names, len(names))).upper()) == regimen
    assert parse_regimen(regimen.label) == regimen
    generic = {DrugClass.CHEMOTHERAPY, DrugClass.ANTI_HER2}
    assert regimen.drug_classes - generic == set().union(*map(DRUG_CLASSES_BY_NAME.get, names)) - generic


@given(st.lists(DRUG_NAMES, max_size=4), st.from_regex(r"z[b-df-h]{2,8}", fullmatch=True), CONNECTORS, st.randoms())
def test_unknown_token_is_never_dropped(names, unknown, connector, random):
    with pytest.raises(RegimenError) as error:
        parse_regimen(connector.join(random.sample([*names, unknown], len(names) + 1)))
    assert error.value.token == unknown


@given(st.text(max_size=40) | st.text("ACTHPdwx4 +-/0", max_size=10))
def test_any_text_gives_drug_classes_or_a_regimen_error(text):
    try:
        regimen = parse_regimen(text)
    except RegimenError:
        return
    assert regimen.drug_classes
