"""Synthetic patients of several hospitals, with a known probability of pCR."""

import numpy as np
import pandas as pd

from core.clinical import SUBTYPES
from core.sequential.training.cohort import Cohort
from core.tables import read_frame

_SUBTYPE_LOGITS = np.array([-2.0, -0.7, 0.5, -0.6])


def generate_hospitals(hospital_count=6, patients_per_hospital=200, seed=0, hospital_deviation=0.3):
    """Return the table and each patient's true probability. Every second hospital records HR in place of ER and PR."""
    rng, count = np.random.default_rng(seed), hospital_count * patients_per_hospital
    hospitals = np.repeat(np.arange(hospital_count), patients_per_hospital)
    subtypes = rng.choice(len(SUBTYPES), count, p=[0.4, 0.17, 0.13, 0.3])
    hr = np.where(subtypes < 2, "positive", "negative")
    is_her2, has_extra_drug = np.isin(subtypes, (1, 2)), rng.random(count) < 0.4
    grade, ct, ki67 = rng.integers(1, 4, count), rng.integers(1, 5, count), rng.integers(5, 90, count)
    logits = _SUBTYPE_LOGITS[subtypes] + 0.6 * (grade - 2) - 0.3 * (ct - 2.5) + 0.8 * has_extra_drug
    logits += 0.03 * (ki67 - 47) + rng.normal(0, hospital_deviation, hospital_count)[hospitals]
    probabilities = 1 / (1 + np.exp(-logits))
    receptors = np.where(hospitals % 2, None, hr)
    frame = pd.DataFrame(
        {
            "patient_id": [f"SYNTHETIC-{seed}-{number}" for number in range(count)],
            "hospital": [f"Hospital {number}" for number in hospitals],
            "age": rng.integers(28, 80, count),
            "ct": ct,
            "cn": rng.integers(0, 4, count),
            "er": receptors,
            "pr": receptors,
            "hr": np.where(hospitals % 2, hr, None),
            "her2": np.where(is_her2, "positive", "negative"),
            "grade": grade,
            "ki67_percent": ki67,
            "regimen": np.array([["AC-T", "AC-T + pembro"], ["TCH", "TCHP"]])[is_her2 * 1, has_extra_drug * 1],
            "outcome": np.where(rng.random(count) < probabilities, "pcr", "residual"),
        }
    )
    return frame, probabilities


def build_grouped_cohort(frame, recipe="routine", group_column="hospital"):
    return Cohort.from_table(read_frame(frame), recipe, group_column=group_column)
