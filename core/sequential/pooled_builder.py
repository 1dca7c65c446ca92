"""From a grouped cohort to a complete pooled model and its evaluation."""

from typing import Any

import numpy as np

from core.metrics.intervals import Z_95
from core.sequential.evaluation.anonymization import anonymize_evaluation, redact_private_cohorts
from core.sequential.evaluation.pooled import POOLED_CONFIG, assess_left_out_groups, evaluate_pooled_model
from core.sequential.evaluation.results import Evaluation
from core.sequential.inference.explanation import compute_global_importance
from core.sequential.inference.scenarios import count_regimen_classes
from core.sequential.model.feature_ranges import FeatureRanges
from core.sequential.model.inputs import UNKNOWN_SUBTYPE, FieldEncoding
from core.sequential.model.out_of_sample import OutOfSamplePredictions
from core.sequential.model.pooled.predictor import PooledPredictor
from core.sequential.model.pooled.terms import RESIDUAL_TERMS, compute_term_values
from core.sequential.model.two_stage import TwoStageModel
from core.sequential.training.cohort import MIN_PATIENTS_PER_CLASS, Cohort, count_outcomes, draw_patient_codes
from core.sequential.training.pooled.fitting import fit_residual_model, fit_stages
from core.sequential.training.population import summarize_population
from core.sequential.training.provenance import describe_provenance


def build_pooled_model(cohort: Cohort) -> tuple[TwoStageModel, Evaluation]:
    """Return an unsaved model and its anonymized evaluation. It has three classes if enough patients have a stage."""
    inputs, labels, staged = cohort.sample.inputs, cohort.sample.labels, cohort.residual_sample
    stage1, stage2 = fit_stages(inputs, labels == 0, cohort.group_indices)
    residual = None
    if np.bincount(staged.labels, minlength=2).min() >= MIN_PATIENTS_PER_CLASS:
        residual = fit_residual_model(stage2.predictor.subtype_prior, staged.inputs, staged.labels == 1)
    stage1, stage2 = stage1.with_residual_model(residual), stage2.with_residual_model(residual)

    patient_codes, rows = draw_patient_codes(cohort.digest, len(labels)), np.concatenate(cohort.group_rows)
    stage1_out_of_sample, stage2_out_of_sample = (
        OutOfSamplePredictions.from_binary_labels(patient_codes[rows], labels[rows], assessment)
        for assessment in redact_private_cohorts(*assess_left_out_groups(cohort, residual), cohort, patient_codes)
    )
    model = TwoStageModel(
        config=POOLED_CONFIG,
        classes=("pcr", "early", "advanced") if residual else cohort.classes,
        feature_names=(),
        feature_blocks=(),
        encoding=FieldEncoding.from_schema(
            (*stage2.fields, *(name for term in RESIDUAL_TERMS for name in term.fields))
        ),
        stage1_fields=stage1.fields,
        stage2_fields=stage2.fields,
        stage1=stage1,
        stage2=stage2,
        ranges=FeatureRanges.fit(inputs.features, ()),
        stage1_out_of_sample=stage1_out_of_sample,
        stage2_out_of_sample=stage2_out_of_sample,
        outcome_counts=count_outcomes(cohort.patients["subtype"], labels, cohort.classes),
        sketches=(cohort.sketch,),
        metadata={
            **describe_provenance(cohort),
            "seed": 0,
            "population": summarize_population(inputs, stage1.fields),
            "importance": [compute_global_importance(stage, inputs, (), 1) for stage in (stage1, stage2)],
            "effects": _summarize_effects(stage2.predictor, cohort),
            "regimen_classes": count_regimen_classes(stage2.predictor, inputs, cohort.group_indices),
        },
    )
    assessments = redact_private_cohorts(*assess_left_out_groups(cohort), cohort, patient_codes)
    return model, anonymize_evaluation(evaluate_pooled_model(cohort, assessments), cohort, patient_codes)


def _summarize_effects(predictor: PooledPredictor, cohort: Cohort) -> list[dict[str, Any]]:
    """Return each term's odds ratio, and the number of patients and cohorts that have the trait or measurement."""
    model, inputs, effects = predictor.pcr, cohort.sample.inputs, []
    applies = model.subtype_matrix[inputs.subtypes] & (inputs.subtypes != UNKNOWN_SUBTYPE)[:, None]
    is_informative = (compute_term_values(model.terms, inputs) > 0) & (applies | model.subtype_matrix.all(axis=0))
    for index, term in enumerate(model.terms):
        if term.fields:
            margin, groups = (
                Z_95 * np.sqrt(model.covariance[index, index]),
                cohort.group_indices[is_informative[:, index]],
            )
            odds_ratio, low, high = np.exp(model.coefficients[index] + margin * np.array([0, -1, 1])).round(3).tolist()
            counts = {"patient_count": len(groups), "cohort_count": len(np.unique(groups))}
            effects.append({"label": term.label, "odds_ratio": odds_ratio, "low": low, "high": high, **counts})
    return effects
