"""Generic names, brand names and abbreviations, with the drug classes that each stands for."""

from core.clinical.regimens.drug_classes import DrugClass

_NAMES_BY_CLASS = {
    DrugClass.CHEMOTHERAPY: "chemo, nac, nact, quimioterapia, chimiotherapie, chemioterapia, chemotherapie",
    DrugClass.ANTHRACYCLINE: (
        "anthracyclines, anthrazyklin, antraciclina, antraciclinas, anthra, "
        "doxorubicin, doxo, dox, adriamycin, adria, epirubicin, epi, ellence, pharmorubicin, "
        "farmorubicin, pirarubicin, pld, doxil, caelyx, myocet"
    ),
    DrugClass.TAXANE: (
        "taxanes, taxan, taxano, taxanos, paclitaxol, tax, "
        "paclitaxel, pacli, pac, ptx, taxol, nab-paclitaxel, nab-p, nab-pac, nab-ptx, abraxane, "
        "docetaxel, doce, doc, dtx, taxotere"
    ),
    DrugClass.PLATINUM: "carboplatin, carbo, cb, cbdca, paraplatin, cisplatin, cddp, platinol, lobaplatin",
    DrugClass.CYCLOPHOSPHAMIDE: "cyclo, ciclofosfamida, ciclofosfamide, cyclophosphamid, cytoxan, endoxan, cpa",
    DrugClass.ANTIMETABOLITE: (
        "fluorouracil, 5-fluorouracil, 5-fu, adrucil, capecitabine, cape, xeloda, gemcitabine, gemzar, "
        "methotrexate, mtx, capecitabin, fluorouracilo"
    ),
    DrugClass.MICROTUBULE_INHIBITOR: "eribulin, halaven, vinorelbine, navelbine, ixabepilone, ixempra",
    DrugClass.TROP2_CONJUGATE: (
        "sacituzumab, sacituzumab govitecan, trodelvy, datopotamab, datopotamab deruxtecan, dato-dxd, datroway"
    ),
    DrugClass.HER2_CONJUGATE: (
        "t-dm1, t-dm-1, trastuzumab emtansine, ado-trastuzumab, ado-trastuzumab emtansine, kadcyla, t-dxd, ds-8201, "
        "trastuzumab deruxtecan, fam-trastuzumab, fam-trastuzumab deruxtecan, enhertu"
    ),
    DrugClass.ANTI_HER2: "anti-her2, her2-targeted, her2-directed, her2 blockade",
    DrugClass.TRASTUZUMAB: (
        "tras, trast, tmab, herceptin, herceptin hylecta, kanjinti, ogivri, herzuma, ontruzant, trazimera, zercepac"
    ),
    DrugClass.PERTUZUMAB: "pertuz, perjeta",
    DrugClass.HER2_KINASE_INHIBITOR: "lapatinib, tykerb, tyverb, neratinib, nerlynx, tucatinib, tukysa, pyrotinib",
    DrugClass.IMMUNOTHERAPY: (
        "pembrolizumab, pembro, keytruda, atezolizumab, atezo, tecentriq, durvalumab, durva, imfinzi, nivolumab, "
        "opdivo, cemiplimab, camrelizumab, toripalimab, checkpoint inhibitor, immune checkpoint inhibitor, ici, "
        "anti-pd-1, anti-pd-l1"
    ),
    DrugClass.PARP_INHIBITOR: "parpi, olaparib, lynparza, talazoparib, talzenna, niraparib, veliparib, abt-888",
    DrugClass.OTHER_TARGETED: (
        "bevacizumab, bev, avastin, everolimus, afinitor, alpelisib, capivasertib, trebananib, amg-386, ganitumab, "
        "ganetespib, mk-2206"
    ),
    DrugClass.ENDOCRINE: (
        "endocrine, hormone, hormonal, hormonotherapy, hormonoterapia, hormonotherapie, letrozol, anastrozol, "
        "exemestan, net, tamoxifen, tam, nolvadex, toremifene, aromatase inhibitor, "
        "aromatase inhibitors, ai, letrozole, femara, anastrozole, anastrazole, arimidex, exemestane, aromasin, "
        "fulvestrant, faslodex, goserelin, zoladex, leuprolide, leuprorelin, lupron, triptorelin, ofs, "
        "ovarian suppression, ovarian function suppression"
    ),
    DrugClass.CDK_INHIBITOR: "cdk4/6, cdk4/6i, palbociclib, ibrance, ribociclib, kisqali, abemaciclib, verzenio",
}

_A, _T, _C, _F = DrugClass.ANTHRACYCLINE, DrugClass.TAXANE, DrugClass.CYCLOPHOSPHAMIDE, DrugClass.ANTIMETABOLITE
_CB, _H, _P = DrugClass.PLATINUM, DrugClass.TRASTUZUMAB, DrugClass.PERTUZUMAB
_COMBINATIONS = {
    "ac, ec": {_A, _C},
    "fac, fec, caf, cef": {_F, _A, _C},
    "cmf": {_C, _F},
    "tac, tec, dac, dec, act, ect, acd, ecd, etc, epc": {_T, _A, _C},
    "fect, fecd, tfac, tfec": {_T, _F, _A, _C},
    "ad, ed, ta, te": {_A, _T},
    "xt": {_T, _F},
    "tcb, dcb, pcb, cbt, cbd, cbp, tcarbo, carbotaxol": {_T, _CB},
    "th, dh": {_T, _H},
    "thp, dhp, tph, php": {_T, _H, _P},
    # Beside trastuzumab, the C of these abbreviations is carboplatin.
    "tch, dch, pch, tcbh": {_T, _CB, _H},
    "tchp, tcph, dchp, pchp, tcbhp, dcbhp, pcbhp, ptch": {_T, _CB, _H, _P},
    "acth, ecth": {_A, _C, _T, _H},
    "acthp, ecthp": {_A, _C, _T, _H, _P},
    "hp, phesgo, dual blockade, dual her2 blockade, dual anti-her2": {_H, _P},
    "keynote-522, kn-522": {_T, _CB, _A, _C, DrugClass.IMMUNOTHERAPY},
    "neopact": {_T, _CB, DrugClass.IMMUNOTHERAPY},
    # Supportive drugs are recognised and belong to no class.
    "g-csf, filgrastim, pegfilgrastim, neulasta, neupogen, zoledronic acid, zoledronate": set[DrugClass](),
}

DRUG_CLASSES_BY_NAME: dict[str, frozenset[DrugClass]] = {
    **{drug_class.value.lower(): frozenset({drug_class}) for drug_class in DrugClass},
    **{name: frozenset({drug_class}) for drug_class, names in _NAMES_BY_CLASS.items() for name in names.split(", ")},
    **{name: frozenset(classes) for names, classes in _COMBINATIONS.items() for name in names.split(", ")},
    **{letter: frozenset({drug_class}) for letter, drug_class in zip("aetdfh", (_A, _A, _T, _T, _F, _H), strict=True)},
    "at": frozenset({_A, _T}),
}
"""A space or hyphen in a name matches a space, a hyphen or nothing."""

MIN_INFLECTED_NAME_LENGTH = 9
"""A name of this length may end in an extra a, e or o, as in doxorubicina, doxorubicine and carboplatino."""

CONTEXT_DEPENDENT_NAMES = ("p", "c", "tc", "dc", "pc", "ph")
"""P is paclitaxel or pertuzumab; C is cyclophosphamide or carboplatin. The parser resolves them."""

AMBIGUOUS_NAMES = ("et", "tp", "ct", "ht")
"""Abbreviations with two common meanings, such as ET: endocrine therapy, or epirubicin with a taxane."""

UPPERCASE_NAMES = frozenset({"a", "at", "etc"})
"""English words, which name drugs only in upper case."""
