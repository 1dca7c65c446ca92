"""The sections of a slide run's report: text, tables and charts."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from core.metrics.intervals import Estimate
from core.mil.assessment import is_above_chance
from core.mil.networks.architectures import ARCHITECTURES
from core.mil.networks.hyperparameters import Hyperparameters
from core.mil.tissue_maps.summary import TissueMapSummary
from core.mil.training.config import CrossValidationConfig
from core.mil.training.summaries import (
    CohortCounts,
    ComparisonSummary,
    DemoSummary,
    EndpointComparison,
    SimulationSummary,
    Summary,
    TrainingSummary,
)
from core.reports.document import Section
from core.reports.slides import charts
from core.reports.slides.fusion_report import build_fusion_section
from core.reports.slides.heatmap import LEGACY_DEMO_NOTICE
from core.reports.slides.tissue_maps import build_tissue_map_sections
from core.system.percentages import format_percent

_TITLES = {
    TrainingSummary: "Slide model",
    ComparisonSummary: "Slide models compared",
    SimulationSummary: "Model selection on simulated data",
    DemoSummary: "Tumour demonstration",
    TissueMapSummary: "Tissue map",
}
_SET_METRIC_LABELS = {
    "coverage": "Holds the true outcome",
    "single_rate": "One outcome",
    "single_coverage": "Of those, right",
    "multiple_rate": "Both",
    "empty_rate": "Empty",
}
_SIMULATION_TERMS = (
    "This simulation compares ways to choose a network from a small cohort; it uses no slides. "
    "NCV (nested cross-validation) retrains one network with the best settings. NECV (nested ensemble "
    "cross-validation), the default here, averages the networks that were trained while choosing those settings. "
    "NBFCV averages each fold's best network. A suffix of -1 or -3 keeps only that many networks. "
    "σ is the noise in the simulated data: the higher it is, the harder the classes are to separate. "
    "The Bayes accuracy is the best that any model can reach."
)


def get_slide_report_title(summary: Summary) -> str:
    return _TITLES[type(summary)]


def format_headlines(summary: Summary) -> list[str]:
    """Return the opening sentence of each section that states a main result."""
    count = len(summary.endpoints) if isinstance(summary, ComparisonSummary) else 1
    if isinstance(summary, TrainingSummary) and summary.fusion:
        count += 1
    return [str(section.blocks[0]) for section in build_slide_report_sections(summary)[:count]]


def build_slide_report_sections(summary: Summary) -> list[Section]:
    sections = _build_result_sections(summary)
    return [*sections, Section("Data", list(summary.data_notes))] if summary.data_notes else sections


def _build_result_sections(summary: Summary) -> list[Section]:
    match summary:
        case TrainingSummary():
            return _build_training_sections(summary)
        case ComparisonSummary():
            method = _format_method(summary.config, is_grouped=summary.endpoints[0].cohort.group_count is not None)
            method += _format_backends({backend for endpoint in summary.endpoints for backend in endpoint.backends})
            return [*map(_build_endpoint_section, summary.endpoints), Section("Method", [method])]
        case SimulationSummary():
            return _build_simulation_sections(summary)
        case TissueMapSummary():
            return build_tissue_map_sections(summary)
        case DemoSummary():
            return _build_demo_sections(summary)


def _build_training_sections(summary: TrainingSummary) -> list[Section]:
    cohort = summary.cohort
    headline = (
        f"The model {summary.architecture} tells {cohort.target_class} from {cohort.other_class} with an "
        f"out-of-fold AUC of {summary.auc}.{_format_chance_notice(summary.auc)}"
    )
    if not is_above_chance(summary.auc):
        headline += " The model therefore gives no verdict on any slide."
    cohort_text = f"{_format_cohort(cohort)} Features: {summary.source}."
    calibration_text = (
        f"The chance shown for a slide is the networks' output after Platt scaling. Its Brier score is "
        f"{summary.brier_score:.3f}, against {summary.base_rate_brier_score:.3f} for the base rate; lower is better."
    )
    sets_table = pd.DataFrame(
        {"ε": epsilon, **{label: _format_percent(metrics[key]) for key, label in _SET_METRIC_LABELS.items()}}
        for epsilon, metrics in summary.set_metrics.items()
    )
    sets_text = (
        "Each fold's patients are ranked among the other folds' patients of the same class, which puts coverage "
        "near 1 − ε by construction. How often a set holds one outcome is what shows the model's worth."
    )
    folds_table = pd.DataFrame(
        {
            "Fold": number,
            "Patients": fold.patient_count,
            "AUC": "none" if np.isnan(fold.auc) else f"{fold.auc:.3f}",
            "Inner AUC": f"{fold.validation_auc:.3f}",
            **_format_hyperparameters(fold.hyperparameters, summary.architecture),
        }
        for number, fold in enumerate(summary.folds, 1)
    )
    method = _format_method(summary.config, is_grouped=cohort.group_count is not None)
    return [
        Section("Result", [headline, cohort_text, charts.plot_roc(summary.roc_points)]),
        *([build_fusion_section(summary.fusion)] if summary.fusion else []),
        Section("Calibration", [calibration_text, charts.plot_reliability_bins(summary.reliability)]),
        Section("Prediction sets", [sets_table, sets_text]),
        Section("Folds", [method + _format_backends(summary.backends), folds_table]),
    ]


def _format_hyperparameters(hyperparameters: Hyperparameters, architecture: str) -> dict[str, str]:
    if ARCHITECTURES[hyperparameters.architecture or architecture].is_linear:
        return {"L2 penalty": f"{hyperparameters.weight_decay:g}"}
    return {
        "Learning rate": f"{hyperparameters.learning_rate:g}",
        "Weight decay": f"{hyperparameters.weight_decay:g}",
        "Dropout": f"{hyperparameters.dropout:g}",
        "Bottleneck": f"{hyperparameters.bottleneck_width:g}",
        "Wide": f"{hyperparameters.hidden_width:g}",
    }


def _build_endpoint_section(comparison: EndpointComparison) -> Section:
    cohort = comparison.cohort
    candidates = sorted(comparison.candidates, key=lambda candidate: -candidate.auc.value)
    best = candidates[0]
    headline = (
        f"For {cohort.target_class}, picking the best model inside each fold gives an AUC of {comparison.nested_auc}."
        f"{_format_chance_notice(comparison.nested_auc)}"
    )
    caveat = (
        f"Quote that figure. The top row ({best.architecture}, {best.feature_set}, {best.auc.value:.3f}) is the "
        f"highest of {len(candidates)} on the same test patients, so it tends to be optimistic. "
        f"The folds picked: {'; '.join(comparison.selected_candidates)}."
    )
    table = pd.DataFrame(
        {
            "Architecture": candidate.architecture,
            "Features": candidate.feature_set,
            "Out-of-fold AUC": str(candidate.auc),
            "Mean ± SD of folds": _format_mean_and_std(candidate.fold_aucs),
        }
        for candidate in candidates
    )
    blocks = [headline, caveat, _format_cohort(cohort), charts.plot_comparison(comparison), table]
    return Section(f"{cohort.target_class} or {cohort.other_class}", blocks)


def _build_simulation_sections(summary: SimulationSummary) -> list[Section]:
    levels = summary.levels
    gains = "; ".join(f"{level.necv_gain.format_decimal(1)} at σ = {level.sigma:g}" for level in levels)
    headline = f"NECV's lead over NCV, in points of accuracy: {gains}."
    method = (
        f"Synthetic data: 280 points of two Gaussian classes in 256 dimensions, tested on 5,000 more. "
        f"Each σ has {summary.dataset_count} data sets with {summary.trial_count} random settings each (the paper: "
        f"100 and 20), trained for at most {summary.max_epochs} epochs. Intervals are 95%, over data sets. "
        "The paper's values were read from its Figure 7B, to about 0.3 points."
    )
    gaps_table = pd.DataFrame({"Points below Bayes": list(levels[0].accuracy_gaps)})
    for level in levels:
        published = {name: gaps.get(level.sigma) for name, gaps in charts.PUBLISHED_GAPS.items()}
        gaps_table[f"σ = {level.sigma:g}, Bayes {level.bayes_accuracy:.1f}%"] = [
            gap.format_decimal(1) + (f", paper {published[name]}" if published.get(name) else "")
            for name, gap in level.accuracy_gaps.items()
        ]
    variance_text = (
        f"How much test accuracy varies when one setting is trained {summary.variance_fit_count} times on the same "
        f"data, averaged over {summary.variance_dataset_count} data sets for each σ (the paper: 1,000 and 100)."
    )
    return [
        Section(
            "Gap to the Bayes accuracy",
            [headline, _SIMULATION_TERMS, charts.plot_accuracy_gaps(levels), gaps_table, method],
        ),
        Section("Variation between trainings", [variance_text, charts.plot_accuracy_stds(levels)]),
    ]


def _build_demo_sections(summary: DemoSummary) -> list[Section]:
    headline = (
        "This model marks tumour-like tissue to show how heatmaps work. "
        "It gives no verdict on a slide or a patient, and knows nothing about response."
    )
    images_text = (
        f"Malignant against benign UCSB images, with folds grouped by imaging batch: AUC {summary.ucsb_auc}. "
        f"It marks {format_percent(summary.ucsb_positive_rates['malignant'])} of the tiles of held-out malignant "
        f"images and {format_percent(summary.ucsb_positive_rates['benign'])} of benign ones."
    )
    tiles_text = (
        f"Tumour against stroma, fat and muscle in held-out BreastHistoNet tiles: AUC {summary.tile_auc}. "
        "These tiles come from few slides, which the folds cannot separate, so the figure flatters."
    )
    return [
        Section("Purpose and limits", [headline, LEGACY_DEMO_NOTICE]),
        Section("Images", [images_text, charts.plot_roc(summary.ucsb_roc_points)]),
        Section("Tiles", [tiles_text, charts.plot_tissue_scores(summary.tissue_scores)]),
        Section("Method", [_format_method(summary.config, is_grouped=True)]),
    ]


def _format_cohort(cohort: CohortCounts) -> str:
    groups = f" in {cohort.group_count} groups" if cohort.group_count else ""
    excluded_count = cohort.excluded_count
    excluded = f" Other slides left out: {excluded_count}, listed in the run's left-out.csv." if excluded_count else ""
    other_count = cohort.patient_count - cohort.target_count
    return (
        f"{cohort.patient_count} patients{groups}, with {cohort.slide_count} slides: "
        f"{cohort.target_count} ({cohort.target_class}) and {other_count} ({cohort.other_class}).{excluded}"
    )


def _format_method(config: CrossValidationConfig, *, is_grouped: bool) -> str:
    unit = "group" if is_grouped else "patient"
    sampling = f" Each step draws {config.sample_size:,} tiles a patient." if config.sample_size else ""
    return (
        f"{config.selection} with up to {config.outer_fold_count} outer and {config.inner_fold_count} inner folds, "
        f"split by {unit}. Settings tried: {config.trial_count}. Epochs: at most {config.max_epochs}. "
        f"Seed: {config.seed}. PCA is fitted on each outer fold's training patients.{sampling} "
        f"Intervals are 95% and resample {unit}s. They leave out the variation between trainings."
    )


def _format_backends(backends: Collection[str]) -> str:
    return f" Device and precision of training: {', '.join(sorted(backends))}." if backends else ""


def _format_chance_notice(auc: Estimate) -> str:
    return "" if is_above_chance(auc) else " That is not shown to be better than chance."


def _format_percent(proportion: float) -> str:
    return "none" if np.isnan(proportion) else format_percent(proportion)


def _format_mean_and_std(values: list[float]) -> str:
    defined = pd.Series(values).dropna()
    return f"{defined.mean():.3f} ± {defined.std():.3f}" if len(defined) > 1 else "none"
