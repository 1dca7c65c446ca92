"""Decides which of two label values is the response, using the outcome vocabulary."""

from collections.abc import Sequence
from contextlib import suppress

from core.clinical.outcomes import OUTCOME_LABELS, sort_best_first
from core.system.errors import InputError
from core.tables import parse_entry

_TRUE_VALUES = frozenset(("1", "true", "yes", "y", "positive"))
_FALSE_VALUES = frozenset(("0", "-1", "false", "no", "n", "negative"))
_RESPONSE_LABELS = frozenset(OUTCOME_LABELS[name] for name in ("pcr", "complete", "good", "response"))
_PARTIAL_RESPONSE_LABEL = OUTCOME_LABELS["partial"]


def infer_target_value(values: Sequence[str]) -> str | None:
    """Return the one of two lowercase `values` that means response, or None if they do not say."""
    if not _FALSE_VALUES.isdisjoint(values) and (true_values := _TRUE_VALUES.intersection(values)):
        return min(true_values)
    names = [_normalize_outcome(value) for value in values]
    best_name, other_name = sort_best_first(names)
    best_label, other_label = OUTCOME_LABELS.get(best_name), OUTCOME_LABELS.get(other_name)
    # Rank alone is not enough: beside "residual", "none" may mean no response or no residual disease.
    is_response = best_label in _RESPONSE_LABELS or (best_label == _PARTIAL_RESPONSE_LABEL and other_label is not None)
    return values[names.index(best_name)] if is_response and best_label != other_label else None


def _normalize_outcome(value: str) -> str:
    """Map spellings such as "rd" and "non-pcr" to their name in the outcome vocabulary."""
    with suppress(InputError):
        return str(parse_entry("outcome", value.replace("_", " "))["outcome"] or value)
    return value
