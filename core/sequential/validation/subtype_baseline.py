"""What subtype alone predicts for a local cohort: the first class against the others."""

import numpy as np

from core.clinical import SUBTYPES
from core.clinical.patient_table import PatientTable
from core.sequential.evaluation.baseline import assess_by_subtype_alone, assess_subtype_counts
from core.sequential.model.inputs import SUBTYPE_FIELDS, FieldEncoding, Inputs, Sample
from core.sequential.model.stage import Assessment, concatenate_assessments
from core.sequential.model.two_stage import ALL_PATIENTS, TwoStageModel
from core.sequential.training.splits import split_folds
from core.system.arrays import IntArray

_FOLD_COUNT = 5


def assess_with_training_rates(model: TwoStageModel, table: PatientTable) -> Assessment:
    def get_binary_counts(group: str) -> list[int]:
        first, *others = model.outcome_counts.get(group, {"": 0}).values()
        return [first, sum(others)]

    counts, totals = np.array([*map(get_binary_counts, SUBTYPES)]), np.array(get_binary_counts(ALL_PATIENTS))
    return assess_subtype_counts(counts, totals / totals.sum(), _encode_receptors(table).compatible_subtypes)


def assess_with_local_rates(table: PatientTable, labels: IntArray) -> Assessment:
    """The rates are cross-validated, as the figures of a recalibrated model are."""
    sample = Sample(_encode_receptors(table), np.minimum(labels, 1), 2)
    splits = split_folds(sample.labels, _FOLD_COUNT, 0)
    folds = [assess_by_subtype_alone(sample[train], sample.inputs[test])[1] for train, test in splits]
    order = np.argsort(np.concatenate([test for _, test in splits]))
    p_values, predictions, probabilities, sizes, mask_indices, _ = concatenate_assessments(folds)
    return Assessment(p_values[order], predictions[order], probabilities[order], sizes[order], mask_indices[order])


def _encode_receptors(table: PatientTable) -> Inputs:
    return Inputs.from_table(table, (), FieldEncoding.from_schema(SUBTYPE_FIELDS))
