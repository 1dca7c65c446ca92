"""The parts of a card that describe a model's training patients, limits and terms."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from core.clinical import FIELD_LABELS
from core.datasets.provenance import DUKE, PROVENANCE_BY_NAME
from core.reports.document import Block, BulletList, build_table
from core.reports.table_models.drift_tables import MEDIAN_UNITS
from core.sequential.inference.result import get_class_label, join_words, to_sentence_case
from core.sequential.model.two_stage import ALL_PATIENTS, TwoStageModel

_RECALIBRATION_SOURCE_PREFIX = "Recalibrated on "
"""Release 0.1.0 recorded a recalibration only in the text of `source`."""
_GENERAL_LIMITS = (
    "Coverage holds for patients like those it was calibrated on. Check it on local patients before relying on it.",
    "It assumes that a field is unknown for reasons unrelated to the patient.",
    "Stage 2's coverage is over all biopsied patients, not over the referred ones alone.",
)
_STAGED_OUTCOME_LIMIT = "Early and advanced disease are stages after treatment, so they partly restate cT and cN."


def is_recalibrated(model: TwoStageModel) -> bool:
    return "recalibration" in model.metadata or model.metadata["source"].startswith(_RECALIBRATION_SOURCE_PREFIX)


def has_parent_metadata(model: TwoStageModel) -> bool:
    """Return whether the stored importance, population and limits are those of the model that was recalibrated."""
    return is_recalibrated(model) and "recalibration" not in model.metadata


def is_from_one_hospital(model: TwoStageModel) -> bool:
    """Return whether all training patients are Duke's. A site's own table may span several hospitals."""
    return bool(model.metadata["source"].startswith(DUKE.description))


def describe_recalibration(model: TwoStageModel) -> str:
    recalibration = model.metadata.get("recalibration")
    parent = f"the model {recalibration['parent']}" if recalibration else "another model"
    return (
        f"This is {parent}, recalibrated on {count_patients(model):,} local patients. The figures here are from "
        "those patients alone. The original's results and effects do not describe this model, and are on its own card."
    )


def build_population_blocks(model: TwoStageModel) -> list[Block]:
    table = pd.DataFrame(
        {
            "Group": to_sentence_case(group) if group == ALL_PATIENTS else group,
            "Patients": sum(counts.values()),
            **{to_sentence_case(get_class_label(name)): count for name, count in counts.items()},
        }
        for group, counts in model.outcome_counts.items()
    )
    if is_recalibrated(model):
        sentences = [] if has_parent_metadata(model) else _describe_population(model.metadata["population"])
        return [" ".join(["The local patients on whom it was recalibrated.", *sentences]), table]
    description = " ".join([model.metadata["source"], *_describe_population(model.metadata["population"])])
    # A pooled model's card has these counts in its subtype table.
    return [description] if model.is_pooled else [description, table]


def list_limits(model: TwoStageModel) -> list[Block]:
    own_limits = [*_GENERAL_LIMITS, *([_STAGED_OUTCOME_LIMIT] if "advanced" in model.classes else [])]
    if has_parent_metadata(model) and model.metadata["limits"]:
        return [BulletList(own_limits), "Inherited from the original model:", BulletList(model.metadata["limits"])]
    return [BulletList([*model.metadata["limits"], *own_limits])]


def build_terms_blocks(model: TwoStageModel) -> list[Block]:
    """A model that also had local patients shows its stored credit, which covers them."""
    cohorts = model.metadata.get("cohorts", [])
    public_count = sum(cohort["patient_count"] for cohort in cohorts)
    if len(cohorts) < 2 or is_recalibrated(model) or public_count != count_patients(model):
        return [model.metadata["credit"]]
    return build_credit_blocks(cohorts)


def build_credit_blocks(cohorts: Sequence[Mapping[str, Any]]) -> list[Block]:
    table = build_table(
        {"Cohort": cohort["name"], "Source": cohort["description"], "Credit": cohort["citation"]}
        | {"Terms": cohort["terms"]}
        for cohort in cohorts
    )
    names = [cohort["name"] for cohort in cohorts]
    restricted = [name for name, source in PROVENANCE_BY_NAME.items() if source.is_non_commercial and name in names]
    if not restricted:
        return [table]
    return [table, f"This model and its results carry the non-commercial terms of {join_words(restricted)}."]


def count_patients(model: TwoStageModel) -> int:
    return sum(model.outcome_counts[ALL_PATIENTS].values())


def _describe_population(population: Mapping[str, Any]) -> list[str]:
    sentences = []
    for name, summary in population.items():
        label = FIELD_LABELS[name]
        if name in MEDIAN_UNITS:
            lower, median, upper = summary
            sentences.append(f"{label}: median {median} {MEDIAN_UNITS[name]}, quartiles {lower} and {upper}.")
        else:
            sentences.append(", ".join(f"{label}{level}: {count}" for level, count in summary.items()) + ".")
    return sentences
