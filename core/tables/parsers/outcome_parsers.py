"""Parsers for the columns that record the response at surgery."""

import re

from core.clinical.field_spec import FieldValues
from core.clinical.outcomes import OUTCOME_LABELS, PATHOLOGIC_OUTCOMES, to_binary_outcome
from core.clinical.pathology import RCB_CLASSES
from core.tables.parsers.cells import is_numeric_text, is_unknown_text
from core.tables.parsers.column import Column, Token, TokenParser
from core.tables.parsers.phrases import CODE_PREFIX, NO, YES, UnknownCodeError, Vocabulary

_OUTCOME_PATTERNS = {
    "pcr": r"pcr|pathologic(al)? complete response",
    "early": r"early([- ]stage)?",
    "advanced": r"advanced([- ]stage)?",
    "residual": r"(non?|not)[- _]?pcr|residual( disease)?|rd",
}
_RCB_VOCABULARY = Vocabulary(
    {rf"(rcb)?[ _-]*(class )?({index}|{name.lower()})": name for index, name in enumerate(RCB_CLASSES)}
    | {r"pcr|(rcb)?[ -]*0 ?[/(] ?pcr\)?": "0"},
    "RCB class 0, I, II or III",
)


def build_outcome_parser(column: Column) -> TokenParser:
    """A complete response is pCR only where the column shows that it comes from pathology."""
    names = set(map(_normalize_outcome, column.texts))
    is_pathologic = column.search_header("patholog") or not names.isdisjoint(PATHOLOGIC_OUTCOMES - {"pcr"})
    spellings: dict[str, str] = {}

    def parse(token: Token) -> FieldValues:
        if token.number is not None:
            return {"outcome": f"{token.number:g}"}
        name = _normalize_outcome(token.text)
        if is_pathologic and to_binary_outcome(name) == "pcr":
            return {"outcome": "pcr"}
        return {"outcome": spellings.setdefault(OUTCOME_LABELS.get(name, name), name)}

    return parse


def build_pcr_parser(column: Column) -> TokenParser:
    def parse(token: Token) -> FieldValues:
        if token.number is not None:
            # Beside a 2, a 1 is a local code and not a yes.
            if token.number not in (0, 1) or 2 in column.numbers or column.has_mapped_codes:
                raise UnknownCodeError()
            return {"pcr": "pcr" if token.number else "residual"}
        if match := re.fullmatch(f"(?:{CODE_PREFIX})?(?:({YES}|achieved)|{NO}|not achieved)", token.text):
            return {"pcr": "pcr" if match[1] else "residual"}
        if outcome := to_binary_outcome(_normalize_outcome(token.text)):
            return {"pcr": outcome}
        raise ValueError("is not yes or no")

    return parse


def build_rcb_parser(column: Column) -> TokenParser:
    holds_scores = not all(number.is_integer() for number in column.numbers)

    def parse(token: Token) -> FieldValues:
        if token.number and holds_scores:
            raise ValueError("may be the RCB score, not its class")
        return {"rcb_class": _RCB_VOCABULARY.parse(token.text if token.number is None else f"{token.number:g}")}

    return parse


def is_none_a_class(column: Column) -> bool:
    """True if the value "None" is an outcome class in `column`, False if it marks a missing value."""
    others = {_normalize_outcome(text) for text in column.texts if not is_unknown_text(text)}
    holds_codes = all(is_numeric_text(name) or re.fullmatch(f"{YES}|{NO}", name) for name in others)
    names_worst_class = any(
        name in ("residual", "advanced") or OUTCOME_LABELS.get(name) == "no response" for name in others
    )
    return not (holds_codes or names_worst_class)


def is_nr_a_class(column: Column) -> bool:
    """True if "NR" is one of at most three classes, as beside R. False if it means "not reported"."""
    return is_none_a_class(column) and sum(not is_unknown_text(text) for text in column.texts) <= 2


def _normalize_outcome(text: str) -> str:
    """One of the standard classes, or else the site's own label."""
    return next((name for name, pattern in _OUTCOME_PATTERNS.items() if re.fullmatch(pattern, text)), text)
