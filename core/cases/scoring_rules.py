"""Applies today's eligibility and provisional rules to a stored result, without modifying or recomputing it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from core.clinical.eligibility import EXCLUSION_MESSAGES, find_exclusions
from core.clinical.patient_table import PatientTable
from core.sequential import PatientResult

SCORING_REVISION = 2
"""Increment it when the same model and inputs give a different result, so that saved cases offer rescoring.

Revision 1, in release 0.1.0, scored ineligible patients and had no provisional flag.
"""

_ELIGIBILITY_FIELDS = ("cm", "histology", "regimen")


def apply_current_rules(result: PatientResult, fields: Mapping[str, Any], scoring_revision: int) -> PatientResult:
    """Return `result`, blocked if the patient is now ineligible, or marked provisional if the subtype is unknown."""
    if scoring_revision == SCORING_REVISION or result.status == "blocked":
        return result
    if problems := _describe_exclusions(*map(fields.get, _ELIGIBILITY_FIELDS)):
        settings = (result.model, result.model_digest, result.epsilon, result.tau)
        return PatientResult(result.patient_id, "blocked", *settings, problems=problems)
    if result.stage2 and (fields["hr"] is None or fields["her2"] in (None, "pending")):
        return replace(result, provisional=True)
    return result


@lru_cache(maxsize=256)
def _describe_exclusions(*values: Any) -> tuple[str, ...]:
    """Cached, because building a table for each row of a large worklist is slow."""
    table = PatientTable.from_records([{"fields": dict(zip(_ELIGIBILITY_FIELDS, values, strict=True))}])
    return tuple(EXCLUSION_MESSAGES[exclusion] for exclusion in find_exclusions(table.fields).get(0, ()))
