"""A synthetic hospital, whose patients reach pCR far more often than Duke's."""

import numpy as np
import pandas as pd


def build_site_frame(patient_count, seed=0):
    rng = np.random.default_rng(seed)
    er, her2 = rng.random(patient_count) < 0.6, rng.random(patient_count) < 0.3
    signal = rng.normal(size=patient_count)
    pcr = rng.random(patient_count) < 1 / (1 + np.exp(-(1.6 - 2 * er + 1.5 * her2 + signal)))
    status = np.array(["negative", "positive"])
    return pd.DataFrame(
        {
            "patient_id": [f"SYN-{seed}-{number}" for number in range(patient_count)],
            "age": rng.uniform(30, 75, patient_count).round(),
            "tumour_size_mm": rng.uniform(50, 110, patient_count).round(),
            "er": status[er * 1],
            "pr": status[er * 1],
            "her2": status[her2 * 1],
            "outcome": np.where(pcr, "pcr", "residual"),
            "original_firstorder_Mean": signal,
            "original_glcm_Id": rng.normal(size=patient_count),
        }
    )
