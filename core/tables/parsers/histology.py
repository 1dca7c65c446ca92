"""The invasive type and the grade, as pathology reports word them. Each parser takes normalised text."""

import re

from core.clinical.field_spec import FieldValues
from core.clinical.pathology import BENIGN, GRADE_COMPONENTS, IN_SITU, derive_grade_from_total
from core.tables.parsers.phrases import BlockingValueError, PhraseScanner, get_agreed_value

_CARCINOMA = r"(?:adeno)?carcinom[ae]|(?:mamma)?karzinom|cancer|ca"
_INVASIVE = r"(?:micro ?)?invas(?:iv(?:e[sr]?|[oa])?|if|ion|ora?)|infiltra(?:ting|nte?)|inv\b"
_DUCTAL = r"ductal|duct|duktal(?:es)?|duttale|canalaire"
_LOBULAR = r"lobular(?:es?)?|lobulillar|lobulaire"
_DUCT_OR_LOBULE = f"{_DUCTAL}|{_LOBULAR}"
_TYPES = {
    "ductal": rf"idc|cdi|cci|{_DUCTAL}|nst|(?:no|non) special type|tipo (?:no|nao) especial|8500/3",
    "lobular": rf"ilc|cli|{_LOBULAR}|8520/3",
    "mixed": r"mixed|mi[xs]t[oe]|ductolobular|8522/3",
    "metaplastic": r"metaplas(?:tic|t?ico|ique|tisch(?:es)?)"
    r"(?:(?: carcinoma)?, (?:squamous|spindle)(?: cell)?)?|8575/3",
    "micropapillary": r"micropapillary",
    "mucinous": r"mucino(?:us|so)|colloid|8480/3",
    "medullary": r"medullary",
    "tubular": r"tubular",
    "other": r"other|apocrine|papillary|cribriform|adenoid cystic|neuroendocrine|secretory",
}
_ANY_TYPE = "|".join(_TYPES.values())
_FEATURES = r"features?|differentiation|component|pattern"
_FINDING = rf"(?:{_ANY_TYPE})(?: (?:{_FEATURES}))?|[dl]cis|lvi|(?:lympho)?vascular invasion|necrosis|atypia"
_INVASION = rf"(?:{_INVASIVE})(?: (?:{_CARCINOMA}|component|disease))?"
_MALIGNANCY = rf"malignancy|tumou?r|{_CARCINOMA}"


def _deny(subject: str) -> str:
    return (
        rf"(?:no|without|negative for) (?:evidence of |definite )?(?:{subject})(?: (?:seen|identified|present))?"
        rf"|(?:{subject}):? (?:absent|not (?:seen|identified|present))"
    )


_HISTOLOGY_SCANNER = PhraseScanner(
    {
        "invasive_too": rf"(?:{_INVASIVE}) (?:and|&) in situ",
        "no_invasion": rf"{_deny(_INVASION)}|(?:non|no|nao|nicht) ?(?:{_INVASIVE})",
        "denied": _deny(_FINDING),
        "benign": rf"{_deny(_MALIGNANCY)}|benign|normal|fibroadenoma|(?:intraductal )?papilloma|fibrocystic changes?"
        rf"|(?:(?:atypical|usual) )?(?:{_DUCT_OR_LOBULE}) (?:hyperplasia|ectasia)|a[dl]h|(?:tubular )?adenoma",
        "in_situ": rf"[dl]cis|cdis|85[02]0/2|(?:(?:{_DUCT_OR_LOBULE})(?: and (?:{_DUCT_OR_LOBULE}))?,? )?"
        rf"(?:(?:{_CARCINOMA}),? )?in situ"
        rf"(?:(?: carcinoma)?[ ,(]+(?:{_DUCT_OR_LOBULE}))?|intra ?ductal"
        r"|lobular canceri[sz]ation|canceri[sz]ation of (?:the )?lobules",
        "both_features": rf"(?:ductal (?:and|&) lobular|lobular (?:and|&) ductal) (?:{_FEATURES})",
        "features": rf"(?:{_ANY_TYPE}) (?:{_FEATURES})",
        "type": _ANY_TYPE,
        "unspecified": r"nos|not otherwise specified",
        "invasive": _INVASIVE,
        "filler": rf"{_CARCINOMA}|(?:nuclear )?(?:grade |g ?)(?:[1-3]|i{{1,3}})"
        r"|(?:low|intermediate|high) (?:nuclear )?grade"
        r"|(?:well|moderately|poorly) differentiated|breast|mammary|left|right|ibc"
        r"|de|of|the|with|and|&|\+|type|only|pure"
        r"|associated|extensive|focal|component|pleomorphic|classic(?:al)?|solid|comedo|necrosis|lvi"
        rf"|tissue|(?:micro)?calcifications?|(?:squamous|signet ring|basal like) (?:{_FEATURES})",
    },
    "a known histological type",
)
_IN_SITU_PATTERNS = ("micropapillary", "other")

_SCORES = {"1": 1.0, "2": 2.0, "3": 3.0, "i": 1.0, "ii": 2.0, "iii": 3.0}
_DIFFERENTIATED = r"(?:differentiated|diferenciado|differencie|differenziato|differenziert)"
_GRADE_WORDS = {
    1.0: rf"low|(?:well|bien|bem|ben|gut) {_DIFFERENTIATED}|bajo|baixo|basso",
    2.0: rf"intermediate|moderate|(?:moderately|modera[dt]amente|moderement|massig) {_DIFFERENTIATED}|intermedio",
    3.0: rf"high|(?:poorly|pou?co|peu|scarsamente|gering|schlecht) {_DIFFERENTIATED}|alto",
}
_GRADE_SCANNER = PhraseScanner(
    {
        "components": r"[1-3] ?\+ ?[1-3] ?\+ ?[1-3](?: ?= ?[3-9](?: ?/ ?9)?)?",
        "total": r"[3-9] ?/ ?9|(?<=score )[4-9]",
        "score": r"(?:g|grade|grado|sbr|nhg) ?(?:[1-3]|i{1,3})(?: of 3|(?<=[13])/3)?|(?<!score )(?:[1-3]|i{1,3})"
        r"(?: of 3|(?<=[13])/3)?(?![.,]\d)",
        "word": "|".join(_GRADE_WORDS.values()),
        "filler": r"grad[eo]?|grau|nottingham|elston(?: ellis)?|(?:scarff )?bloom richardson|modified|combined"
        r"|histologic(?:al)?|m?sbr|score|total",
    },
    "grade 1, 2 or 3",
)


def parse_histology(text: str) -> FieldValues:
    """The invasive type. What the report denies, or finds beside that type, does not count."""
    try:
        return _classify_histology(text)
    except ValueError as error:
        may_lack_invasion = re.search(r"situ|[dl]cis|cdis|intra-?(?:du[ck]t|dutt|canal)|b[eé]nign|no residual", text)
        if may_lack_invasion and not re.search(
            rf"(?<!no )(?<!for )(?<!non.)(?<!nicht.)(?<!n[aã]o.)\b({_INVASIVE}|i[dl]c)", text
        ):
            raise BlockingValueError("does not say clearly whether the cancer is invasive") from error
        raise


def _classify_histology(text: str) -> FieldValues:
    phrases = _HISTOLOGY_SCANNER.scan(text)
    phrases["invasive"] += phrases["invasive_too"]
    types = set(map(_classify_type, phrases["type"]))
    is_invasive = phrases["invasive"] or any(
        re.fullmatch(r"i[dl]c|c[cdl]i|\d+/3", phrase) for phrase in phrases["type"]
    )
    if phrases["no_invasion"] and is_invasive:
        raise ValueError("gives results that disagree")
    if phrases["in_situ"] and not is_invasive:
        types.difference_update(_IN_SITU_PATTERNS)
        if types and not (phrases["no_invasion"] or re.match(rf"({_ANY_TYPE})\b.*(with |\+)", text)):
            raise ValueError("does not name a histological type")
    if phrases["no_invasion"] and (phrases["in_situ"] or types):
        return {"histology": IN_SITU}
    if not (types or is_invasive) and (phrases["in_situ"] or phrases["benign"] or phrases["no_invasion"]):
        return {"histology": IN_SITU if phrases["in_situ"] else BENIGN}
    if phrases["benign"] and not is_invasive:
        raise ValueError("gives results that disagree")
    if "mixed" in types or phrases["both_features"] or types >= {"ductal", "lobular"}:
        return {"histology": "mixed"}
    feature_types = {_classify_type(phrase.rpartition(" ")[0]) for phrase in phrases["features"]}
    types = (types - {"ductal"}) or types or feature_types
    if types:
        return {"histology": types.pop() if len(types) == 1 else "mixed"}
    if phrases["unspecified"]:
        return {"histology": "ductal"}
    raise ValueError("does not name a histological type")


def parse_grade(text: str) -> FieldValues:
    """A grade in figures or words, with its total or components if they agree."""
    if text == "gx":
        return {}
    phrases = _GRADE_SCANNER.scan(text)
    grades = {_SCORES[re.findall(r"[1-3]|i+", phrase)[0]] for phrase in phrases["score"]}
    grades |= {
        grade for grade, words in _GRADE_WORDS.items() for phrase in phrases["word"] if re.fullmatch(words, phrase)
    }
    grades |= {derive_grade_from_total(int(phrase[0])) for phrase in phrases["total"]}
    components: FieldValues = {}
    for phrase in phrases["components"]:
        scores = list(map(float, re.findall(r"\d", phrase)))
        if scores[3:4] not in ([], [sum(scores[:3])]):
            raise ValueError("gives results that disagree")
        components = dict(zip(GRADE_COMPONENTS, scores, strict=False))
        grades.add(derive_grade_from_total(sum(scores[:3])))
    if not grades:
        raise ValueError(_GRADE_SCANNER.error_reason)
    return {"grade": get_agreed_value(grades), **components}


def parse_grade_component(name: str, text: str) -> FieldValues:
    if not (match := re.fullmatch(r"(?:g|grade|score)? ?([1-3]|i{1,3})", text)):
        raise ValueError("is not 1, 2 or 3")
    return {name: _SCORES[match[1]]}


def _classify_type(phrase: str) -> str:
    return next(name for name, pattern in _TYPES.items() if re.fullmatch(pattern, phrase))
