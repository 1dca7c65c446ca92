"""Recipes, which declare each stage's terms, and the training configuration that names one."""

from collections.abc import Mapping
from dataclasses import dataclass

from core.clinical import GRADE_COMPONENTS
from core.conformal import SCORE_FUNCTIONS
from core.sequential.model.inputs import RECEPTORS
from core.sequential.model.learners import LEARNERS
from core.sequential.model.preprocessing import REGIMEN_TRAITS, Term, collect_source_fields
from core.system.errors import InputError

CALIBRATIONS = ("split", "class-conditional", "ordinal", "cross")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    uses_features: bool
    stage1_terms: tuple[Term, ...]
    biopsy_terms: tuple[Term, ...]
    """The terms that stage 2 adds."""
    as_published: bool = False
    """Use the paper's preprocessing and search, score uncalibrated output, and refit stage 2 on all patients."""

    @property
    def stage1_fields(self) -> tuple[str, ...]:
        return collect_source_fields(self.stage1_terms)

    @property
    def stage2_fields(self) -> tuple[str, ...]:
        return collect_source_fields((*self.stage1_terms, *self.biopsy_terms))


_STAGING_TERMS = (Term("tumour_size_mm", "log"), Term("ct"), Term("cn"), Term("cn", "equals", 0), Term("node_status"))
_BIOPSY_TERMS = (
    Term("er"),
    Term("pr"),
    Term("hr"),
    Term("her2"),
    Term("subtype", "equals", "HR+/HER2-"),
    Term("grade"),
    Term("histology", "one_hot", "lobular"),
    *map(Term, ("er_percent", "pr_percent", "ki67_percent", "stils_percent")),
    Term("her2_ihc", "equals", "3+"),
    *(Term("regimen", "regimen", trait) for trait in REGIMEN_TRAITS),
)
RECIPES = {
    "radiomics": Recipe(
        uses_features=True,
        stage1_terms=(Term("age"), Term("menopause"), *_STAGING_TERMS),
        biopsy_terms=_BIOPSY_TERMS,
    ),
    "routine": Recipe(uses_features=False, stage1_terms=(Term("age"), *_STAGING_TERMS), biopsy_terms=_BIOPSY_TERMS),
    "paper": Recipe(
        uses_features=True,
        stage1_terms=(Term("age"), Term("menopause")),
        biopsy_terms=tuple(
            map(Term, ("ct", "cn", "cm", *RECEPTORS, "grade", "histology", *GRADE_COMPONENTS, "subtype"))
        ),
        as_published=True,
    ),
}


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """Everything that determines a model, apart from the cohort and the seed."""

    recipe: str = "radiomics"
    learner: str = "logistic"
    score: str = "margin"
    calibration: str = "split"

    def __post_init__(self) -> None:
        for option, value, allowed in (
            ("recipe", self.recipe, RECIPES),
            ("learner", self.learner, LEARNERS),
            ("score", self.score, SCORE_FUNCTIONS),
            ("calibration", self.calibration, CALIBRATIONS),
        ):
            if value not in allowed:
                raise InputError(f"No {option} is called {value}. Use {', '.join(allowed)}.")


def encode_config(config: TrainingConfig) -> dict[str, str]:
    """Return the stored form. Its keys are also column names of an evaluation."""
    return {
        "recipe": config.recipe,
        "learner": config.learner,
        "score": config.score,
        "calibration": config.calibration,
    }


def decode_config(stored: Mapping[str, str]) -> TrainingConfig:
    return TrainingConfig(
        recipe=stored["recipe"], learner=stored["learner"], score=stored["score"], calibration=stored["calibration"]
    )
