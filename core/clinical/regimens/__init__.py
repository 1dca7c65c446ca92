"""The planned regimen: from the text that clinicians write to drug classes."""

from core.clinical.regimens.drug_classes import DrugClass, Regimen, get_standard_regimen
from core.clinical.regimens.parser import parse_regimen
from core.clinical.regimens.tokenizer import RegimenError

__all__ = ["DrugClass", "Regimen", "RegimenError", "get_standard_regimen", "parse_regimen"]
