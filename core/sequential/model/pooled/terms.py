"""The terms of the pooled model and their priors. None was chosen by a left-out score.

A stored model refers to a term by `name`, so a term's definition must never change.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from core.clinical import SUBTYPES
from core.clinical.regimens import DrugClass, Regimen
from core.sequential.model.inputs import Inputs
from core.sequential.model.pooled.regression import Prior
from core.system.arrays import BoolArray, FloatArray

HR_POSITIVE, HER2_POSITIVE = ("HR+/HER2-", "HR+/HER2+"), ("HR+/HER2+", "HR-/HER2+")
HER2_NEGATIVE = ("HR+/HER2-", "triple-negative")
_TYPICAL_T2_SIZE_MM = 33
_LOG_SIZE_PER_T_CATEGORY = 0.77
_N2_OR_N3_PROPORTION = 0.3
"""Among node-positive patients. Centering on it gives "positive" without a category their mean."""


class MaskGroup(IntEnum):
    """Terms that are hidden together in calibration. Each value is a bit of the mask index."""

    AGE = 0
    EXTENT = 1
    NODES = 2
    GRADE = 3
    ER_AND_PR = 4


_NODES, _GRADE, _ER_PR = MaskGroup.NODES, MaskGroup.GRADE, MaskGroup.ER_AND_PR


@dataclass(frozen=True)
class PooledTerm:
    """One coefficient. Its column is `compute(inputs)` for patients of `subtypes`, and 0 for the others."""

    name: str
    label: str
    fields: tuple[str, ...]
    compute: Callable[[Inputs], FloatArray]
    """Returns NaN where the value is unknown. The column is then 0."""
    prior_mean: float
    prior_deviation: float
    subtypes: tuple[str, ...] = SUBTYPES
    is_centered: bool = True
    """Subtract the subtype's mean, so that an unknown value counts as that mean."""
    mask_group: MaskGroup | None = None


def _scale(field: str, unit: float = 1) -> Callable[[Inputs], FloatArray]:
    return lambda inputs: inputs.get_column(field) / unit


def _indicate(field: str, level: float | str) -> Callable[[Inputs], FloatArray]:
    def compute(inputs: Inputs) -> FloatArray:
        column = inputs.get_column(field)
        code = inputs.encoding.levels[field].index(level) if isinstance(level, str) else level
        return np.where(np.isnan(column), np.nan, column == code)

    return compute


def _compute_extent(inputs: Inputs) -> FloatArray:
    """Return cT, or the size on the scale of cT, or their mean. Most cohorts record only one of the two."""
    log_ratio = np.log(inputs.get_column("tumour_size_mm") / _TYPICAL_T2_SIZE_MM)
    by_size, category = np.clip(2 + log_ratio / _LOG_SIZE_PER_T_CATEGORY, 0.5, 4), inputs.get_column("ct")
    return (np.fmin(by_size, category) + np.fmax(by_size, category)) / 2


def _compute_node_burden(inputs: Inputs) -> FloatArray:
    category = inputs.get_column("cn")
    return np.where(category > 0, (category > 1) - _N2_OR_N3_PROPORTION, category)


def _compute_pr_loss(inputs: Inputs) -> FloatArray:
    """An HR-positive tumour that is ER-negative must be PR-positive."""
    return np.where(inputs.get_column("er") == 0, 0, 1 - inputs.get_column("pr"))


def _has_reduced_chemotherapy(regimen: Regimen) -> bool:
    return regimen.has_reduced_chemotherapy


def _contain(*drug_classes: DrugClass) -> Callable[[Regimen], bool]:
    return lambda regimen: not regimen.drug_classes.isdisjoint(drug_classes)


def _has_platinum_and_immunotherapy(regimen: Regimen) -> bool:
    return DrugClass.PLATINUM in regimen and DrugClass.IMMUNOTHERAPY in regimen


def _lacks_anti_her2(regimen: Regimen) -> bool:
    return not regimen.has_anti_her2


def _encode_dual_blockade(regimen: Regimen) -> float:
    """Unnamed anti-HER2 therapy lies midway between single and dual blockade."""
    return 0 if DrugClass.ANTI_HER2 in regimen else regimen.has_dual_her2_blockade - 0.5


def _build_intercept(name: str, subtypes: tuple[str, ...], mean: float, deviation: float) -> PooledTerm:
    return PooledTerm(name, "Subtype", (), lambda inputs: np.ones(len(inputs)), mean, deviation, subtypes, False)


def _build_regimen_term(
    name: str, label: str, encode: Callable[[Regimen], float], mean: float, deviation: float, subtypes: tuple[str, ...]
) -> PooledTerm:
    """The column is 0 for the standard regimen, which is therefore what a blank assumes."""
    return PooledTerm(
        name, label, ("regimen",), lambda inputs: inputs.map_regimens(encode), mean, deviation, subtypes, False
    )


_EXTENT = PooledTerm(
    "extent", "Each cT category", ("ct", "tumour_size_mm"), _compute_extent, -0.25, 0.15, mask_group=MaskGroup.EXTENT
)
_NODE_STATUS = PooledTerm(
    "node_positive", "Node-positive", ("cn", "node_status"), _scale("node_status"), -0.15, 0.15, mask_group=_NODES
)
_NODE_BURDEN = PooledTerm(
    "node_burden", "cN2-3 against cN1", ("cn",), _compute_node_burden, -0.1, 0.15, is_centered=False, mask_group=_NODES
)
_HAS_GRADE_3 = _indicate("grade", 3)

PCR_TERMS = (
    *(_build_intercept(f"intercept {subtype}", (subtype,), -1, 2) for subtype in SUBTYPES),
    PooledTerm("age", "Each 10 years of age", ("age",), _scale("age", 10), -0.1, 0.1, mask_group=MaskGroup.AGE),
    _EXTENT,
    _NODE_STATUS,
    _NODE_BURDEN,
    PooledTerm("er_loss", "ER-negative, if HR+", ("er",), _indicate("er", 0), 0.7, 0.4, HR_POSITIVE, mask_group=_ER_PR),
    PooledTerm("pr_loss", "PR-negative, if HR+", ("pr",), _compute_pr_loss, 0.5, 0.3, HR_POSITIVE, mask_group=_ER_PR),
    PooledTerm("grade_1", "Grade 1 against 2", ("grade",), _indicate("grade", 1), -0.4, 0.3, mask_group=_GRADE),
    PooledTerm("grade_3", "Grade 3 against 2", ("grade",), _HAS_GRADE_3, 0.6, 0.3, mask_group=_GRADE),
    PooledTerm(
        "grade_3_luminal",
        "Grade 3, extra if HR+/HER2-",
        ("grade",),
        _HAS_GRADE_3,
        0.3,
        0.3,
        ("HR+/HER2-",),
        mask_group=_GRADE,
    ),
    PooledTerm("lobular", "Lobular histology", ("histology",), _indicate("histology", "lobular"), -0.6, 0.3),
    PooledTerm("stils", "Each 10% of stromal TILs", ("stils_percent",), _scale("stils_percent", 10), 0.12, 0.06),
    # No public cohort is read with the next four. They enter only a site's own model.
    PooledTerm("ki67", "Each 10% of Ki-67", ("ki67_percent",), _scale("ki67_percent", 10), 0.1, 0.2),
    PooledTerm("er_percent", "Each 10% of ER", ("er_percent",), _scale("er_percent", 10), -0.1, 0.1, HR_POSITIVE),
    PooledTerm("pr_percent", "Each 10% of PR", ("pr_percent",), _scale("pr_percent", 10), -0.05, 0.1, HR_POSITIVE),
    PooledTerm("her2_3", "HER2 IHC 3+", ("her2_ihc",), _indicate("her2_ihc", "3+"), 0.8, 0.4, HER2_POSITIVE),
    _build_regimen_term("no_anti_her2", "No anti-HER2 therapy, if HER2+", _lacks_anti_her2, -0.8, 0.3, HER2_POSITIVE),
    _build_regimen_term(
        "no_anti_her2_hr_negative", "No anti-HER2 therapy, extra if HR-", _lacks_anti_her2, -0.2, 0.3, ("HR-/HER2+",)
    ),
    _build_regimen_term(
        "dual_blockade", "Dual against single HER2 blockade", _encode_dual_blockade, 0.6, 0.25, HER2_POSITIVE
    ),
    _build_regimen_term(
        "immunotherapy", "Immunotherapy, if HER2-", _contain(DrugClass.IMMUNOTHERAPY), 0.55, 0.3, HER2_NEGATIVE
    ),
    _build_regimen_term(
        "platinum", "Platinum, if triple-negative", _contain(DrugClass.PLATINUM), 0.6, 0.25, ("triple-negative",)
    ),
    # No public cohort has both. Added together, the two effects exceed the gain of 0.56 in log-odds in KEYNOTE-522.
    _build_regimen_term(
        "platinum_with_immunotherapy",
        "Platinum with immunotherapy, beyond their separate effects",
        _has_platinum_and_immunotherapy,
        -0.4,
        0.15,
        ("triple-negative",),
    ),
    _build_regimen_term(
        "other_targeted",
        "Another targeted drug",
        _contain(DrugClass.OTHER_TARGETED, DrugClass.PARP_INHIBITOR),
        0.15,
        0.2,
        SUBTYPES,
    ),
    _build_regimen_term("reduced_chemotherapy", "Reduced chemotherapy", _has_reduced_chemotherapy, -0.6, 0.3, SUBTYPES),
)
"""For the log-odds of pCR."""

RESIDUAL_TERMS = (
    _build_intercept("residual intercept", SUBTYPES, 0, 2),
    _build_intercept("residual HR+/HER2-", ("HR+/HER2-",), 0.3, 0.3),
    _build_intercept("residual HER2+", HER2_POSITIVE, -0.3, 0.3),
    replace(_EXTENT, name="residual extent", prior_mean=0.6, prior_deviation=0.3),
    # These priors are narrow because some of Duke's baseline N may come from surgery.
    replace(_NODE_STATUS, name="residual node_positive", prior_mean=0.8, prior_deviation=0.3),
    replace(_NODE_BURDEN, name="residual node_burden", prior_mean=0.5, prior_deviation=0.3),
)
"""For the log-odds of advanced against early residual disease."""

TERMS_BY_NAME = {term.name: term for term in (*PCR_TERMS, *RESIDUAL_TERMS)}


def compute_term_values(terms: Sequence[PooledTerm], inputs: Inputs) -> FloatArray:
    """Return [patients, terms], before centering and regardless of subtype."""
    return np.column_stack([term.compute(inputs) for term in terms])


def build_subtype_matrix(terms: Sequence[PooledTerm]) -> BoolArray:
    """Return [subtypes, terms], True where the term applies."""
    return np.array([[subtype in term.subtypes for term in terms] for subtype in SUBTYPES])


def build_prior(terms: Sequence[PooledTerm]) -> Prior:
    return Prior(*np.array([(term.prior_mean, term.prior_deviation) for term in terms], dtype=float).T)
