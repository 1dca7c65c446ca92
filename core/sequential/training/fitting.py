"""Algorithm 1's training: set aside calibration patients, then search and fit each stage."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from core.clinical.model_fields import is_site_field
from core.sequential.model.inputs import Sample
from core.sequential.model.learners import Hyperparameters
from core.sequential.model.preprocessing import Term, collect_source_fields
from core.sequential.model.recipes import RECIPES, TrainingConfig
from core.sequential.training.calibration import FittedStage, Fold
from core.sequential.training.mask_selection import STAGE1_MASK_BUDGET, STAGE2_MASK_BUDGET, select_masks
from core.sequential.training.search import SearchResult, list_candidates, search_hyperparameters
from core.sequential.training.splits import split_folds, split_stratified

CALIBRATION_PROPORTION = 2 / 7
"""Of the training patients. With a 30% test set, this gives the paper's 50 / 20 / 30."""
CROSS_CONFORMAL_FOLD_COUNT = 5


@dataclass(frozen=True)
class StagePlan:
    """How to fit one stage. Only the fields that `terms` read can reach the learner."""

    config: TrainingConfig
    terms: tuple[Term, ...]
    mask_budget: int
    has_final_predictor: bool = False
    hyperparameters: Hyperparameters | None = None
    """If set, used in place of a search."""

    @property
    def fields(self) -> tuple[str, ...]:
        return collect_source_fields(self.terms)

    def fit(self, sample: Sample, seed: int) -> tuple[FittedStage, StagePlan]:
        """Return the fitted stage, and this plan with the selected hyperparameters."""
        if self.config.calibration == "cross":
            splits = split_folds(sample.labels, CROSS_CONFORMAL_FOLD_COUNT, seed)
        else:
            splits = [split_stratified(sample.labels, CALIBRATION_PROPORTION, seed)]
        results = [self.search(sample[fit_rows], seed) for fit_rows, _ in splits]
        stage = FittedStage(
            [
                Fold(result.predictor, sample[calibration_rows], result.held_out)
                for result, (_, calibration_rows) in zip(results, splits, strict=True)
            ],
            select_masks(self.fields, results[0].predictor, sample.inputs[splits[0][0]], self.mask_budget),
            RECIPES[self.config.recipe].as_published,
            self.search(sample, seed).predictor if self.has_final_predictor else None,
        )
        return stage, replace(self, hyperparameters=results[0].hyperparameters)

    def search(self, sample: Sample, seed: int) -> SearchResult:
        candidates = [self.hyperparameters] if self.hyperparameters else list_candidates(self.config, seed)
        return search_hyperparameters(sample, self.terms, self.config, candidates, seed)


def build_stage_plans(config: TrainingConfig, available_fields: Collection[str]) -> tuple[StagePlan, StagePlan]:
    """Plan both stages with the recipe's terms that `available_fields` can supply."""
    recipe = RECIPES[config.recipe]
    stage1_terms, biopsy_terms = (
        tuple(term for term in terms if set(term.source_fields).issubset(available_fields))
        for terms in (recipe.stage1_terms, recipe.biopsy_terms)
    )
    biopsy_terms += tuple(map(Term, filter(is_site_field, available_fields)))
    return (
        StagePlan(config, stage1_terms, STAGE1_MASK_BUDGET),
        StagePlan(config, stage1_terms + biopsy_terms, STAGE2_MASK_BUDGET, has_final_predictor=recipe.as_published),
    )
