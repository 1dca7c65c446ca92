"""The section of a slide model's report on whether it adds to the clinical model."""

import pandas as pd

from core.cases.entities import format_model_version
from core.conformal import DEFAULT_EPSILON
from core.mil.training.summaries import ADDED_VALUE_SIGNIFICANCE_LEVEL, ClinicalFit, FusionSummary
from core.reports.document import Section
from core.sequential.inference.result import join_words
from core.system.percentages import format_percent

_CLINICAL_FIT_TEXTS = {
    ClinicalFit.AS_INSTALLED: "No sign was found that it was trained on these patients, so it was used as it is.",
    ClinicalFit.COHORT_LEFT_OUT: "It was trained on this cohort, so it was refitted on its other cohorts.",
    ClinicalFit.CROSS_FITTED: (
        "It was trained on these patients, so each fold was scored by a model of the same form, fitted on the other "
        "folds. That model has less data than the installed one, which can flatter the slide."
    ),
}


def build_fusion_section(fusion: FusionSummary) -> Section:
    value, name = fusion.added_value, fusion.clinical_model_name
    p_value = "p < 0.001" if value.p_value < 0.001 else f"p = {value.p_value:.3f}"
    figures = f"AUC {value.combined_auc.value:.3f} with it and {value.clinical_auc.value:.3f} without, {p_value}"
    finding = "adds" if fusion.is_added_value_shown else "is not shown to add"
    headline = f"The slide {finding} to the clinical model {name}: {figures}. {_describe_use(fusion)}"
    table = pd.DataFrame(
        {
            "Held out": ["Clinical model", "With the slide"],
            "AUC": [str(value.clinical_auc), str(value.combined_auc)],
            "Log loss": [f"{value.clinical_log_loss:.3f}", f"{value.combined_log_loss:.3f}"],
        }
    )
    ratio = value.odds_ratio
    effect = (
        f"The AUC changes by {value.auc_gain}. One standard deviation of the slide score multiplies the odds of pCR by "
        f"{ratio.format_decimal(2)}, given the clinical probability, the subtype and any "
        f"group. At ε = {DEFAULT_EPSILON:g}, {format_percent(value.set_metrics['coverage'])} of the sets with the "
        f"slide hold the true outcome, and {format_percent(value.set_metrics['single_rate'])} hold one outcome."
    )
    rule = (
        f"The rule is the same for every cohort: that odds ratio must exceed 1 with one-sided p < "
        f"{ADDED_VALUE_SIGNIFICANCE_LEVEL:g}, the log loss must fall, and the slide model alone must beat chance. "
        "The clinical model's log loss is after recalibration on this cohort, so the slide gets no credit for that. "
        "Out-of-fold scores are not independent, so the p-value and these intervals are somewhat optimistic."
    )
    method = (
        f"{fusion.patient_count} patients have a stage 2 result with a known subtype. The clinical model is "
        f"{format_model_version(name, fusion.clinical_model_digest)}. {_CLINICAL_FIT_TEXTS[fusion.clinical_fit]}"
    )
    return Section("With the clinical model", [headline, table, effect, rule, method])


def _describe_use(fusion: FusionSummary) -> str:
    if not fusion.is_added_value_shown:
        return "It changes no patient's result."
    if not fusion.has_native_features:
        return "Its features are another tool's and cannot be computed for a case's slides, so it changes no result."
    return f"Once installed, it gives a result with the slide in {join_words(fusion.subtypes)} disease."
