"""The baseline that every model must beat: the outcome rates of the patient's subtype."""

import numpy as np

from core.clinical import SUBTYPES
from core.sequential.model.inputs import Inputs, Sample
from core.sequential.model.stage import Assessment
from core.system.arrays import BoolArray, FloatArray


def assess_by_subtype_alone(train: Sample, test: Inputs) -> tuple[Assessment, Assessment]:
    """Return stage 1, which knows nothing of the patient, and stage 2, which knows the receptors."""
    compatible = test.compatible_subtypes
    is_subtype = train.inputs.subtypes == np.arange(len(SUBTYPES))[:, None]
    counts = is_subtype @ np.eye(train.class_count)[train.labels]
    return (
        assess_subtype_counts(counts, train.class_proportions, np.ones_like(compatible)),
        assess_subtype_counts(counts, train.class_proportions, compatible),
    )


def assess_subtype_counts(counts: FloatArray, class_proportions: FloatArray, compatible: BoolArray) -> Assessment:
    """`counts` is [subtypes, classes] and `compatible` [patients, subtypes]. A class's score is 1 minus its rate."""
    # One extra patient with the overall rates covers a subtype that the training patients lack.
    probabilities = compatible @ (counts + class_proportions)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    sizes = counts.sum(axis=1, keepdims=True)
    no_more_frequent = (counts[:, None, :] * (counts[:, None, :] <= counts[:, :, None])).sum(axis=2)
    p_values = (compatible[:, :, None] * (1 + no_more_frequent) / (1 + sizes)).max(axis=1)
    calibration_sizes = np.broadcast_to(compatible @ sizes, p_values.shape).astype(int)
    mask_indices = np.zeros(len(compatible), dtype=int)
    return Assessment(p_values, probabilities.argmax(axis=1), probabilities, calibration_sizes, mask_indices)
