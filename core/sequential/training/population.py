"""The summary of a training cohort that its model's card shows."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from core.sequential.model.inputs import Inputs


def summarize_population(inputs: Inputs, fields: Collection[str]) -> dict[str, Any]:
    """Return quartiles of age and tumour size, and counts by cT and cN, for those among `fields`."""
    summary: dict[str, Any] = {}
    for name in ("age", "tumour_size_mm", "ct", "cn"):
        if name in fields and len(values := pd.Series(inputs.get_column(name)).dropna()):
            if name in ("ct", "cn"):
                summary[name] = {f"{level:.0f}": count for level, count in values.value_counts().sort_index().items()}
            else:
                summary[name] = values.quantile([0.25, 0.5, 0.75]).round().astype(int).tolist()
    return summary
