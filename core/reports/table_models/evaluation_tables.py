"""The tables of an evaluation. Intervals are 95%."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from core.reports.document import build_table
from core.reports.table_models.headline_metrics import estimate_retained_accuracy, list_headline_metrics
from core.sequential.evaluation.results import Evaluation
from core.sequential.evaluation.variant import RetentionRule, Variant
from core.sequential.inference.result import get_class_label, to_sentence_case
from core.system.percentages import format_percent


def build_headline_table(variant: Variant) -> pd.DataFrame:
    return build_table(
        {"Figure": label, "Value (95% interval)": value} for label, value in list_headline_metrics(variant)
    )


def build_retention_table(variant: Variant, rule: RetentionRule) -> pd.DataFrame:
    """Tabulate the patients that `rule` retains, by their stage 1 prediction."""
    is_retained, is_correct = variant.get_retained_mask(rule), variant.stage1_predictions == variant.labels
    rows = []
    for class_index, name in enumerate(variant.classes):
        mask = is_retained & (variant.stage1_predictions == class_index)
        rows.append(
            {
                "Kept answer": to_sentence_case(get_class_label(name)),
                "Share of patients": format_percent(mask.mean(), 1),
                "Distinct patients": len(np.unique(variant.patient_codes[mask])),
                "Right (95% interval)": variant.estimate_proportion(is_correct, mask).format_percent(),
            }
        )
    return build_table(rows)


def build_ablation_table(evaluation: Evaluation) -> pd.DataFrame:
    """Tabulate each set of inputs, and the majority-class baseline."""
    rule, rows = RetentionRule(), []
    for inputs in evaluation.variant_keys["inputs"].unique():
        variant = evaluation.get_variant(inputs)
        rows.append(
            {
                "Inputs": to_sentence_case(inputs),
                "Stage 1 macro-F1": variant.estimate_macro_f1(variant.stage1_predictions),
                "Kept": f"{variant.get_retained_mask(rule).mean():.3f}",
                "Right among kept": estimate_retained_accuracy(variant, rule),
                "Stage 2 macro-F1": variant.estimate_macro_f1(variant.stage2_predictions),
                "Stage 2 AUC": variant.estimate_auc(2),
            }
        )
    majority_predictions = np.full_like(variant.labels, np.bincount(variant.labels).argmax())
    baseline = {
        "Inputs": "Always the commonest outcome",
        "Stage 1 macro-F1": variant.estimate_macro_f1(majority_predictions),
        "Kept": "1.000",
        "Right among kept": variant.estimate_proportion(majority_predictions == variant.labels),
    }
    return build_table([*rows, baseline])


def build_alternatives_table(evaluation: Evaluation) -> pd.DataFrame:
    """Tabulate the configuration with its learner, score or calibration changed, one at a time."""
    rule, rows = RetentionRule(), []
    for option, value in _iter_alternatives(evaluation):
        variant = evaluation.get_variant(**{option: value})
        is_covered = variant.get_covered_mask(1, rule.epsilon)
        min_class_coverage = min(is_covered[variant.labels == index].mean() for index in range(len(variant.classes)))
        rows.append(
            {
                "Change": f"{option}: {value}",
                "Stage 1 coverage": f"{is_covered.mean():.3f}",
                "In the worst class": f"{min_class_coverage:.3f}",
                "Kept": f"{variant.get_retained_mask(rule).mean():.3f}",
                "Right among kept": estimate_retained_accuracy(variant, rule),
                "Stage 2 macro-F1": variant.estimate_macro_f1(variant.stage2_predictions),
            }
        )
    return build_table(rows)


def _iter_alternatives(evaluation: Evaluation) -> Iterator[tuple[str, str]]:
    """Yield (option, value) pairs. The unchanged configuration appears once, under its learner."""
    for option in ("learner", "score", "calibration"):
        for value in evaluation.variant_keys[option].unique():
            if option == "learner" or value != getattr(evaluation.config, option):
                yield option, value


def build_calibration_table(variant: Variant) -> pd.DataFrame:
    rows = []
    for stage, probabilities in variant.probabilities.items():
        for class_index, name in enumerate(variant.classes):
            y_true, y_probability = variant.labels == class_index, probabilities[:, class_index]
            rows.append(
                {
                    "Chance": f"Stage {stage}, {get_class_label(name)}",
                    "Mean chance": f"{y_probability.mean():.3f}",
                    "Observed": f"{y_true.mean():.3f}",
                    "Brier score": f"{np.mean((y_probability - y_true) ** 2):.3f}",
                    "Brier score of the base rate": f"{y_true.var():.3f}",
                }
            )
    return build_table(rows)
