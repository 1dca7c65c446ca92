"""Readable names for Duke's and PyRadiomics' features. Any other name is returned unchanged."""

import re

_DUKE_REGIONS = (
    (r"tissue_+t1$|tissue_t1_|from_t1", "normal tissue, T1 mask"),
    (r"postcon", "normal tissue, post-contrast mask"),
    (r"tissue", "normal tissue, T1 mask"),
    (r"tumorslice", "tumour slice"),
    (r"tumor", "tumour"),
)
_DUKE_PHRASES = (
    (
        r"ratio tissue vol enhancing more than (\d+)percent from \w+ to (\w+) vol",
        r"share of \2 enhancing over \1%",
    ),
    (r"grouping based (.*?) (?:[23]d|of [23]d).* group (\d)", r"\1, kinetic group \2"),
    (r"(\w+) dft coeffmap momment invariant (\d).*", r"\1 Fourier map, shape moment \2"),
    (r"mean norm (\w+) max timepoint binsize (\d+) (\w+) filling.*", r"\1 texture, \2 bins, \3 filling"),
    (r"\b(tumor|tissue)( t1| postcon)?$| (t1|postcon)$", ""),
    (r"\b(tumor|tissue) vol cu mm|volume cu mm", "volume"),
    (r"globalmoransi(\w+?)map", r"clustering of \1"),
    (r"enhancement(variance|cluster)(neighborhood)?", r"enhancement \1 \2 "),
    (r"washinrate", "wash-in rate"),
    (r"\bser\b", "signal enhancement ratio"),
    (r"\bpe\b", "percent enhancement"),
    (r"\binf mea of corr", "information measure correlation"),
    (r"\binv\b", "inverse"),
    (r"\bdiff\b", "difference"),
    (r"\b(is homom|homo)\b", "homogeneity"),
    (r"std dev", "standard deviation"),
    (r"from char curv", "on the kinetic curve"),
    (r"breastvol", "breast volume"),
    (r"tissuevol", "volume"),
    (r"breastdensity", "breast density"),
    (r"tumormajoraxislength mm", "major axis length"),
    (r"tumor", "tumour"),
    (r"([a-z])([12])\b", r"\1 \2"),
)
_DUKE_NAME = re.compile(
    r"_(tumor|tumorslice|t1|postcon|char_curv|group_\d|(breast|tissue)_vol|vol_cu_mm)$|^breastvol$|^tumormajor",
    re.IGNORECASE,
)
_DUKE_ENHANCEMENT = re.compile(r"F1_DT_(POSTCON|T1NFS) ?\(T11=([\d.]+),T12=([\d.]+)\)")
_PYRADIOMICS = re.compile(r"([\w.-]+)_(shape|shape2D|firstorder|glcm|glrlm|glszm|gldm|ngtdm)_(\w+)")


def format_feature_name(name: str) -> str:
    if match := _DUKE_ENHANCEMENT.fullmatch(name):
        mask = "post-contrast" if match[1] == "POSTCON" else "T1"
        return f"Tissue and tumour enhancement, thresholds {match[2]} and {match[3]} ({mask} mask)"
    if match := _PYRADIOMICS.fullmatch(name):
        image, family, measurement = match.groups()
        words = re.sub(r"(?<=[a-z])(?=[A-Z0-9])|(?<=[A-Z])(?=[A-Z][a-z])", " ", measurement)
        return f"{words} ({family}{'' if image == 'original' else f', {image}'})"
    if not _DUKE_NAME.search(name):
        return name
    words = re.sub(r"_+", " ", name.lower())
    for pattern, replacement in _DUKE_PHRASES:
        words = re.sub(pattern, replacement, words)
    words = " ".join(words.split())
    words = re.sub(r"\b(dhog|dlbp|rgh|bevr|bedr|mf|asd)\b", lambda acronym: acronym[0].upper(), words)
    region = next((f" ({label})" for pattern, label in _DUKE_REGIONS if re.search(pattern, name.lower())), "")
    return f"{words[:1].upper()}{words[1:]}{region}"
