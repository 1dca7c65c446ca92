"""Assessments as rows of an evaluation. The column names and the `inputs` values here are a stored format."""

import numpy as np
import pandas as pd

from core.sequential.model.recipes import TrainingConfig, encode_config
from core.sequential.model.stage import Assessment
from core.sequential.training.cohort import Cohort
from core.system.arrays import FloatArray, IntArray

ALL_INPUTS = "all"
FEATURES_ALONE = "features alone"
WITHOUT_STAGE = "without cT and cN"
FIELDS_ALONE = "routine fields alone"
SUBTYPE_ALONE = "subtype alone"
GATE_ROWS = "gate"


def build_result_frame(
    config: TrainingConfig,
    inputs_name: str,
    classes: tuple[str, ...],
    split: int | IntArray,
    row_indices: IntArray,
    labels: IntArray,
    stage1: Assessment,
    stage2: Assessment | None = None,
) -> pd.DataFrame:
    """Return one row for each of `row_indices`, which index `labels`."""
    names = pd.array(classes, dtype="str")

    def name_columns(prefix: str, values: FloatArray) -> dict[str, FloatArray]:
        return {f"{prefix}{name}": values[:, label] for label, name in enumerate(classes)}

    columns = {
        "split": split,
        "row_index": row_indices,
        "outcome": names.take(labels[row_indices]),
        **name_columns("p_", stage1.p_values),
        "stage1_prediction": names.take(stage1.predictions),
    }
    if stage2:
        columns |= {
            "stage2_prediction": names.take(stage2.predictions),
            **name_columns("stage1_prob_", np.round(stage1.probabilities, 4)),
            **name_columns("stage2_prob_", np.round(stage2.probabilities, 4)),
            **name_columns("stage2_p_", stage2.p_values),
        }
    return pd.DataFrame(columns | encode_config(config) | {"inputs": inputs_name})


def join_patients(rows: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    """Replace each row's index in `cohort` with the patient's identifier and subgroups."""
    results = rows.join(cohort.patients, on="row_index").drop(columns=["row_index", "mask_index"], errors="ignore")
    results.insert(1, "patient_id", results.pop("patient_id"))
    return results.reset_index(drop=True)
