"""The outcome classes, and the words that sites use for a response."""

from collections.abc import Iterable

OUTCOMES = ("pcr", "early", "advanced")
BINARY_OUTCOMES = ("pcr", "residual")
PATHOLOGIC_OUTCOMES = frozenset((*OUTCOMES, *BINARY_OUTCOMES))

# Best response first: each class's label, and the names that it may have in a table.
_NAMES_BY_LABEL = {
    "pCR": ("pcr",),
    "complete response": ("complete response", "complete", "cr"),
    "good response": ("good response", "good", "good responder"),
    "response": ("response", "responder", "responders", "responded", "responsive", "sensitive"),
    "early-stage residual disease": ("early",),
    "partial response": ("partial response", "partial", "partial responder", "pr"),
    "intermediate response": ("intermediate response", "intermediate", "moderate"),
    "advanced residual disease": ("advanced",),
    "residual disease": ("residual",),
    "poor response": ("poor response", "poor", "poor responder", "bad"),
    "stable disease": ("stable disease", "stable", "sd"),
    "no response": (
        *("no response", "none", "resistant"),
        *(
            f"non{separator}{word}"
            for separator in ("-", " ", "_", "")
            for word in ("responder", "responders", "response")
        ),
    ),
    "progression": ("progression", "progressive disease", "pd"),
}
OUTCOME_LABELS = {name: label for label, names in _NAMES_BY_LABEL.items() for name in names}
_RANKS = {name: rank for rank, name in enumerate(OUTCOME_LABELS)}


def sort_best_first(classes: Iterable[str]) -> tuple[str, ...]:
    """Order `classes` by response. Unknown names come last, alphabetically."""
    return tuple(sorted(classes, key=lambda name: (_RANKS.get(name, len(_RANKS)), name)))


def to_binary_outcome(name: str) -> str | None:
    """`pcr` or `residual` for a class that came from pathology. None for a good response, which may be either."""
    label = OUTCOME_LABELS.get(name)
    if label in (None, "good response", "response"):
        return None
    return "pcr" if label in ("pCR", "complete response") else "residual"
