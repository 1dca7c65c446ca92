"""Matches an imported row to a case. Each side of a bilateral cancer is a case of its own."""

from collections.abc import Mapping

from core.cases.entities import CaseVersion
from core.clinical.text import format_sided_identifier

_SIDES = ("left", "right")


def list_candidate_ids(patient_id: str) -> list[str]:
    """Return `patient_id` without a side suffix, followed by that identifier with each side."""
    base_id = _split_identifier(patient_id)[0]
    return [base_id, *(format_sided_identifier(base_id, side) for side in _SIDES)]


def resolve_case_id(patient_id: str, laterality: str | None, saved_versions: Mapping[str, CaseVersion]) -> str | None:
    """Return the identifier of the row's case, which may be new, or None if the side is ambiguous.

    `saved_versions` must include every saved case among `list_candidate_ids(patient_id)`.
    """
    base_id, suffix_side = _split_identifier(patient_id)
    side = suffix_side or laterality
    base_version = saved_versions.get(base_id)
    base_side = base_version.record["fields"]["laterality"] if base_version else None
    has_sided_case = any(candidate in saved_versions for candidate in list_candidate_ids(base_id)[1:])
    if side not in _SIDES:
        # With equal sides, such as "bilateral" or unknown in a re-imported export, the row is the base case's own.
        return None if has_sided_case and not (base_version and base_side == side) else base_id

    sided_id = format_sided_identifier(base_id, side)
    if sided_id in saved_versions:
        return sided_id
    if base_version is None:
        return sided_id if suffix_side or has_sided_case else base_id
    if base_side in _SIDES:
        return base_id if base_side == side else sided_id
    return None if suffix_side else base_id


def _split_identifier(patient_id: str) -> tuple[str, str | None]:
    for side in _SIDES:
        if (base_id := patient_id.removesuffix(format_sided_identifier("", side))) != patient_id:
            return base_id, side
    return patient_id, None
