"""Drug classes, and a regimen as a set of them."""

from dataclasses import dataclass
from enum import Enum


class DrugClass(Enum):
    """Members are in display order. Each value is a label that `parse_regimen` reads back."""

    CHEMOTHERAPY = "chemotherapy"
    """The cytotoxic drugs are not named."""
    ANTHRACYCLINE = "anthracycline"
    TAXANE = "taxane"
    PLATINUM = "platinum"
    CYCLOPHOSPHAMIDE = "cyclophosphamide"
    ANTIMETABOLITE = "antimetabolite"
    MICROTUBULE_INHIBITOR = "non-taxane microtubule inhibitor"
    TROP2_CONJUGATE = "TROP2 antibody-drug conjugate"
    HER2_CONJUGATE = "HER2 antibody-drug conjugate"
    ANTI_HER2 = "anti-HER2 therapy"
    """The anti-HER2 drugs are not named."""
    TRASTUZUMAB = "trastuzumab"
    PERTUZUMAB = "pertuzumab"
    HER2_KINASE_INHIBITOR = "HER2 kinase inhibitor"
    IMMUNOTHERAPY = "immunotherapy"
    PARP_INHIBITOR = "PARP inhibitor"
    OTHER_TARGETED = "other targeted therapy"
    ENDOCRINE = "endocrine therapy"
    CDK_INHIBITOR = "CDK4/6 inhibitor"


BACKBONE_CLASSES = frozenset({DrugClass.ANTHRACYCLINE, DrugClass.TAXANE})
NAMED_ANTI_HER2_CLASSES = frozenset(
    {DrugClass.TRASTUZUMAB, DrugClass.PERTUZUMAB, DrugClass.HER2_KINASE_INHIBITOR, DrugClass.HER2_CONJUGATE}
)
_CYTOTOXIC_CLASSES = BACKBONE_CLASSES | {
    DrugClass.CHEMOTHERAPY,
    DrugClass.PLATINUM,
    DrugClass.CYCLOPHOSPHAMIDE,
    DrugClass.ANTIMETABOLITE,
    DrugClass.MICROTUBULE_INHIBITOR,
    DrugClass.TROP2_CONJUGATE,
    DrugClass.HER2_CONJUGATE,
}


@dataclass(frozen=True)
class Regimen:
    """The drug classes given before surgery, without order, doses or cycles."""

    drug_classes: frozenset[DrugClass]

    def __contains__(self, drug_class: DrugClass) -> bool:
        return drug_class in self.drug_classes

    @property
    def label(self) -> str:
        """The classes as shown to a clinician, such as "taxane + platinum + trastuzumab"."""
        return " + ".join(drug_class.value for drug_class in DrugClass if drug_class in self)

    @property
    def has_cytotoxic_drug(self) -> bool:
        return bool(self.drug_classes & _CYTOTOXIC_CLASSES)

    @property
    def has_reduced_chemotherapy(self) -> bool:
        """True unless the drugs are unnamed, or a taxane or HER2 conjugate comes with an anthracycline or platinum."""
        has_taxane = DrugClass.TAXANE in self or DrugClass.HER2_CONJUGATE in self
        has_partner = DrugClass.ANTHRACYCLINE in self or DrugClass.PLATINUM in self
        return not (DrugClass.CHEMOTHERAPY in self or (has_taxane and has_partner))

    @property
    def has_anti_her2(self) -> bool:
        return DrugClass.ANTI_HER2 in self or bool(self.drug_classes & NAMED_ANTI_HER2_CLASSES)

    @property
    def has_dual_her2_blockade(self) -> bool:
        return len(self.drug_classes & NAMED_ANTI_HER2_CLASSES) > 1

    @property
    def is_endocrine_only(self) -> bool:
        """True for endocrine therapy alone or with its usual partners, such as a CDK4/6 inhibitor."""
        partners = {DrugClass.CDK_INHIBITOR, DrugClass.OTHER_TARGETED}
        return self.drug_classes - partners == {DrugClass.ENDOCRINE} or self.drug_classes == {DrugClass.CDK_INHIBITOR}


def get_standard_regimen(her2: object) -> Regimen:
    """Return the regimen assumed for a blank: chemotherapy, with anti-HER2 therapy if `her2` is "positive"."""
    anti_her2 = {DrugClass.ANTI_HER2} if her2 == "positive" else set()
    return Regimen(frozenset({DrugClass.CHEMOTHERAPY, *anti_her2}))
