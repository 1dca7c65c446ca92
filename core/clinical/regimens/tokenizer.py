"""Splits a regimen's text into drug names, and checks that the rest is only doses, cycles and connectors."""

import re
from collections.abc import Iterable
from functools import cache

from core.clinical.regimens.drug_names import (
    AMBIGUOUS_NAMES,
    CONTEXT_DEPENDENT_NAMES,
    DRUG_CLASSES_BY_NAME,
    MIN_INFLECTED_NAME_LENGTH,
    UPPERCASE_NAMES,
)
from core.clinical.text import strip_accents
from core.system.errors import InputError

MAX_TOKEN_LENGTH = 40
MAX_BARE_NUMBER = 200
"""A number without a unit is a dose or a cycle count only up to this value, as in FEC100."""

_NAMES = (*DRUG_CLASSES_BY_NAME, *CONTEXT_DEPENDENT_NAMES, *AMBIGUOUS_NAMES)
_NAMES_BY_SPELLING = {
    name.removesuffix("e") + ending: name
    for name in _NAMES
    if len(name) >= MIN_INFLECTED_NAME_LENGTH and name.isalpha()
    for ending in "aeo"
} | {name: name for name in _NAMES}
_WORD_END = r"(?=x ?\d|[^a-z]|$)"
_COUNT = r"[1-9]\d?(?:-[1-9]\d?)?"
_DOSE = r"(?:[1-9]\d*|0(?=[.,]0*[1-9]))(?:[.,]\d+)?"
_QUALIFIER = (
    r"\+ ?/ ?-|\+-(?!>)|±|\?|\(-\)|w/o(?![a-z])|(?:no|not|none|without|minus|except|free|declined|refused|omitted"
    r"|stopped|held|or|vs|versus|if|maybe|possibly|adjuvant)(?![a-z])"
)
_SCHEDULE = "|".join(
    (
        rf"[x*] ?{_COUNT}(?!\d)(?: ?(?:cycles?|weeks?|doses?|months?))?",
        rf"{_COUNT} ?(?:ciclos?|cicli|zyklen|cures?|semanas?|semaines?|wochen|settimane)(?![a-z])",
        # Hours and days, whose units are also the letters of trastuzumab and docetaxel.
        r"(?<![\d.])(?:(?<![+/-])(?<![+/-] )(?:[1-3]|24) ?(?-i:h)|(?:7|14|21|28) ?d)(?![a-z\d])",
        r"(?<=[a-z\d][ ,(])d(?:8|15|21|22)(?!\d)",
        rf"{_COUNT} ?(?:[x*](?! ?\d)|(?:cycles?|courses?|doses?|weeks?|wks?|months?|days?|-?weekly)(?![a-z]))",
        rf"{_DOSE} ?(?:mg|g)(?: ?/ ?(?:m\^?2|kg|day|d))?(?![a-z])",
        rf"auc ?=? ?{_DOSE}",
        r"q ?\d{0,2} ?(?:weekly|weeks?|wks?|w|days?|d)(?![a-z])",
        r"(?:d|days? )1(?: ?[,&+] ?(?:8|15))*(?!\d)",
        r"dose[ -]?dense|albumin[ -]bound|(?:neo-?adjuvant|pre-?operative|weekly|daily|every|for|of|per|iv|sc|po|oral"
        r"|subcutaneous|pegylated|liposomal|biosimilar|standard|regimen|protocol|trial|therapy|treatment|based"
        r"|containing|alone|only|monotherapy|concurrent|concurrently|sequential|planned|support"
        r"|semanal|settimanale|wochentlich|hebdomadaire|hebdo|neoadyuvante"
        r"|anns|dkst|pkrb|dttb|qyyp|nxki|hziy|dlnk)(?![a-z])",
    )
)
_CONNECTOR = (
    r"followed by|seguid[oa] (?:de|por)|seguit[oa] da|gefolgt von|suivie? de|f/b|w/"
    r"|(?<=[a-z\d] )(?-i:e|et|y)(?= [a-z\d])"
    r"|(?:fb|then|and|with|plus|to|puis|avec|und|mit|dann|con|com|poi)(?![a-z])|-+>|=+>|[+/,;:&>→⇒⟶➔➜➝➡]"
)
# Beside a small number, C may be a cycle and d a day. E between words is "and" in Italian and Portuguese.
_AMBIGUOUS_LETTER = r"(?<![a-z])(?:(?:c|(?<=[a-z] )(?-i:d))[1-8](?!\d)|(?<=\d)c(?![a-z\d])|(?<=[a-z]{4} )e(?= [a-z]))"
_HYPHENS = dict.fromkeys((*range(0x2010, 0x2016), 0x2212, ord("_")), "-")
_DECORATIONS = dict.fromkeys(map(ord, "®™\ufe0f"))


class RegimenError(InputError):
    """A regimen's text is not understood. `token` is the part of it at fault."""

    def __init__(self, token: str, reason: str) -> None:
        super().__init__(token, reason)
        self.token = token[:MAX_TOKEN_LENGTH]
        self.reason = reason

    def __str__(self) -> str:
        return f'"{self.token}" {self.reason}'


def list_drug_names(text: str) -> list[str]:
    """Return the canonical name of each drug or abbreviation in `text`. Raise RegimenError for any other token."""
    text = _normalize_text(text)
    names: list[str] = []
    bare_number: re.Match[str] | None = None
    has_drug = False
    for match in _compile_scanner().finditer(text + ";"):
        match match.lastgroup:
            case "unknown":
                raise RegimenError(_get_word_at(text, match.start()), "is not a recognised drug or regimen.")
            case "qualifier":
                raise RegimenError(match[0], "makes the regimen uncertain. Name only the drugs given before surgery.")
            case "ambiguous":
                raise RegimenError(match[0], "has more than one meaning. Write the drugs' names.")
            case "name":
                names.append(_get_canonical_names()[_strip_separators(match[0])])
                if names[-1] in AMBIGUOUS_NAMES:
                    raise RegimenError(match[0], "has more than one meaning. Write the drugs' names.")
                has_drug = True
            case "number":
                if not 0 < float(match[0]) <= MAX_BARE_NUMBER:
                    raise RegimenError(match[0], "is not a recognised dose or number of cycles.")
                bare_number = match
            case "connector":
                if bare_number and not has_drug:
                    raise RegimenError(bare_number[0], "is not a recognised drug or regimen.")
                bare_number, has_drug = None, False
    return names


def _normalize_text(text: str) -> str:
    text = strip_accents(text.translate(_DECORATIONS)).translate(_HYPHENS).replace("\u00d7", "x")
    return re.sub(r"(?i)(her)[ -](2)", r"\1\2", " ".join(text.split()))


def _get_word_at(text: str, index: int) -> str:
    word = next((match for match in re.finditer(r"\w+", text) if match.start() <= index < match.end()), None)
    return word[0] if word else text[index]


def _strip_separators(name: str) -> str:
    return re.sub(r"[ -]", "", name.lower())


@cache
def _get_canonical_names() -> dict[str, str]:
    return {_strip_separators(spelling): name for spelling, name in _NAMES_BY_SPELLING.items()}


def _build_name_pattern(names: Iterable[str]) -> str:
    patterns = [
        f"(?-i:{name.upper()})" if name in UPPERCASE_NAMES else "[ -]?".join(re.split("[ -]", name))
        for name in sorted(names, key=len, reverse=True)
    ]
    return f"(?:{'|'.join(patterns)}){_WORD_END}"


@cache
def _compile_scanner() -> re.Pattern[str]:
    """Alternatives are in order of precedence, and the last one matches any character."""
    groups = {
        "qualifier": _QUALIFIER,
        "schedule": _SCHEDULE,
        "connector": _CONNECTOR,
        "ambiguous": _AMBIGUOUS_LETTER,
        # dd is dose-dense, idd intense dose-dense and w weekly. AT before a dose is the English word.
        "name": rf"(?!at {_DOSE} ?mg){_build_name_pattern(_NAMES_BY_SPELLING)}",
        "prefix": r"(?<![a-z])(?:i?dd|w(?=[ -]?[ptdc]))",
        "number": r"\d+(?:\.\d+)?",
        "punctuation": r"[ ().\[\]-]",
        "unknown": r".",
    }
    return re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in groups.items()), re.IGNORECASE | re.ASCII)
