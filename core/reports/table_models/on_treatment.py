"""Stage 3's results, computed from the test rows that a model stores."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from core import conformal as cp
from core.clinical import SUBTYPES, VISIT_LABELS, Visit
from core.conformal import DEFAULT_EPSILON
from core.metrics.classification import compute_auc
from core.metrics.intervals import Estimate, bootstrap_metric
from core.reports.document import Block, Section, build_table
from core.sequential.inference.on_treatment.wording import join_measure_labels
from core.sequential.inference.result import join_words
from core.sequential.model.on_treatment.stage import LOCAL_COHORT, ScanStage, ScanTest, VisitModel
from core.system.arrays import BoolArray
from core.system.percentages import format_percent

type TestedModel = tuple[VisitModel, ScanTest]

SECTION_TITLE = "Stage 3: the scan during treatment"
_LIMITS = (
    "Stage 3 has two outcomes, and says nothing about whether to change treatment or surgery. It is tested only in "
    "patients who went on to surgery. Diameters and volumes depend on the method, so validate it on local scans."
)


def build_scan_section(stage: ScanStage, epsilon: float = DEFAULT_EPSILON) -> Section:
    blocks = build_scan_blocks(stage, epsilon)
    if any(model.is_inherited for model in stage.models):
        subject = "The other scans were" if blocks else "Stage 3 was"
        blocks.append(
            f"{subject} not recalibrated, for lack of local patients. The original model's card has the figures."
        )
    if stage.columns:
        columns = join_words(f"{name} ({VISIT_LABELS[visit].lower()})" for name, visit in stage.columns.items())
        blocks.append(f"The site's own measurements, declared as on-treatment: {columns}.")
    return Section(SECTION_TITLE, [*blocks, _LIMITS])


def build_scan_blocks(stage: ScanStage, epsilon: float = DEFAULT_EPSILON) -> list[Block]:
    """Return a sentence and a table for each test cohort, with coverage by subtype."""
    groups: dict[tuple[bool, str], list[TestedModel]] = {}
    for model, test in sort_tests((item, test) for item in stage.models for test in item.tests):
        if not model.is_inherited:
            groups.setdefault((test.is_external, test.cohort), []).append((model, test))
    blocks: list[Block] = []
    for (is_external, cohort), tested in sorted(groups.items()):
        name = "the local patients" if cohort == LOCAL_COHORT else cohort
        text = (
            f"On {name}, which neither stage 2 nor stage 3 was fitted on for this test."
            if is_external
            else f"Cross-validated on {name}, in random folds of patients. Stage 2 was refitted without each fold."
        )
        blocks += [text, build_scan_table(tested), build_scan_coverage_table(tested, epsilon)]
    return blocks


def sort_tests(tested: Iterable[TestedModel]) -> list[TestedModel]:
    """Put the earliest visit first."""
    return sorted(tested, key=lambda pair: list(Visit).index(pair[0].design.visit))


def list_cross_validations(stage: ScanStage) -> list[TestedModel]:
    return sort_tests((model, model.tests[0]) for model in stage.models)


def estimate_scan_auc(test: ScanTest) -> Estimate:
    return bootstrap_metric(
        lambda weights: compute_auc(test.labels == 0, test.probabilities, weights), np.arange(len(test.labels))
    )


def build_scan_table(tested: Sequence[TestedModel]) -> pd.DataFrame:
    return build_table(
        {
            "Scan": _format_scan(model),
            "Patients": len(test.labels),
            "Stage 2 AUC": f"{compute_auc(test.labels == 0, test.stage2_probabilities):.3f}",
            "Stage 3 AUC (95% interval)": estimate_scan_auc(test),
            "Brier": f"{np.mean((test.probabilities - (test.labels == 0)) ** 2):.3f}",
            "Predicted": format_percent(test.probabilities.mean()),
            "Observed": format_percent((test.labels == 0).mean()),
        }
        for model, test in tested
    )


def build_scan_coverage_table(tested: Sequence[TestedModel], epsilon: float) -> pd.DataFrame:
    def format_rate(is_hit: BoolArray) -> str:
        return format_percent(is_hit.mean()) if len(is_hit) else ""

    rows = []
    for model, test in tested:
        sets = cp.prediction_sets(test.p_values, epsilon)
        is_covered = cp.is_covered(sets, test.labels)
        rows.append(
            {
                f"Coverage at ε = {epsilon:g}": _format_scan(model),
                "All": format_rate(is_covered),
                **{name: format_rate(is_covered[test.subtypes == code]) for code, name in enumerate(SUBTYPES)},
                "Settled sets": format_rate(sets.sum(axis=1) == 1),
            }
        )
    return build_table(rows)


def describe_scan_results(stage: ScanStage) -> str:
    """Return a sentence on the preferred model and one on each external test, or "" if all models are inherited.

    The preferred model is at mid-treatment if possible.
    """
    model = min(stage.models, key=lambda model: (model.is_inherited, model.design.visit is not Visit.MID))
    if model.is_inherited:
        return ""
    test = model.tests[0]
    patients = "local patients" if test.cohort == LOCAL_COHORT else f"patients of {test.cohort}"
    external = (
        f" In {other.cohort}, which it never saw, the {VISIT_LABELS[tested.design.visit].lower()} "
        f"{join_measure_labels(tested.design.measures)} took the AUC from "
        f"{compute_auc(other.labels == 0, other.stage2_probabilities):.3f} to {estimate_scan_auc(other)}; the mean "
        f"probability was {format_percent(other.probabilities.mean())}, and "
        f"{format_percent((other.labels == 0).mean())} had pCR."
        for tested in stage.models
        for other in tested.tests
        if other.is_external and tested.design.visit is model.design.visit
    )
    return (
        f"With the {VISIT_LABELS[model.design.visit].lower()} {join_measure_labels(model.design.measures)}, the "
        f"cross-validated AUC in {len(test.labels):,} {patients} goes from "
        f"{compute_auc(test.labels == 0, test.stage2_probabilities):.3f} to {estimate_scan_auc(test)}."
    ) + "".join(external)


def _format_scan(model: VisitModel) -> str:
    return f"{VISIT_LABELS[model.design.visit]}: {join_measure_labels(model.design.measures)}"
