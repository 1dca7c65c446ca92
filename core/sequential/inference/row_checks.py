"""Checks on each input row: problems that block a prediction, and inputs that the model ignores."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import compress

import numpy as np

from core.clinical import FIELD_SPECS, GRADE_COMPONENTS, Availability, list_field_specs
from core.clinical.derivation import DERIVATIONS
from core.clinical.eligibility import EXCLUSION_MESSAGES, find_exclusions
from core.clinical.feature_blocks import find_size_feature
from core.clinical.model_fields import is_site_field
from core.clinical.patient_table import PatientTable
from core.clinical.regimens import Regimen
from core.clinical.visits import STAGE3_FIELDS
from core.sequential.inference.result import join_words
from core.sequential.model.declared_blocks import find_mismatched_rows
from core.sequential.model.inputs import Inputs
from core.sequential.model.two_stage import TwoStageModel
from core.system.arrays import BoolArray

_MAX_FEATURE_PROBLEMS_PER_ROW = 3
_ALWAYS_CHECKED_FIELDS = ("patient_id", "cm", "histology", "regimen", "hr")
"""An unreadable value could hide an exclusion or an unsettled subtype, whichever fields the model uses."""
_NEVER_IGNORED_FIELDS = ("sex", "laterality", "cm", "her2_ish", "subtype")
"""These are read for eligibility, or say no more than another field."""
_NO_CHEMOTHERAPY_PROBLEM = (
    "The regimen has no chemotherapy. The model is for regimens that include it: give the whole regimen."
)


def find_pathology_rows(inputs: Inputs, model: TwoStageModel) -> BoolArray:
    """Return the rows that reach stage 2."""
    # Histology alone carries almost no signal, so it must not let a patient bypass the gate.
    fields = [
        name
        for name in model.biopsy_fields
        if is_site_field(name) or (FIELD_SPECS[name].availability is Availability.BIOPSY and name != "histology")
    ]
    return ~inputs.find_missing(fields).all(axis=1)


def find_empty_rows(inputs: Inputs, model: TwoStageModel) -> BoolArray:
    """Return the rows with nothing to predict from. Only a pooled model is calibrated for pathology alone."""
    if model.feature_names:
        return np.zeros(len(inputs), dtype=bool)
    is_empty = inputs.find_missing(model.stage1_fields).all(axis=1)
    return is_empty & ~find_pathology_rows(inputs, model) if model.is_pooled else is_empty


def find_blocked_rows(table: PatientTable, inputs: Inputs, model: TwoStageModel) -> dict[int, list[str]]:
    """Return the problems of each row that gets no prediction, by row index."""
    unused_fields = set(table.fields.columns) - {*_ALWAYS_CHECKED_FIELDS, *_add_source_fields(model.stage2_fields)}
    problems: defaultdict[int, list[str]] = defaultdict(list)
    exclusions = find_exclusions(table.fields)
    for index, reasons in exclusions.items():
        problems[index] += [EXCLUSION_MESSAGES[reason] for reason in reasons]
    if model.is_pooled and "regimen" in model.stage2_fields:
        # The regimen terms are departures from chemotherapy, so they would score trastuzumab alone like TH.
        for index in np.flatnonzero(inputs.map_regimens(_has_cytotoxic_drug) == 0).tolist():
            if index not in exclusions:
                problems[index].append(_NO_CHEMOTHERAPY_PROBLEM)
    for index, by_field in table.field_problems.items():
        problems[index] += [problem for field, problem in by_field.items() if field not in unused_fields]
    used_columns = set(table.match_feature_columns(model.numeric_columns).values())
    for index, by_column in table.feature_problems.items():
        unreadable = [problem for column, problem in by_column.items() if column in used_columns]
        problems[index] += unreadable[:_MAX_FEATURE_PROBLEMS_PER_ROW]
    for index, problem in model.ranges.find_problems(inputs.features, model.feature_names, table.row_numbers).items():
        problems[index].append(problem)
    for index in find_mismatched_rows(table, model.feature_blocks):
        problems[index].append(
            f"Row {table.row_numbers[index]}'s features were extracted with other settings than those of the model's "
            "patients, so their values are not comparable. Extract them again with the settings used for training."
        )
    for index in np.flatnonzero(find_empty_rows(inputs, model)).tolist():
        if index not in exclusions:
            columns = join_words((name for name in model.stage1_fields if name != "node_status"), "or")
            problems[index].append(
                f"Row {table.row_numbers[index]} has nothing to predict from: it needs a value in column {columns}."
            )
    return {index: messages for index, messages in problems.items() if messages}


def list_row_problems(table: PatientTable, model: TwoStageModel) -> list[tuple[str, ...]]:
    """Return the `problems` that `predict` would give each row, without scoring any."""
    problems = find_blocked_rows(table, model.encode_table(table), model)
    return [tuple(problems.get(index, ())) for index in range(len(table))]


def find_ignored_fields(table: PatientTable, model: TwoStageModel) -> list[tuple[str, ...]]:
    """Return, for each row, the inputs that have a value but that the model does not use."""
    used = {*model.stage2_fields, *_NEVER_IGNORED_FIELDS, *(GRADE_COMPONENTS if "grade" in model.stage2_fields else ())}
    used.update(STAGE3_FIELDS)  # Stage 3 gives its own notices.
    if find_size_feature(model.feature_names):
        used.add("tumour_size_mm")  # The model reads it as a feature.
    specs = list_field_specs(Availability.PRE_BIOPSY, Availability.BIOPSY, Availability.TREATMENT, include_details=True)
    names = [spec.name for spec in specs if spec.name not in used and not spec.name.endswith(("_suffix", "_range"))]
    has_value = table.fields[[name for name in FIELD_SPECS if name not in STAGE3_FIELDS]].notna()
    is_ignored = has_value[names].copy()
    for name in names:
        if parent := FIELD_SPECS[name].detail_of:
            # A detail is not listed beside its parent, nor is a node status that cN implies.
            if parent not in used or name == "node_status":
                is_ignored[name] &= ~has_value[parent]
        elif name == "hr":
            is_ignored[name] &= ~(has_value["er"] | has_value["pr"])
    return select_names(names, is_ignored.to_numpy(bool))


def select_names(names: Iterable[str], mask: BoolArray) -> list[tuple[str, ...]]:
    """Return the `names` that each row of `mask` selects. Equal rows share one tuple."""
    names = tuple(names)
    codes = (mask @ (1 << np.arange(len(names)))).tolist()
    selections = {code: tuple(compress(names, (code >> bit & 1 for bit in range(len(names))))) for code in set(codes)}
    return list(map(selections.__getitem__, codes))


def _has_cytotoxic_drug(regimen: Regimen) -> bool:
    return regimen.has_cytotoxic_drug


def _add_source_fields(fields: Iterable[str]) -> set[str]:
    """Return `fields` and those from which they are derived."""
    names = set(fields)
    for rule in reversed(DERIVATIONS):
        if rule.target in names:
            names.update(rule.sources)
    return names
