"""Tables 4 to 6 of García-Galindo et al. (2023), computed from an evaluation of the paper recipe."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from core.conformal import compute_set_metrics
from core.metrics.intervals import Estimate, compute_bootstrap_weights, summarize_bootstrap
from core.reports.document import build_table
from core.sequential.evaluation.results import Evaluation
from core.sequential.evaluation.variant import RetentionRule, Variant
from core.sequential.inference.result import to_sentence_case
from core.system.arrays import IntArray

PAPER_EPSILONS = (0.1, 0.2)


@dataclass(frozen=True)
class BenchmarkModel:
    """A row of Table 4: one classifier for every patient."""

    learner: str
    uses_biopsy: bool

    def __str__(self) -> str:
        return f"{self.learner}, {'MRI and biopsy' if self.uses_biopsy else 'MRI'}"


@dataclass(frozen=True)
class SequentialModel:
    """A row of Tables 5 and 6."""

    learner: str
    score: str
    epsilon: float

    def __str__(self) -> str:
        return f"{self.learner}, {self.score}, ε = {self.epsilon}"


type PaperModel = BenchmarkModel | SequentialModel
type PaperTable = dict[PaperModel, dict[str, Estimate]]


def compute_paper_tables(evaluation: Evaluation) -> dict[int, PaperTable]:
    """Return the estimates by table number, model and metric name."""
    tables: dict[int, PaperTable] = {4: {}, 5: {}, 6: {}}
    for learner in evaluation.variant_keys["learner"].unique():
        variant = evaluation.get_variant(learner=learner)
        mri_predictions = variant.encode_column("mri_benchmark_prediction")
        for uses_biopsy, predictions in ((False, mri_predictions), (True, variant.stage2_predictions)):
            tables[4][BenchmarkModel(learner, uses_biopsy)] = _estimate_point_metrics(variant, predictions)
        for score in evaluation.variant_keys["score"].unique():
            variant = evaluation.get_variant(learner=learner, score=score)
            for epsilon in PAPER_EPSILONS:
                model = SequentialModel(learner, score, epsilon)
                final_predictions = variant.get_final_predictions(RetentionRule(epsilon))
                tables[5][model] = _estimate_set_metrics(variant, epsilon)
                tables[6][model] = _estimate_point_metrics(variant, final_predictions)
    return tables


def format_paper_table(cells: Mapping[PaperModel, Mapping[str, object]]) -> pd.DataFrame:
    """Label the rows and columns of `cells`, which is keyed by model and metric name."""
    return build_table(
        {"Model": model} | {_format_metric_name(name): cell for name, cell in row.items()}
        for model, row in cells.items()
    )


def _format_metric_name(name: str) -> str:
    return "Macro-F1" if name == "macro_f1" else to_sentence_case(name.replace("_", " "))


def _estimate_point_metrics(variant: Variant, predictions: IntArray) -> dict[str, Estimate]:
    """Return the metrics defined in the paper's Table 2."""
    is_correct = predictions == variant.labels
    recalls = {
        f"recall_{name}": variant.estimate_proportion(is_correct, variant.labels == class_index)
        for class_index, name in enumerate(variant.classes)
    }
    return {
        "accuracy": variant.estimate_proportion(is_correct),
        **recalls,
        "macro_f1": variant.estimate_macro_f1(predictions),
    }


def _estimate_set_metrics(variant: Variant, epsilon: float) -> dict[str, Estimate]:
    """Return the metrics defined in the paper's Table 3, for stage 1."""
    weights = compute_bootstrap_weights(variant.patient_codes)
    resampled_metrics = compute_set_metrics(variant.get_prediction_sets(1, epsilon), variant.labels, weights)
    return {name: summarize_bootstrap(values) for name, values in resampled_metrics.items()}
