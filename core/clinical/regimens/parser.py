"""Resolves a regimen's drug names to drug classes."""

import re
from functools import lru_cache

from core.clinical.regimens.drug_classes import BACKBONE_CLASSES, NAMED_ANTI_HER2_CLASSES, DrugClass, Regimen
from core.clinical.regimens.drug_names import DRUG_CLASSES_BY_NAME
from core.clinical.regimens.tokenizer import RegimenError, list_drug_names

_POSTOPERATIVE_CLAUSE = re.compile(
    r"(?:[,;>→]|\bthen|\bfollowed by) *(?:(?:then|followed by) )?(?:adjuvant (?=\w)|surgery\b)", re.IGNORECASE
)
_NEGATED_CLAUSE = re.compile(r"[ ,;(]+(?:no|without|w/o|sin|sem|sans|senza|ohne) ([^()]+)\)?$", re.IGNORECASE)
_DOSING = re.compile(r"[x×] ?\d|\d ?[x×]|week|cycle|mg|^w|^dd", re.IGNORECASE)


@lru_cache(maxsize=4096)
def parse_regimen(text: str) -> Regimen:
    """Return the drug classes in `text`, such as "ddAC x4 -> THP".

    Raises RegimenError, naming the token, unless the whole text is understood. A blank is an error too: the caller
    decides whether to assume `get_standard_regimen`.
    """
    text = _remove_postoperative_clause(text.strip())
    if (clause := _NEGATED_CLAUSE.search(text)) and (
        regimen := _parse_with_negation(text[: clause.start()], clause[1])
    ):
        return regimen
    return _parse_drugs(text)


def _remove_postoperative_clause(text: str) -> str:
    """Remove an ending such as "then adjuvant T-DM1", provided that it names only drugs."""
    if not (clause := _POSTOPERATIVE_CLAUSE.search(text)):
        return text
    ending = text[clause.end() :]
    if re.search(r"neo|pre", ending, re.IGNORECASE):
        return text
    names = list_drug_names(re.sub(r"(?i)\badjuvant\b", "", ending))
    # "AC-T, adjuvant chemotherapy" may say that AC-T itself follows surgery.
    has_named_drug = any(DrugClass.CHEMOTHERAPY not in DRUG_CLASSES_BY_NAME.get(name, ()) for name in names)
    return text[: clause.start()] if has_named_drug or "surgery" in clause[0].lower() else text


def _parse_with_negation(planned_text: str, negated_text: str) -> Regimen | None:
    """The planned regimen if it lacks the one negated drug anyway, as in "TCH, no pertuzumab". Otherwise None."""
    try:
        planned, negated = _parse_drugs(planned_text), _parse_drugs(negated_text)
    except RegimenError:
        return None
    is_contradicted = (
        planned.drug_classes & negated.drug_classes
        or (DrugClass.CHEMOTHERAPY in negated and planned.has_cytotoxic_drug)
        or (DrugClass.CHEMOTHERAPY in planned and negated.has_cytotoxic_drug)
        or (DrugClass.ANTI_HER2 in negated and planned.has_anti_her2)
        or (DrugClass.ANTI_HER2 in planned and negated.has_anti_her2)
    )
    return None if is_contradicted or len(list_drug_names(negated_text)) > 1 else planned


def _parse_drugs(text: str) -> Regimen:
    names = list_drug_names(text)
    drug_classes = set[DrugClass]().union(*(DRUG_CLASSES_BY_NAME.get(name, ()) for name in names))
    if "ph" in names:
        drug_classes.add(DrugClass.TRASTUZUMAB)
    if {"tc", "dc", "pc"}.intersection(names):
        drug_classes |= {DrugClass.TAXANE, _resolve_taxane_partner(names, drug_classes)}
    if "c" in names:
        drug_classes.add(_resolve_letter_c(drug_classes))
    if "p" in names or "ph" in names:
        drug_classes |= _resolve_letter_p(names.count("p") + names.count("ph"), drug_classes)
    # Without dosing, a single letter is the name of a trial arm, as in "Regimen A".
    if not drug_classes or (len("".join(names)) == 1 and not _DOSING.search(text)):
        raise RegimenError(text.strip(), "names no anticancer drug.")
    if drug_classes & BACKBONE_CLASSES:
        drug_classes.discard(DrugClass.CHEMOTHERAPY)
    if drug_classes & NAMED_ANTI_HER2_CLASSES:
        drug_classes.discard(DrugClass.ANTI_HER2)
    return Regimen(frozenset(drug_classes))


def _resolve_taxane_partner(names: list[str], drug_classes: set[DrugClass]) -> DrugClass:
    """The C of TC is cyclophosphamide, unless another part of the regimen has that drug or the regimen is TC-HP."""
    if "pc" in names or drug_classes & {DrugClass.CYCLOPHOSPHAMIDE, DrugClass.PERTUZUMAB}:
        return DrugClass.PLATINUM
    if DrugClass.TRASTUZUMAB in drug_classes and {"h", "ph"}.intersection(names):
        return DrugClass.PLATINUM
    if DrugClass.IMMUNOTHERAPY in drug_classes:
        raise _build_ambiguity_error("C", "cyclophosphamide or carboplatin")
    return DrugClass.CYCLOPHOSPHAMIDE


def _resolve_letter_c(drug_classes: set[DrugClass]) -> DrugClass:
    if DrugClass.ANTHRACYCLINE in drug_classes and DrugClass.CYCLOPHOSPHAMIDE not in drug_classes:
        return DrugClass.CYCLOPHOSPHAMIDE
    if {DrugClass.TAXANE, DrugClass.TRASTUZUMAB} <= drug_classes:
        return DrugClass.PLATINUM
    raise _build_ambiguity_error("C", "cyclophosphamide or carboplatin")


def _resolve_letter_p(count: int, drug_classes: set[DrugClass]) -> set[DrugClass]:
    """P is pertuzumab beside a HER2 antibody and a taxane, and paclitaxel where pertuzumab cannot be meant."""
    has_taxane = DrugClass.TAXANE in drug_classes
    pertuzumab_is_possible = DrugClass.PERTUZUMAB not in drug_classes and bool(
        drug_classes & {DrugClass.TRASTUZUMAB, DrugClass.HER2_CONJUGATE}
    )
    if pertuzumab_is_possible and count > 1 and not has_taxane:
        return {DrugClass.TAXANE, DrugClass.PERTUZUMAB}
    if pertuzumab_is_possible and (has_taxane or DrugClass.HER2_CONJUGATE in drug_classes):
        return {DrugClass.PERTUZUMAB}
    if not pertuzumab_is_possible and not has_taxane:
        return {DrugClass.TAXANE}
    raise _build_ambiguity_error("P", "paclitaxel, pertuzumab, pembrolizumab or platinum")


def _build_ambiguity_error(token: str, meanings: str) -> RegimenError:
    return RegimenError(token, f"may be {meanings} here. Write the drug's name.")
