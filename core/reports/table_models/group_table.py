"""The table of stage 2's metrics by cohort, subtype or other group."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from core.reports.document import build_table
from core.sequential.evaluation.group_metrics import GroupMetrics
from core.sequential.inference.result import to_sentence_case
from core.system.percentages import format_percent


def build_group_table(header: str, groups: Iterable[GroupMetrics], positive_label: str) -> pd.DataFrame:
    return build_table(
        {
            header: group.name,
            "Patients": f"{group.patient_count:,}",
            f"Had {positive_label}": format_percent(group.observed.value, 1),
            "Predicted": format_percent(group.mean_probability, 1),
            "AUC": "none" if math.isnan(group.auc.value) else f"{group.auc.value:.2f}",
            "Coverage": group.coverage.format_percent(),
            "Settled": format_percent(group.settled.value),
        }
        for group in groups
    )


def label_subgroups(groups_by_column: Mapping[str, Sequence[GroupMetrics]]) -> list[GroupMetrics]:
    """Return the groups with a known value, each named after its column and value."""
    return [
        replace(group, name=f"{to_sentence_case(column.removesuffix('_band'))}: {group.name}")
        for column, groups in groups_by_column.items()
        for group in sorted(groups, key=lambda group: (not group.name.startswith("under "), group.name))
        if group.name != "unknown"
    ]
