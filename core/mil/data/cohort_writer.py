"""Writes in-memory bags as a label table and feature files, the input of `slide train`."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from core.slides.feature_files import write_features


@dataclass(frozen=True)
class Bag:
    features: np.ndarray  # [tiles, features]
    label: int | str
    group: str | None = None


def write_cohort(directory: Path, bags: Iterable[Bag], **metadata: Any) -> tuple[Path, Path]:
    """Return the paths of the label table and the feature directory. `metadata` goes to `write_features`.

    Patient identifiers sort in the order of `bags`.
    """
    labels_path, feature_directory = directory / "labels.csv", directory / "features"
    rows = []
    for index, bag in enumerate(bags):
        name = f"bag-{index:05d}"
        coords = np.zeros((len(bag.features), 2), np.int64)
        write_features(feature_directory / f"{name}.h5", bag.features, coords, **metadata)
        rows.append({"slide": name, "patient_id": name, "label": bag.label, "group": bag.group})
    pd.DataFrame(rows).dropna(axis=1).to_csv(labels_path, index=False)
    return labels_path, feature_directory
