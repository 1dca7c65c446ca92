"""ER, PR, HER2 and percentages as pathology reports word them. Each parser takes normalised text."""

import re
from functools import cache

from core.clinical.field_spec import FieldValues
from core.clinical.pathology import (
    IHC_SCORES,
    are_measurements_discordant,
    derive_her2_status,
    derive_receptor_status,
    get_percent_bounds,
    is_her2_discordant,
)
from core.tables.parsers.phrases import (
    CODE_PREFIX,
    NEGATIVE,
    NO,
    NUMBER,
    PENDING,
    POSITIVE,
    YES,
    PhraseScanner,
    get_agreed_value,
    parse_decimal,
)

MIN_AMPLIFIED_RATIO = 2
MAX_H_SCORE = 300
IMMUNOREACTIVE_SCORES = frozenset({0, 1, 2, 3, 4, 6, 8, 9, 12})

_OPERATORS = {
    **dict.fromkeys(("<=", "≤", "up to"), "≤"),
    **dict.fromkeys((">=", "≥", "at least"), "≥"),
    **dict.fromkeys(("<", "less than", "under", "menos de", "moins de", "unter"), "<"),
    **dict.fromkeys((">", "more than", "greater than", "over"), ">"),
    **dict.fromkeys(("~", "approximately", "approx.", "approx", "about", "ca.", "circa"), ""),
}
_OPERATOR = "|".join(map(re.escape, _OPERATORS))
_PERCENTAGE = rf"(?:({_OPERATOR}) ?)?({NUMBER})(?: ?%? ?(?:-|to) ?({NUMBER}))? ?(?:%|percent)"
_RECEPTOR_NAMES = {
    "er": "er|re|o?estrogen(?: receptors?)?",
    "pr": "pg?r|rp|progesterone(?: receptors?)?",
    "hr": "hr|hormone receptors?",
}
_ALLRED_SUM = r"([0-5]) ?\+ ?([0-5])(?: ?= ?(\d))?(?: ?/ ?8)?(?! ?[+%])"
_ISH = r"(?:dd|[fcsd])?ish"
_BY_ISH = rf"(?:(?:by|on) {_ISH}|\(?{_ISH}(?![:, ]*[\w+-]))"
_AMPLIFIED = r"amplifi(?:ed?|ca[dt][oa]|ziert|[ck]ation|cacion|cazione|cacao)|amp"
_NOT_AMPLIFIED = rf"(?:not|non|no|nao|nicht|keine|sin|sem|sans|senza|un) ?(?:{_AMPLIFIED})|amplification not detected"
_NOT_DONE = r"not (?:yet )?(?:done|performed|available|indicated)|n/a|nd|unknown|failed"

_HER2_SCANNER = PhraseScanner(
    {
        "ish_absent": rf"{_ISH}:? ?(?:{_NOT_DONE})|no {_ISH}",
        "ish_pending": rf"{_ISH}:? ?(?:{PENDING})|(?:awaiting|pending) {_ISH}",
        "not_amplified": rf"{_ISH}:? ?(?:{NEGATIVE}|-)|(?:{NEGATIVE}) {_BY_ISH}|{_NOT_AMPLIFIED}",
        "amplified": rf"{_ISH}:? ?(?:{POSITIVE}|\+)|(?:{POSITIVE}) {_BY_ISH}|{_AMPLIFIED}",
        "ratio": rf"(?:her-?2 ?[/:] ?cep ?17 )?ratio:? ?=? ?{NUMBER}|(?<=amplified \()\d+[.,]\d+",
        "copy_number": rf"(?:her-?2 )?(?:copy number|copies):? ?=? ?{NUMBER}",
        "negative_scores": r"0 ?[-/] ?1 ?\+",
        "score": r"(?:ihc|score):? ?[0-3](?: ?\+)?|[0-3] ?\+|\+ ?[1-3]|\+{2,3}|[03](?![.,]\d)",
        "code": r"[12](?![.,]\d)",
        "positive": rf"{POSITIVE}|her-?2 ?\+(?![\d+])|overexpress(?:ed|ion)",
        "negative": rf"{NEGATIVE}|her-?2 ?-$|(?:ultra ?)?low",
        "pending": PENDING,
        "filler": rf"her-? ?2(?: ?/? ?neu)?|c?[- ]?erb-?b-?2|{_ISH}|ihc|score|status|by|on"
        r"|dako|herceptest|(?<=0 \()null",
    },
    "positive, negative, pending, an IHC score or an ISH result",
)


def parse_percentage(name: str, text: str) -> FieldValues:
    """An exact value for the field `name`, or its canonical range such as "<1%" or "20-30%"."""
    if not (match := re.fullmatch(_PERCENTAGE, text)):
        raise ValueError("is not a percentage")
    operator, low = _OPERATORS.get(match[1], ""), parse_decimal(match[2])
    high = parse_decimal(match[3]) if match[3] else low
    if not low <= high <= 100 or (operator and match[3]):
        raise ValueError("is outside 0 to 100%")
    if high != low:
        return {f"{name}_range": f"{low:g}-{high:g}%"}
    return {f"{name}_range": f"{operator}{low:g}%"} if operator else {name: low}


def parse_allred_total(receptor: str, total: float) -> FieldValues:
    if total not in (0, *range(2, 9)):
        raise ValueError("is not an Allred score")
    return {f"{receptor}_allred": float(total)}


def parse_receptor(receptor: str, text: str) -> FieldValues:
    """A status, a percentage, an Allred score, or several that agree. `receptor` is er, pr or hr."""
    if status := _parse_bare_status(text):
        return {receptor: status}
    scanner = _build_receptor_scanner(receptor)
    phrases = scanner.scan(text)
    results = [parse_percentage(f"{receptor}_percent", phrase) for phrase in phrases["percentage"]]
    results += [parse_allred_total(receptor, int(re.findall(r"\d", phrase)[0])) for phrase in phrases["allred_total"]]
    results += [_parse_allred_sum(receptor, phrase, bool(phrases["percentage"])) for phrase in phrases["allred_sum"]]
    names = [f"{receptor}_{suffix}" for suffix in ("percent", "percent_range", "allred")]
    measurements: list = [get_agreed_value({result[name] for result in results if name in result}) for name in names]
    measured = derive_receptor_status(*measurements)

    statuses = {status for status in ("positive", "negative") if phrases[status]}
    if phrases["low_positive"] or (phrases["intensity"] and not (measured == "negative" and measurements[1])):
        statuses.add("positive")
    statuses.update(map(_parse_h_score, phrases["h_score"]), map(_parse_immunoreactive_score, phrases["irs"]))
    if are_measurements_discordant(*measurements) or (phrases["pending"] and (statuses or measured)):
        raise ValueError("gives results that disagree")
    if get_percent_bounds(*measurements[:2]) and not measured and statuses != {"positive"}:
        raise ValueError("does not say whether 1% of cells were stained")
    status = get_agreed_value(statuses | ({measured} if measured else set()))
    if not (status or phrases["pending"]):
        raise ValueError(scanner.error_reason)
    if receptor == "hr":
        return {receptor: status}
    if phrases["low_positive"] and receptor == "er" and not phrases["percentage"]:
        measurements[1] = "1-10%"
    return {receptor: status, **dict(zip(names, measurements, strict=True))}


def parse_her2(text: str) -> FieldValues:
    """Cells such as "3+", "negative (IHC 0)" or "2+, FISH amplified". A cell that contradicts itself is pending."""
    if status := _parse_bare_status(text):
        return {"her2": status}
    phrases = _HER2_SCANNER.scan(text)
    ihc = get_agreed_value({_parse_ihc_phrase(phrase) for phrase in phrases["score"]})
    ish_kinds = {"amplified": "amplified", "not_amplified": "not amplified", "ish_pending": "pending"}
    ish = get_agreed_value({result for kind, result in ish_kinds.items() if phrases[kind]})
    # With a copy number, the ratio alone does not decide the result (ASCO/CAP ISH groups 2 to 4).
    if phrases["copy_number"] and not (ish or phrases["positive"] or phrases["negative"]):
        raise ValueError("does not say whether HER2 is amplified")
    if phrases["ratio"] and not (ish or phrases["copy_number"]):
        ish = get_agreed_value({classify_ish_ratio(_find_last_number(phrase)) for phrase in phrases["ratio"]})
    stated = {status for status in ("positive", "negative") if phrases[status]}
    if phrases["negative_scores"]:
        stated.add("negative")
    is_outstanding = phrases["pending"] or phrases["ish_absent"]
    if phrases["code"] and (ihc or not (stated or ish or is_outstanding)):
        raise ValueError("gives results that disagree" if ihc else _HER2_SCANNER.error_reason)
    if not (ihc or ish or stated or is_outstanding):
        raise ValueError(_HER2_SCANNER.error_reason)
    # A bare 1 or 2 beside a status is a code. Beside "equivocal" or an ISH result, 2 is the score.
    if phrases["code"] == ["2"] and not stated:
        ihc = "2+"
    tests: FieldValues = {"her2_ihc": ihc, "her2_ish": ish}
    if is_her2_discordant(ihc, ish):
        return {"her2": "pending", **tests}
    settled = (stated | {derive_her2_status(ihc, ish)}) - {None, "pending"}
    is_provisional = phrases["pending"] and stated and not (ihc or ish)
    if len(settled) > 1 or is_provisional:
        return {"her2": "pending"}
    return {"her2": settled.pop() if settled else "pending", **tests}


def parse_ihc_score(score: float) -> FieldValues:
    if score not in (0, 1, 2, 3):
        raise ValueError("is not an IHC score from 0 to 3")
    return {"her2_ihc": IHC_SCORES[int(score)]}


def parse_ish(text: str) -> FieldValues:
    """A cell of an ISH column, in which a bare status is the result of that test."""
    values = parse_her2(text)
    if values.get("her2_ish") or values.get("her2_ihc"):
        return values
    if re.search(rf"\b({_NOT_DONE})\b", text):
        return {}
    return {"her2_ish": {"positive": "amplified", "negative": "not amplified"}.get(str(values["her2"]), "pending")}


def classify_ish_ratio(ratio: float) -> str:
    return "amplified" if ratio >= MIN_AMPLIFIED_RATIO else "not amplified"


def classify_h_score(score: float) -> str:
    """Percentage times intensity (1 to 3), so 1 and 2 can lie on either side of 1% of cells."""
    if not (score == 0 or 3 <= score <= MAX_H_SCORE):
        raise ValueError("does not say whether 1% of cells were stained")
    return "positive" if score else "negative"


def _parse_bare_status(text: str) -> str | None:
    if re.fullmatch(rf"{YES}|\+|\(\+\)|(?=[12]){CODE_PREFIX}(?:{POSITIVE})", text):
        return "positive"
    return "negative" if re.fullmatch(rf"{NO}|-|\(-\)|{CODE_PREFIX}(?:{NEGATIVE})", text) else None


@cache
def _build_receptor_scanner(receptor: str) -> PhraseScanner:
    name = f"(?:{_RECEPTOR_NAMES[receptor]})"
    return PhraseScanner(
        {
            "allred_sum": _ALLRED_SUM,
            "allred_total": r"(?:allred(?: score| total)?|quick score|qs?):? ?=? ?\d(?: ?/ ?8)?(?! ?[+%]|[.,]\d|/)"
            r"|\d ?/ ?8|\d \(allred\)",
            "irs": r"irs:? ?=? ?\d\d?(?: ?/ ?12)?(?! ?%|[.,]\d|/)",
            "h_score": r"h ?score:? ?=? ?\d{1,3}(?: ?/ ?300)?",
            "percentage": _PERCENTAGE,
            "low_positive": rf"low (?:{POSITIVE})",
            "positive": rf"{POSITIVE}|{name} ?\+|(?<=\()\+(?=\))|^\+(?= ?\()",
            "negative": rf"{NEGATIVE}|{name} ?-(?= ?[(,]|$)|(?<=\()-(?=\))|^-(?= ?\()|no (?:nuclear )?staining"
            r"|no expression|not (?:expressed|detected)",
            "intensity": r"(?:[12] ?- ?)?[1-3] ?\+|\+{2,3}",
            "pending": PENDING,
            "filler": rf"{name}|internal controls?:? (?:present|positive|adequate)(?: and stain as expected)?"
            r"|allred(?: score)?|status"
            r"|quick score|qs"
            r"|(?:strong|moderate|weak|diffuse|focal)(?:ly)?|intermediate|intensity|stain(?:ing|ed)|nucle(?:ar|i)"
            r"|tumou?r|cells|of|in|to|with|intensi(?:dade?|t[ae]t?)|fuerte|forte|stark|moderad[ao]|debil|faible|schwach"
            r"|sp1|6f11|1e2",
        },
        "positive, negative, a percentage or an Allred score",
    )


def _parse_allred_sum(receptor: str, phrase: str, has_percentage: bool) -> FieldValues:
    """Proportion plus intensity. A proportion score of 1 means under 1% of cells, whatever the total."""
    proportion, intensity, *stated = map(int, filter(None, re.findall(_ALLRED_SUM, phrase)[0]))
    total = proportion + intensity
    if stated not in ([], [total]) or (proportion == 0) != (intensity == 0) or min(proportion, intensity) > 3:
        raise ValueError("is not an Allred score")
    is_under_one_percent = proportion == 1 and intensity <= 3
    percent_range: FieldValues = (
        {f"{receptor}_percent_range": "<1%"} if is_under_one_percent and not has_percentage else {}
    )
    return parse_allred_total(receptor, total) | percent_range


def _parse_h_score(phrase: str) -> str:
    return classify_h_score(int(re.findall(r"\d+", phrase)[0]))


def _parse_immunoreactive_score(phrase: str) -> str:
    """Remmele's IRS. Its lowest proportion score covers 0 to 10% of cells, so a total of 1 to 3 is undecided."""
    score = int(re.findall(r"\d+", phrase)[0])
    if score not in IMMUNOREACTIVE_SCORES - {1, 2, 3}:
        raise ValueError("does not say whether 1% of cells were stained")
    return "positive" if score else "negative"


def _parse_ihc_phrase(phrase: str) -> str:
    digit = re.search(r"\d", phrase)
    return IHC_SCORES[int(digit[0]) if digit else len(phrase)]


def _find_last_number(phrase: str) -> float:
    return parse_decimal(re.findall(NUMBER, phrase)[-1])
