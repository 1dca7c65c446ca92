"""The tables of a validation on local patients. Intervals are 95%."""

import numpy as np
import pandas as pd

from core.clinical import SUBTYPES
from core.metrics.classification import compute_auc
from core.metrics.intervals import Estimate
from core.reports.document import build_table
from core.reports.patient.results_table import build_results_table
from core.sequential.inference.result import get_class_label, to_sentence_case
from core.sequential.training.cohort import get_subgroups
from core.sequential.validation.local_validation import StagePredictions, Validation
from core.system.arrays import BoolArray
from core.system.percentages import format_percent

_BASELINE_LABEL = "Subtype alone"
_METRIC_LABELS = {
    "auc": "{positive_class} AUC",
    "observed": "Share with {positive_class}",
    "mean_probability": "Mean probability of {positive_class}",
    "calibration_slope": "Calibration slope (1 is ideal)",
    "brier": "Brier score (lower is better)",
    "brier_skill": "Brier skill (0 is the local base rate)",
    "coverage": "Coverage (target {target:.0%})",
    "settled": "Sets that settle {positive_class} or not",
    "macro_f1": "Macro-F1",
}
_PERCENT_METRICS = ("observed", "mean_probability", "coverage", "settled")


def build_metrics_table(validation: Validation) -> pd.DataFrame:
    header = "Figure (95% interval)"
    columns = {f"Stage {stage}": metrics for stage, metrics in validation.metrics.items()}
    patient_counts = {f"Stage {stage}": len(predictions.labels) for stage, predictions in validation.stages.items()}
    if baseline := validation.subtype_baseline:
        columns[_BASELINE_LABEL], patient_counts[_BASELINE_LABEL] = baseline.metrics, len(baseline.labels)
    rows: list[dict[str, object]] = [{header: "Patients", **patient_counts}]
    for name, template in _METRIC_LABELS.items():
        label = template.format(positive_class=validation.positive_class_label, target=1 - validation.epsilon)
        cells = {
            column: metrics[name].format_percent() if name in _PERCENT_METRICS else metrics[name]
            for column, metrics in columns.items()
        }
        if baseline and name == "macro_f1" and len(validation.cohort.classes) > 2:
            cells[_BASELINE_LABEL] = ""
        if 3 in validation.stages and name == "macro_f1" and len(validation.cohort.classes) > 2:
            cells["Stage 3"] = ""
        rows.append({header: label, **cells})
    return build_table(rows)


def build_subtype_table(validation: Validation) -> pd.DataFrame | None:
    """Tabulate stage 2 within each subtype. Return None if no patient has one."""
    if (baseline := validation.subtype_baseline) is None:
        return None
    subtypes, rows = get_subgroups(validation.cohort.table)["subtype"].to_numpy(), []
    for name in SUBTYPES:
        predictions = validation.stages[2].select_patients(subtypes == name)
        if not len(predictions.labels):
            continue
        y_true, probabilities = predictions.labels == 0, predictions.probabilities[:, 0]
        baseline_probabilities = baseline.select_patients(subtypes == name).probabilities[:, 0]
        has_both_outcomes = y_true.any() and not y_true.all()
        rows.append(
            {
                "Stage 2": name,
                "Patients": len(y_true),
                "AUC": f"{compute_auc(y_true, probabilities):.2f}" if has_both_outcomes else "none",
                "Predicted": format_percent(probabilities.mean()),
                "Observed": predictions.estimate_proportion(y_true).format_percent(),
                "Brier": f"{np.mean((probabilities - y_true) ** 2):.3f}",
                "Brier, subtype alone": f"{np.mean((baseline_probabilities - y_true) ** 2):.3f}",
                "Coverage": estimate_group_coverage(validation.stages[2], subtypes == name).format_percent(),
            }
        )
    return build_table(rows)


def list_headline_tables(validation: Validation) -> list[pd.DataFrame]:
    subtype_table = build_subtype_table(validation)
    return [build_metrics_table(validation), *([] if subtype_table is None else [subtype_table])]


def build_coverage_table(validation: Validation) -> pd.DataFrame:
    return build_table(
        {"Coverage of": to_sentence_case(label), "Patients": mask.sum()}
        | {
            f"Stage {stage}": estimate_group_coverage(predictions, mask).format_percent()
            for stage, predictions in validation.stages.items()
        }
        for label, mask in list_groups(validation)
    )


def build_retention_table(validation: Validation) -> pd.DataFrame:
    """Tabulate the retained patients with and without the gate, in total and by prediction."""
    stage1 = validation.stages[1]
    is_correct = stage1.predictions == stage1.labels
    groups = []
    for label, gate in (("With the gate", True), ("Without the gate", False)):
        is_retained = validation.get_retained_mask(gate=gate)
        groups.append((label, is_retained))
        if is_retained.any():
            groups += [
                (f"{label}, answer {get_class_label(name)}", is_retained & (stage1.predictions == class_index))
                for class_index, name in enumerate(validation.cohort.classes)
            ]
    return build_table(
        {
            "Kept at stage 1": label,
            "Patients": mask.sum(),
            "Share of all": stage1.estimate_proportion(mask).format_percent(),
            "Right": stage1.estimate_proportion(is_correct, mask).format_percent(),
        }
        for label, mask in groups
    )


def build_predictions_table(validation: Validation) -> pd.DataFrame:
    """Return each patient's outcome and result: the rows of predictions.csv."""
    cohort = validation.cohort
    # A recalibrated model predicts the cohort's classes, which may be coarser than the original model's.
    classes = cohort.classes if validation.recalibrated else validation.model.classes
    table = build_results_table(validation.results, classes)
    table.insert(1, "outcome", np.array(cohort.classes)[cohort.labels])
    return table


def list_groups(validation: Validation) -> list[tuple[str, BoolArray]]:
    """Return a label and a mask over the cohort for each outcome and subtype that occurs."""
    cohort = validation.cohort
    subtypes = get_subgroups(cohort.table)["subtype"].to_numpy()
    groups = [
        *((get_class_label(name), cohort.labels == class_index) for class_index, name in enumerate(cohort.classes)),
        *((name, subtypes == name) for name in SUBTYPES),
        ("subtype unknown", subtypes == "unknown"),
    ]
    return [(label, mask) for label, mask in groups if mask.any()]


def estimate_group_coverage(predictions: StagePredictions, mask: BoolArray) -> Estimate:
    """`mask` is over the whole cohort, of which `predictions` may cover a subset."""
    return predictions.estimate_proportion(predictions.covered, mask[predictions.row_indices])
