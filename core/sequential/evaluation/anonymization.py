"""Removes from an evaluation what could identify a patient, before it is stored with a model."""

import numpy as np

from core.datasets.provenance import PROVENANCE_BY_NAME
from core.sequential.evaluation.results import VARIANT_COLUMNS, Evaluation
from core.sequential.model.stage import Assessment
from core.sequential.training.cohort import MIN_GROUP_SIZE, Cohort
from core.sequential.training.groups import GROUP_COLUMN
from core.system.arrays import IntArray


def anonymize_evaluation(evaluation: Evaluation, cohort: Cohort, patient_codes: IntArray) -> Evaluation:
    """Replace identifiers with codes, suppress rare subtypes and groups, aggregate subgroups, discard row order."""
    pseudonyms = {name: f"R{code:05d}" for name, code in zip(cohort.patients["patient_id"], patient_codes, strict=True)}
    rows = evaluation.rows.assign(patient_id=evaluation.rows["patient_id"].map(pseudonyms))
    sizes = cohort.patients["subtype"].value_counts()
    rows["subtype"] = rows["subtype"].mask(rows["subtype"].isin(sizes.index[sizes < MIN_GROUP_SIZE]), "unknown")
    if cohort.is_grouped:
        is_small = rows[GROUP_COLUMN].map(cohort.patients[GROUP_COLUMN].value_counts()) < MIN_GROUP_SIZE
        numbers = rows["split"][is_small].rank(method="dense").astype(int)
        rows.loc[is_small, GROUP_COLUMN] = "Small group " + numbers.astype("str")
    rows = rows.sort_values([*VARIANT_COLUMNS, "split", "patient_id"], ignore_index=True)
    return Evaluation(evaluation.config, evaluation.classes, rows).aggregate_subgroups()


def redact_private_cohorts(
    stage1: Assessment, stage2: Assessment, cohort: Cohort, patient_codes: IntArray
) -> tuple[Assessment, Assessment]:
    """Redact the results from which a private field could be read. Rows are in the order of `cohort.group_rows`.

    Stage 1 reads so few fields that even a rounded probability reveals them, so its rows are permuted among patients
    of the same group and outcome, which preserves the group's metrics. Stage 2 is rounded to hundredths.
    """
    rows = np.concatenate(cohort.group_rows)
    private_names = [name for name, provenance in PROVENANCE_BY_NAME.items() if provenance.has_private_fields]
    is_private = cohort.sources.isin(private_names).to_numpy()[rows]
    indices = np.flatnonzero(is_private)
    strata = cohort.sample.labels[rows][indices], cohort.group_indices[rows][indices]
    by_code = indices[np.lexsort((patient_codes[rows][indices], *strata))]
    permutation = np.arange(len(rows))
    permutation[by_code] = indices[np.lexsort((stage1.probabilities[indices, 0], *strata))]
    # Rounding up preserves p > ε for every ε in hundredths.
    p_values = np.ceil(np.round(100 * stage2.p_values, 9)) / 100
    return (
        stage1._replace(
            p_values=stage1.p_values[permutation],
            predictions=stage1.predictions[permutation],
            probabilities=stage1.probabilities[permutation],
        ),
        stage2._replace(
            p_values=np.where(is_private[:, None], p_values, stage2.p_values),
            probabilities=np.where(is_private[:, None], stage2.probabilities.round(2), stage2.probabilities),
        ),
    )
