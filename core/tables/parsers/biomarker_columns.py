"""Parsers for columns of ER, PR, HER2 and percentages, whose bare numbers have several possible scales."""

import re

from core.clinical.field_spec import FieldValues
from core.system.messages import format_list
from core.tables.options import AmbiguousInputError
from core.tables.parsers import receptors
from core.tables.parsers.cells import Origin
from core.tables.parsers.column import Column, Token, TokenParser
from core.tables.parsers.phrases import NO, YES, UnknownCodeError

_MIN_FRACTION_COUNT = 3
# Valid percentages that registries also use for "unknown" or "not done".
_SENTINEL_CODES = frozenset({55, 66, 77, 88, 96, 97, 98, 99})
_PERCENT_HEADER = "percent|pct"
_MARKER_NAMES = {"ki67_percent": "ki[- ]?67|mib[- ]?1", "stils_percent": "(?:s|stromal )?tils?"}
_ANNOTATION = "low|intermediate|high|hot ?spot"
_ANNOTATED_PERCENTAGE = re.compile(rf"(?:{_ANNOTATION}) \((.+%)\)|(.+%) \((?:{_ANNOTATION})\)")


def build_receptor_parser(column: Column) -> TokenParser:
    receptor = column.spec.detail_of or column.spec.name
    scale = _infer_receptor_scale(column) if column.numbers else None

    def parse(token: Token) -> FieldValues:
        number = token.number
        if number is None:
            is_bare_range = column.spec.unit == "%" and re.fullmatch(r"[<>≤≥]=? ?[\d.,]+|\d+ ?- ?\d+", token.text)
            is_bare_range = is_bare_range or re.fullmatch(
                r"< ?1|[>≥] ?\d\d", token.text
            )  # No Allred score is so written.
            return receptors.parse_receptor(receptor, f"{token.text}%" if is_bare_range else token.text)
        if scale == "codes":
            raise UnknownCodeError()
        if scale == "h_score":
            return {receptor: receptors.classify_h_score(number)}
        if scale == "allred":
            return receptors.parse_allred_total(receptor, number)
        if scale == "status":
            if number not in (0, 1):
                raise ValueError("is not 0 or 1")
            return {receptor: "positive" if number else "negative"}
        is_fraction = scale == "fraction" or (scale == "mixed" and number <= 1)
        return _check_percent(f"{receptor}_percent", round(number * 100, 9) if is_fraction else number)

    return parse


def build_her2_parser(column: Column) -> TokenParser:
    scale = _infer_her2_scale(column)
    is_ihc = column.spec.name == "her2_ihc"
    plus_is_score = is_ihc or not column.texts.isdisjoint({"++", "+++"})
    has_other_scores = any(re.search(r"\d|\+\+", text) for text in column.texts)

    def parse(token: Token) -> FieldValues:
        if token.number is None:
            is_score = plus_is_score and token.text == "+"
            if is_score and not (has_other_scores or column.is_entry):
                raise UnknownCodeError("could be the IHC score 1+, or mean positive")
            return receptors.parse_ihc_score(1) if is_score else receptors.parse_her2(token.text)
        if scale == "codes":
            raise UnknownCodeError()
        if scale == "status" and token.number in (0, 1, 2):
            return {"her2": ("negative", "positive", "pending")[int(token.number)]}
        return receptors.parse_ihc_score(token.number)

    return parse


def build_ish_parser(column: Column) -> TokenParser:
    """A bare number may be a code, a ratio or a copy number, and "no" may mean that the test was not done."""
    holds_ratios = column.search_header("ratio")
    affirms = column.search_header("amplifi")
    is_binary = column.numbers.keys() == {0, 1} or (affirms and column.numbers.keys() <= {0, 1})
    if holds_ratios and column.numbers:
        column.add_note(f"In {column.header}, a ratio of {receptors.MIN_AMPLIFIED_RATIO} or more is read as amplified.")

    def parse(token: Token) -> FieldValues:
        if token.number is None:
            if not affirms and re.fullmatch(f"{YES}|{NO}", token.text):
                raise UnknownCodeError("could be the result, or say whether the test was done")
            return receptors.parse_ish(token.text)
        if holds_ratios and 0 < token.number < 50:
            return {"her2_ish": receptors.classify_ish_ratio(token.number)}
        if is_binary and not (holds_ratios or column.has_mapped_codes):
            return {"her2_ish": "amplified" if token.number else "not amplified"}
        raise UnknownCodeError("could be a code, a HER2/CEP17 ratio or a copy number")

    return parse


def build_percent_parser(column: Column) -> TokenParser:
    """For Ki-67 and the like. A number that may be a fraction or a category code is not read."""
    name, origin = column.spec.name, column.context.origin
    scale = column.context.options.receptor_numbers
    largest = max(column.numbers, default=0)
    is_declared = origin in (Origin.ENTRY, Origin.FRAME) or scale == "percent"
    holds_codes = 0 < largest <= 3 and not column.search_header(_PERCENT_HEADER)

    def parse(token: Token) -> FieldValues:
        number = token.number
        if number is None:
            text = re.sub(rf"^(?:{_MARKER_NAMES[name]})[ :=]*", "", token.text)
            if match := _ANNOTATED_PERCENTAGE.fullmatch(text):
                text = match[1] or match[2]
            return receptors.parse_percentage(name, text if re.search("%|percent", text) else f"{text}%")
        if number <= 1 and scale in ("fraction", "mixed"):
            return {name: round(number * 100, 9)} if number >= 0 else _check_percent(name, number)
        may_be_fraction = 0 < number <= 1 and (largest <= 1 or (origin is Origin.WORKBOOK and number < 1))
        if (holds_codes or may_be_fraction) and not is_declared:
            raise UnknownCodeError("could be a percentage, a fraction or a code")
        return _check_percent(name, number)

    return parse


def build_percent_range_parser(column: Column) -> TokenParser:
    name = column.spec.name.removesuffix("_range")
    return lambda token: receptors.parse_percentage(name, token.text)


def _check_percent(name: str, percent: float) -> FieldValues:
    if not 0 <= percent <= 100:
        raise ValueError("is outside 0 to 100%")
    return {name: percent}


def _infer_receptor_scale(column: Column) -> str:
    """One of the values of `ReadOptions.receptor_numbers`, or "h_score"."""
    numbers, chosen = set(column.numbers), column.context.options.receptor_numbers
    # Where another status is coded 1 and 2, a column of ones is coded so too, and 1 may be negative.
    shares_codes = numbers == {1} and column.context.has_code_two
    is_binary = numbers <= {0, 1} and not (column.has_mapped_codes or shares_codes)
    says_percent = column.spec.unit == "%"
    if column.spec.name.endswith("allred"):
        return "allred"
    if column.spec.name == "hr":
        return "status" if is_binary and chosen != "codes" else "codes"
    if column.is_entry:
        if says_percent or numbers.isdisjoint(range(1, 9)):
            return "percent"
        raise ValueError(
            f"could be a percentage or an Allred score: write {min(numbers):g}% or Allred {min(numbers):g}"
        )
    if chosen and not (says_percent and chosen in ("allred", "status", "codes")):
        return chosen
    is_workbook = column.context.origin is Origin.WORKBOOK
    if is_binary:
        return "percent" if says_percent and not is_workbook else "status"
    # Excel stores a typed 80% as 0.8, so in a workbook 0.8 may be either side of the 1% threshold.
    fractions = {number for number in numbers if 0 < number < 1} if is_workbook else set()
    if max(numbers) <= 1 and len(fractions) >= _MIN_FRACTION_COUNT:
        column.add_note(f"{column.header} holds percentages as Excel stores them: 0.8 is read as 80%.")
        return "fraction"
    if not says_percent and sum(100 < number <= receptors.MAX_H_SCORE for number in numbers) > 1:
        column.add_note(f"{column.header} holds H-scores, which give the status but not the percentage.")
        return "h_score"
    may_be_irs = len(numbers) > 2 and numbers <= receptors.IMMUNOREACTIVE_SCORES
    has_percentages = says_percent or (
        not may_be_irs and any(10 <= number <= 100 for number in numbers - _SENTINEL_CODES)
    )
    if max(numbers) > 1 and has_percentages and not fractions:
        return "percent"
    if column.has_mapped_codes:
        return "codes"
    choices = {
        "percent": "percent of cells, 0.8 for 0.8%",
        "fraction": "a share of cells, 0.8 for 80%" if max(numbers) <= 1 else "",
        "mixed": "both 0.8 and 80 for 80%" if fractions and max(numbers) > 1 else "",
        "allred": "" if says_percent else "Allred scores",
        "status": "" if says_percent else "1 positive, 0 negative",
        "codes": "" if says_percent else "the site's own codes, each with its meaning",
    }
    raise AmbiguousInputError(
        f"What do the numbers in {column.header} ({_format_numbers(column)}) stand for?",
        "receptor_numbers",
        {answer: meaning for answer, meaning in choices.items() if meaning},
        _build_value_hint(column),
    )


def _infer_her2_scale(column: Column) -> str:
    """One of the values of `ReadOptions.her2_numbers`."""
    if column.spec.name == "her2_ihc":
        return "score"
    if chosen := column.context.options.her2_numbers:
        return chosen
    if column.has_mapped_codes:
        return "codes"
    if column.search_header("pos"):
        return "status"
    if 1 not in column.numbers:
        return "score"
    if column.is_entry:
        raise ValueError("could be the IHC score or a code: write 1+, positive or negative")
    # A 2 proves nothing: registries use it for "borderline" beside 1 for "positive".
    # Nor does a 3, if no score is 0 and the table's other statuses are coded from 1.
    shares_codes = column.context.has_code_two and 0 not in column.numbers
    if (3 in column.numbers and not shares_codes) or any(re.fullmatch(r"[23] ?\+", text) for text in column.texts):
        column.add_note(f"{column.header} holds IHC scores, so 1 is read as 1+, which is negative.")
        return "score"
    raise AmbiguousInputError(
        f'Does 1 in {column.header} mean the IHC score 1+ or "positive"?',
        "her2_numbers",
        {
            "score": "IHC 1+, which is negative",
            "status": "HER2-positive",
            "codes": "the site's own codes, each with its meaning",
        },
        _build_value_hint(column),
    )


def _format_numbers(column: Column) -> str:
    return format_list([f"{number:g}" for number in sorted(column.numbers)])


def _build_value_hint(column: Column) -> str:
    return f'Give a code its meaning with --value "{column.header}:{max(column.numbers):g}=MEANING".'
