"""Synthetic inputs of a chosen size."""

import numpy as np
import pandas as pd

from core.sequential import load_model
from tests.support.slide_images import create_tumour_image, paste_on_glass, write_pyramid
from tests.support.table_cohorts import build_synthetic_frame

_FLOAT_FORMAT = "%.9g"


def build_patients_frame(patient_count):
    """Return clinical fields, an outcome and the shipped model's 529 features, each value drawn independently."""
    model = load_model("radiomics")
    values = np.random.default_rng(0).uniform(*model.ranges.quartiles, (patient_count, len(model.feature_names)))
    fields = build_synthetic_frame(patient_count, feature_count=0).drop(columns="tumour_size_mm")
    return pd.concat([fields, pd.DataFrame(values, columns=model.feature_names)], axis=1)


def write_patients_csv(directory, patient_count):
    path = directory / f"patients-{patient_count}.csv"
    if not path.exists():
        build_patients_frame(patient_count).to_csv(path, index=False, float_format=_FLOAT_FORMAT)
    return path


def write_routine_csv(directory, patient_count):
    """Write clinical fields, a regimen and an outcome, without features."""
    path = directory / f"routine-{patient_count}.csv"
    regimens = np.random.default_rng(0).choice(
        ["AC-T", "TCHP", "KEYNOTE-522", "FEC-T + trastuzumab", ""], patient_count
    )
    build_synthetic_frame(patient_count, feature_count=0).assign(regimen=regimens).to_csv(path, index=False)
    return path


def write_scans_csv(directory, patient_count):
    """Write clinical fields, a regimen and a mid-treatment diameter."""
    path, frame = directory / f"scans-{patient_count}.csv", pd.read_csv(write_routine_csv(directory, patient_count))
    ratios = np.random.default_rng(0).uniform(0, 1.1, patient_count)
    frame.assign(size_mid_mm=(frame["tumour_size_mm"] * ratios).round()).to_csv(path, index=False)
    return path


def write_course_csvs(directory, patient_count):
    """Write the table of `write_patients_csv` as two: the inputs, and the outcomes that arrive later."""
    frame = build_patients_frame(patient_count)
    paths = directory / f"inputs-{patient_count}.csv", directory / f"outcomes-{patient_count}.csv"
    frame.drop(columns="outcome").to_csv(paths[0], index=False, float_format=_FLOAT_FORMAT)
    frame[["patient_id", "outcome"]].to_csv(paths[1], index=False)
    return paths


def write_slide(directory, column_count, row_count):
    """Write a slide whose tissue covers `column_count` by `row_count` tiles of 224 pixels."""
    width, height = 224 * column_count, 224 * row_count
    image = paste_on_glass((width + 896, height + 896), (create_tumour_image((width, height)), (448, 448)))
    return write_pyramid(directory / f"slide-{column_count * row_count}.tiff", image, downsamples=(4, 16))
