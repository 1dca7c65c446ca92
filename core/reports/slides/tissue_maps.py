"""The report of a tissue map. Every figure is read from its summary."""

from collections.abc import Sequence

import pandas as pd

from core.mil.tissue_maps.summary import MIN_RICH_CELL_COUNT, SourceResult, TissueMapSummary, TissueType
from core.reports.document import Section, build_table
from core.reports.slides import charts
from core.reports.slides.heatmap import format_limits
from core.system.percentages import format_percent

_SUBJECTS = {TissueType.TUMOUR: "tumour-like tissue", TissueType.LYMPHOCYTES: "lymphocyte-rich tissue"}
_TASKS = {
    TissueType.TUMOUR: (
        f"BRCA-M2C: tiles with {MIN_RICH_CELL_COUNT} or more tumour or epithelial cells against tiles with none. "
        "UCSB: malignant against benign images, by their mean score. BreastHistoNet: the classes Tumor, PGCC and "
        "In-situ against the others, except apocrine and mucinous change."
    ),
    TissueType.LYMPHOCYTES: (
        f"BRCA-M2C: tiles with {MIN_RICH_CELL_COUNT} or more lymphocytes against tiles with none. "
        "BreastHistoNet: immune cells against the other classes. UCSB has no such labels."
    ),
}


def build_tissue_map_sections(summary: TissueMapSummary) -> list[Section]:
    headline = (
        f"This model maps {_SUBJECTS[summary.tissue_type]} in breast H&E. "
        "It gives no verdict on a slide or a patient, and knows nothing about response."
    )
    left_out_text = (
        "Each row is a model trained on the other sources. It shows what a new laboratory can cost, though the "
        f"shipped model has one source more. {_TASKS[summary.tissue_type]} A tile is marked above 0.5. "
        "Spearman's correlation is between an image's mean score and its count of these cells."
    )
    folds_text = (
        f"{summary.fold_count} folds, with every source in training. BRCA-M2C is split by patient and UCSB by imaging "
        "batch. BreastHistoNet comes from few slides, which the folds cannot separate, so its row flatters."
    )
    familiarity_text = (
        "The proportion of a left-out source's tiles that are marked unfamiliar. The first column is the false-alarm "
        "rate. The detector was trained on changes of these kinds, so expect it to find other changes less often."
    )
    familiarity_table = build_table(
        {"Left out": result.source, "Unchanged": format_percent(result.false_alarm_rate, 1)}
        | {name[0].upper() + name[1:]: format_percent(rate) for name, rate in result.detection_rates.items()}
        for result in summary.familiarity_results
    )
    method_text = (
        f"Features: {summary.feature_source}. Training tiles, all augmented: {summary.training_tile_count:,}. "
        f"Seed: {summary.seed}. Intervals are 95% and resample the units of the folds."
    )
    tissue_chart = charts.plot_tissue_scores(summary.tissue_scores)
    return [
        Section("Purpose and limits", [headline, format_limits(summary.left_out_aucs)]),
        Section("On a source left out", [left_out_text, _build_result_table(summary.left_out_results), tissue_chart]),
        Section(
            "On new patients of the same sources", [folds_text, _build_result_table(summary.cross_validated_results)]
        ),
        Section("Unfamiliar tissue", [familiarity_text, familiarity_table]),
        Section("Method", [method_text]),
    ]


def _build_result_table(results: Sequence[SourceResult]) -> pd.DataFrame:
    return build_table(
        {
            "Source": result.source,
            "Positives": f"{result.positive_count:,}",
            "Negatives": f"{result.negative_count:,}",
            "AUC": result.auc,
            "Marked in positives": format_percent(result.positive_rate),
            "Marked in negatives": format_percent(result.false_positive_rate),
            "Spearman": "" if result.count_correlation is None else f"{result.count_correlation:.2f}",
        }
        for result in results
    )
