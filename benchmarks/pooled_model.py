"""The pooled model's speed and its dependence on the priors: python -m benchmarks.pooled_model COHORTS.csv

COHORTS.csv comes from `neoresponse import-cohorts`. Timings are CPU seconds on one core, the best of five.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from core.metrics.classification import compute_auc
from core.sequential.evaluation.pooled import evaluate_pooled_model
from core.sequential.model.pooled.terms import PCR_TERMS, build_subtype_matrix, compute_term_values
from core.sequential.training.cohort import Cohort
from core.sequential.training.pooled.fitting import fit_predictor, list_stage_fields, select_terms
from core.tables import read_patients

MIN_ZERO_CENTERED_DEVIATION = 0.5


def measure_cpu_time(function, *args):
    timings = []
    for _ in range(5):
        start = time.process_time()
        function(*args)
        timings.append(time.process_time() - start)
    return min(timings)


def build_stage_matrices(inputs):
    """Return each stage's columns of the pooled model, with NaN for unknown values."""
    terms = select_terms(PCR_TERMS, inputs)
    values = compute_term_values(terms, inputs) * (inputs.compatible_subtypes @ build_subtype_matrix(terms))
    stage1_fields, _ = list_stage_fields(terms)
    return values[:, [bool(set(term.fields) & set(stage1_fields)) for term in terms]], values


def run_plain_evaluation(matrices, cohort):
    """Fit and apply one scikit-learn pipeline per stage and fold, with no calibration, intervals or sets."""
    for group, test_rows in enumerate(cohort.group_rows):
        is_train = cohort.group_indices != group
        for matrix in matrices:
            pipeline = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), LogisticRegression())
            pipeline.fit(matrix[is_train], cohort.sample.labels[is_train]).predict_proba(matrix[test_rows])


def print_left_out_scores(label, terms, cohort):
    inputs, is_pcr = cohort.sample.inputs, cohort.sample.labels == 0
    probabilities = np.empty(len(inputs))
    for group, test_rows in enumerate(cohort.group_rows):
        is_train = cohort.group_indices != group
        predictor, _ = fit_predictor(inputs[is_train], is_pcr[is_train], cohort.group_indices[is_train], terms)
        probabilities[test_rows] = predictor.predict(inputs[test_rows]).probabilities[:, 0]
    errors, auc = probabilities - is_pcr, compute_auc(is_pcr, probabilities)
    print(f"| {label} | {auc:.3f} | {100 * errors.mean():+.1f} | {np.mean(errors**2):.3f} |")


def main(path):
    cohort = Cohort.from_table(read_patients(path), "routine", group_column="cohort")
    zero_centered = [
        replace(term, prior_mean=0, prior_deviation=max(term.prior_deviation, MIN_ZERO_CENTERED_DEVIATION))
        for term in PCR_TERMS
    ]
    print("| Priors | AUC | Mean probability minus observed rate, points | Brier score |")
    print_left_out_scores("As shipped", PCR_TERMS, cohort)
    print_left_out_scores("Centred on zero", zero_centered, cohort)

    seconds = measure_cpu_time(evaluate_pooled_model, cohort)
    plain_seconds = measure_cpu_time(run_plain_evaluation, build_stage_matrices(cohort.sample.inputs), cohort)
    print(f"Evaluation {seconds:.3f} s; plain scikit-learn fits {plain_seconds:.3f} s; {seconds / plain_seconds:.1f}x")


if __name__ == "__main__":
    with threadpool_limits(1):
        main(Path(sys.argv[1]))
