"""The results printed in García-Galindo et al. (2023), Tables 4 to 6, and their comparison with a rerun."""

from itertools import product

import pandas as pd

from core.metrics.intervals import Estimate
from core.reports.table_models.paper_tables import (
    PAPER_EPSILONS,
    BenchmarkModel,
    PaperModel,
    SequentialModel,
    compute_paper_tables,
    format_paper_table,
)
from core.sequential.evaluation.results import Evaluation

DIFFERENCE_THRESHOLD = 0.04

_LEARNERS = ("logistic", "forest", "xgboost")
_BENCHMARK_MODELS: list[PaperModel] = [
    BenchmarkModel(learner, uses_biopsy) for uses_biopsy, learner in product((False, True), _LEARNERS)
]
_SEQUENTIAL_MODELS: list[PaperModel] = [
    SequentialModel(learner, score, epsilon)
    for score, learner, epsilon in product(("inverse-probability", "margin"), _LEARNERS, PAPER_EPSILONS)
]
_MODELS_BY_TABLE = {4: _BENCHMARK_MODELS, 5: _SEQUENTIAL_MODELS, 6: _SEQUENTIAL_MODELS}

# By table number and metric, with one value for each model of the table.
_PUBLISHED_THOUSANDTHS: dict[int, dict[str, tuple[int, ...]]] = {
    4: {
        "accuracy": (424, 434, 432, 524, 532, 536),
        "recall_pcr": (364, 217, 269, 488, 455, 360),
        "recall_early": (434, 514, 461, 480, 539, 672),
        "recall_advanced": (472, 538, 560, 630, 602, 510),
        "macro_f1": (416, 408, 414, 523, 525, 512),
    },
    5: {
        "coverage": (911, 798, 880, 768, 889, 788, 822, 774, 888, 782, 910, 816),
        "multiple_rate": (924, 813, 948, 839, 958, 863, 825, 663, 874, 724, 879, 747),
        "single_rate": (76, 187, 52, 161, 42, 137, 175, 337, 126, 276, 121, 253),
        "single_coverage": (873, 772, 820, 733, 866, 762, 828, 735, 854, 766, 901, 797),
        "true_single_rate": (66, 145, 43, 118, 37, 105, 145, 247, 108, 212, 109, 201),
    },
    6: {
        "accuracy": (519, 507, 527, 518, 528, 525, 494, 489, 524, 508, 515, 508),
        "recall_pcr": (463, 438, 371, 345, 314, 316, 421, 410, 366, 337, 320, 318),
        "recall_early": (506, 500, 604, 598, 674, 659, 505, 498, 564, 552, 639, 627),
        "recall_advanced": (598, 588, 570, 576, 526, 536, 554, 558, 623, 618, 528, 524),
        "macro_f1": (515, 501, 506, 494, 498, 497, 486, 479, 513, 493, 491, 483),
    },
}


def build_comparison_tables(evaluation: Evaluation) -> dict[int, pd.DataFrame]:
    """Compare `evaluation`, a run of the paper recipe with every learner, with each published table.

    A cell reads "rerun (interval) / published". † marks a difference above DIFFERENCE_THRESHOLD.
    """
    rerun_tables, tables = compute_paper_tables(evaluation), {}
    for number, published_values in _PUBLISHED_THOUSANDTHS.items():
        cells = {
            model: {
                metric: _format_comparison(rerun_tables[number][model][metric], values[model_index] / 1000)
                for metric, values in published_values.items()
            }
            for model_index, model in enumerate(_MODELS_BY_TABLE[number])
        }
        tables[number] = format_paper_table(cells)
    return tables


def _format_comparison(estimate: Estimate, published_value: float) -> str:
    marker = " †" if abs(estimate.value - published_value) > DIFFERENCE_THRESHOLD else ""
    return f"{estimate.value:.3f} ({estimate.low:.2f}–{estimate.high:.2f}) / {published_value:.3f}{marker}"
