"""TNM categories, before treatment (c) and after it (yp). Each parser takes normalised text."""

import re

from core.clinical.field_spec import FieldValues
from core.clinical.staging import TIS
from core.tables.parsers.phrases import NEGATIVE, NO, POSITIVE, YES

_MAX_CATEGORIES = {"t": 4, "n": 3, "m": 1}
_DESCRIPTOR = r" ?\((?:m|\d|sn|f|i ?[+-]|mol ?[+-]|dcis|paget)\)| ?i\+|m$"
_CATEGORY = re.compile(
    r"(?:(?P<prefix>yp|yc|[cpy])? ?(?P<axis>[tnm])[ :]?)?(?P<code>0/t?is|is|x|\+|[0-4](?:[.,]0+)?)"
    rf"(?P<subcategory> ?(?:mic?|[abd]|c(?![tnm] ?[\dx+i])))?(?P<descriptors>(?:{_DESCRIPTOR})*)(?:-(?=c?[nm])|[ ,;/]*)"
)
_STAGE_GROUP = r"(?:stage )?(?:i{1,3}[abc]?)"
_REMARK = rf"{_STAGE_GROUP}|multi(?:focal|centric)|biopsy[ -]proven"
_NODES = r"(?:c?n|(?:lymph )?nodes?|ln)"
_NODE_POSITIVE = re.compile(rf"(?:{_NODES}[ -]?)?(?:{POSITIVE}|\+)|c?n1 ?- ?n?3|{YES}")
_NODE_NEGATIVE = re.compile(rf"(?:{_NODES}[ -]?)?(?:{NEGATIVE}|-)|{NO}")
_SITES = r"(?:bone|liver|lung|brain|skin|oss|hep|pul|bra|lym|and|[, ])+"
_METASTATIC = re.compile(rf"{YES}|{POSITIVE}|metastatic|[cp]?m1 ?(?:\({_SITES}\)|{_SITES})")


def parse_stage(role: str, text: str) -> FieldValues:
    """One category or several, as in "cT2 N1 M0". `role` is ct, cn, cm or ctnm, or the same with yp for c."""
    timing = "yp" if role.startswith("yp") else "c"
    own_axis = role.removeprefix(timing)
    if words := _parse_words(role, text):
        return words
    text = _remove_annotations(text)
    values: FieldValues = {}
    offset, prefix = 0, None
    while offset < len(text):
        match = _CATEGORY.match(text, offset)
        if not match or (offset and not match["axis"]):
            raise _build_category_error(role)
        axis, prefix, offset = match["axis"] or own_axis, match["prefix"] or prefix, match.end()
        if axis not in _MAX_CATEGORIES or timing + axis in values:
            raise _build_category_error(role)
        # A biopsy of a metastasis makes it pM1 before treatment too.
        if axis != "m" and prefix not in ((None, "yp", "y", "p") if timing == "yp" else (None, "c")):
            raise ValueError("is a clinical stage" if timing == "yp" else "is a stage from surgery or after treatment")
        values |= _parse_category(timing, axis, match)
    if own_axis != "tnm" and role not in values:
        raise _build_category_error(role)
    return values


def parse_category_number(role: str, number: float) -> FieldValues:
    if role[-1] not in _MAX_CATEGORIES or role.endswith("tnm"):
        raise _build_category_error(role)
    if number not in range(role == "ct", _MAX_CATEGORIES[role[-1]] + 1):
        raise _build_category_error(role)
    return {role: number}


def _remove_annotations(text: str) -> str:
    """Remove the stage group and remarks that cannot change a category, as in "Stage IIB (T2 N1 M0)"."""
    if match := re.fullmatch(rf"{_STAGE_GROUP}[ ,:]*(?:\((c?t.+)\)|(c?t\d.+))", text):
        return match[1] or match[2]
    return re.sub(rf"(?<=\S)(?:[ ,]+(?:{_REMARK})| ?\((?:{_REMARK})\))$", "", text)


def _parse_words(role: str, text: str) -> FieldValues | None:
    if role in ("cn", "ypn"):
        if role == "ypn" and re.fullmatch(r"(?:y?p?n)?0 ?(?:\(sn\) ?)?\(0 ?/ ?[1-9]\d?\)", text):
            return {role: 0.0}
        if _NODE_POSITIVE.fullmatch(text):
            return {"node_status" if role == "cn" else "yp_node_status": "positive"}
        return {role: 0.0} if _NODE_NEGATIVE.fullmatch(text) else None
    if role in ("cm", "ypm"):
        if _METASTATIC.fullmatch(text):
            return {role: 1.0}
        return {role: 0.0} if re.fullmatch(f"{NO}|{NEGATIVE}", text) else None
    if role == "ct" and re.fullmatch(r"(?:c?t4d,? )?\(?inflammatory\)?", text):
        return {"ct": 4.0, "ct_suffix": "d"}
    return {role: float(TIS)} if (role, text) == ("ypt", "dcis") else None


def _parse_category(timing: str, axis: str, match: re.Match[str]) -> FieldValues:
    name, code = timing + axis, match["code"]
    if code == "x":
        return {name: None}
    if code == "+" and axis == "n":
        return {name: None, "node_status" if timing == "c" else "yp_node_status": "positive"}
    if code.endswith("is") and axis == "t":
        if timing == "c":
            raise ValueError("is in-situ disease, for which there is no prediction")
        return {name: float(TIS)}
    if not code[0].isdigit() or code.endswith("is"):
        raise _build_category_error(name)
    values = parse_category_number(name, float(code[0]))
    suffix = f"{match['subcategory'] or ''}{match['descriptors']}".replace(" ", "").replace("mic", "mi")
    return values | {f"{name}_suffix": suffix} if suffix and axis != "m" else values


def _build_category_error(role: str) -> ValueError:
    timing = "yp" if role.startswith("yp") else "c"
    if role.endswith("tnm"):
        return ValueError(f"is not a stage such as {timing}T2 N1 M0")
    axis = role[-1]
    return ValueError(f"is not a {timing}{axis.upper()} category from {int(role == 'ct')} to {_MAX_CATEGORIES[axis]}")
