"""The inputs and classes that only one cohort records, as cross-validated inside it."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from core.reports.document import Block, build_table
from core.system.percentages import format_percent

PUBLISHED_STAGE2_MACRO_F1 = 0.525
"""The best model with the biopsy in Table 4 of García-Galindo et al. (2023)."""


def build_within_cohort_blocks(metadata: Mapping[str, Any]) -> list[Block]:
    """`metadata` is a model's `metadata`. Return no block if it has no such checks."""
    blocks: list[Block] = []
    if checks := metadata.get("within_cohort_checks"):
        introduction = (
            "Each input below occurs in one cohort only, so no other cohort can test it. Its effect is shrunk toward "
            "a prior, and was cross-validated inside that cohort, which is weaker evidence."
        )
        blocks += [introduction, build_check_table(checks)]
    if check := metadata.get("three_class_check"):
        introduction = (
            f"Only {check['cohort']} separates early from advanced residual disease, so stage 2's three classes were "
            "cross-validated there. Its baseline nodes may partly come from surgery, which would flatter macro-F1."
        )
        blocks += [introduction, build_three_class_table({"This model": check})]
    return blocks


def build_check_table(checks: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    return build_table(
        {
            "Input": check["label"],
            "Cohort": check["cohort"],
            "Patients": check["patient_count"],
            "AUC without it": f"{check['auc_without']:.3f}",
            "AUC with it": f"{check['auc_with']:.3f}",
            "Brier without it": f"{check['brier_without']:.3f}",
            "Brier with it": f"{check['brier_with']:.3f}",
        }
        for check in checks
    )


def build_three_class_table(checks_by_model: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    rows = [
        {
            "Model": name,
            "Macro-F1": f"{check['macro_f1']:.3f}",
            "Without the nodes": f"{check['macro_f1_without_nodes']:.3f}",
            "Coverage": format_percent(check["coverage"]),
            "Patients": check["patient_count"],
        }
        for name, check in checks_by_model.items()
    ]
    return build_table([*rows, {"Model": "The paper's best, as published", "Macro-F1": PUBLISHED_STAGE2_MACRO_F1}])
