"""Whole-cell matching. Parsers raise ValueError with a reason that completes the sentence '"CELL" ...'."""

import re
from collections import defaultdict
from collections.abc import Mapping

from core.clinical.text import strip_accents

YES = r"y(?:es)?|true|s[iíì]|sim|ja|oui"
NO = r"no?|false|nein|non|n[aã]o"
POSITIVE = r"pos(?:iti(?:ve?|f|v[oa]s?|vi))?\.?|\+ ?ve"
NEGATIVE = r"n[eé]g(?:ati(?:ve?|f|v[oa]s?|vi))?\.?|- ?ve"
PENDING = (
    r"pending|pendi?ente|ausstehend|en attente|in corso|equivoc(?:al|o)|equivoque|dudoso|borderline|indeterminate"
    r"|awaited|requested|ordered|to follow"
)
CODE_PREFIX = r"\d ?[-,=:] ?"
"""Precedes the label in some exports, as in "2 - Female"."""
NUMBER = r"(?:\d+(?:[.,]\d+)?|\.\d+)"

_SEPARATORS = re.compile(r"(?:[\s,;:/()\[\]]|\.(?!\d))*")
# A hyphen between words, or a spaced dash that is not part of a numeric range.
_SEPARATING_DASH = re.compile(r"(?<=[a-z2])-(?=[a-z]{3})|(?<=[a-z)]) - (?=\S)|(?<=[\d%+]) - (?=[a-z(])")


class UnknownCodeError(ValueError):
    """A cell whose meaning only the site knows."""

    def __init__(self, reason: str = "is a code whose meaning the file does not give") -> None:
        super().__init__(reason)


class BlockingValueError(ValueError):
    """An unreadable cell that blocks its row even though its field usually does not."""


class Vocabulary[T]:
    """Maps a whole cell to the meaning of the first pattern that it matches."""

    def __init__(self, meanings: Mapping[str, T], expected: str) -> None:
        self._meanings = [(re.compile(pattern), meaning) for pattern, meaning in meanings.items()]
        self._expected = expected

    def parse(self, text: str) -> T:
        for pattern, meaning in self._meanings:
            if pattern.fullmatch(strip_accents(text)):
                return meaning
        raise ValueError(f"is not {self._expected}")


class PhraseScanner:
    """Splits a cell into known phrases. Any other text, such as a negation or a question mark, fails the cell."""

    def __init__(self, patterns: Mapping[str, str], expected: str) -> None:
        """`patterns` maps each kind of phrase to its regular expression. Earlier kinds are tried first."""
        alternatives = "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in patterns.items())
        self._phrase = re.compile(rf"(?:{alternatives})(?:(?<!\w)|(?!\w))")
        self.error_reason = f"is not {expected}"

    def scan(self, text: str) -> defaultdict[str, list[str]]:
        """The phrases of `text` by kind."""
        text = _SEPARATING_DASH.sub(" ", strip_accents(text))
        phrases = defaultdict(list)
        offset = 0
        while (offset := _SEPARATORS.match(text, offset).end()) < len(text):  # type: ignore[union-attr]
            if not (match := self._phrase.match(text, offset)):
                raise ValueError(self.error_reason)
            phrases[str(match.lastgroup)].append(match[0])
            offset = match.end()
        return phrases


def get_agreed_value[T](values: set[T]) -> T | None:
    """The one value that a cell's phrases give, or None if they give none."""
    if len(values) > 1:
        raise ValueError("gives results that disagree")
    return next(iter(values), None)


def parse_decimal(text: str) -> float:
    return float(text.replace(",", "."))
