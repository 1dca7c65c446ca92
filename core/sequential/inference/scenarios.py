"""The probability of pCR under each subtype that the biopsy could show, and under each class of regimen."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from core.clinical import SUBTYPES
from core.clinical.patient_table import PatientTable
from core.clinical.regimens import parse_regimen
from core.sequential.inference.pooled_projection import project_features
from core.sequential.inference.result import PatientResult, RegimenEstimate
from core.sequential.model.inputs import SUBTYPE_STATUSES, Inputs, encode_regimen
from core.sequential.model.pooled.predictor import PooledPredictor
from core.sequential.model.pooled.stage import PooledStage
from core.sequential.model.pooled.terms import HER2_NEGATIVE, HER2_POSITIVE
from core.sequential.model.two_stage import TwoStageModel
from core.system.arrays import BoolArray, FloatArray, IntArray

MIN_REGIMEN_PATIENTS = 25
# Label, a regimen of the class, and the subtypes for which the model tells the class apart.
_REGIMEN_CLASSES = (
    ("Reduced chemotherapy, such as one drug or TC", "TC", HER2_NEGATIVE),
    ("Combination chemotherapy", "AC-T", HER2_NEGATIVE),
    ("Combination chemotherapy with platinum", "AC-T + carboplatin", ("triple-negative",)),
    ("Combination chemotherapy with immunotherapy", "AC-T + pembrolizumab", HER2_NEGATIVE),
    ("Combination chemotherapy with platinum and immunotherapy", "KEYNOTE-522", ("triple-negative",)),
    ("Combination chemotherapy without anti-HER2 therapy", "AC-T", HER2_POSITIVE),
    ("Combination chemotherapy with one anti-HER2 drug", "TCH", HER2_POSITIVE),
    ("Combination chemotherapy with dual HER2 blockade", "TCHP", HER2_POSITIVE),
)


def predict_by_subtype(model: TwoStageModel, inputs: Inputs, stage_number: int = 1) -> dict[str, FloatArray]:
    """Return the first class's probability under each subtype, given the inputs that `stage_number` reads.

    At stage 1 the regimen is the standard one. The result is empty if the model does not use the receptors.
    A value is meaningful only where `inputs.compatible_subtypes` is True.
    """
    if "her2" not in model.stage2_fields:
        return {}
    inputs, probabilities = inputs.keep_fields(model.stage1_fields if stage_number == 1 else model.stage2_fields), {}
    for subtype, (hr, her2) in zip(SUBTYPES, SUBTYPE_STATUSES.tolist(), strict=True):
        scenario = inputs.assign_fields({"hr": hr, "her2": her2})
        if isinstance(model.stage2, PooledStage):
            probabilities[subtype] = model.stage2.predictor.predict(scenario).probabilities[:, 0]
        else:
            # Other learners would impute an unknown ER or PR regardless of the subtype.
            scenario = _fill_unknown_fields(scenario, ("er", "pr"), hr)
            probabilities[subtype] = model.stage2.assess(scenario).probabilities[:, 0]
    return probabilities


def predict_by_regimen(model: TwoStageModel, inputs: Inputs) -> list[list[RegimenEstimate]]:
    """Return each patient's probability of pCR under each regimen class with enough training patients of that subtype.

    The order is fixed. A patient's list is empty if the subtype is unknown or the model does not use the regimen.
    """
    estimates: list[list[RegimenEstimate]] = [[] for _ in range(len(inputs))]
    model, inputs = project_features(model, inputs)
    if not isinstance(model.stage2, PooledStage) or "regimen" not in model.stage2_fields:
        return estimates
    predictor, inputs = model.stage2.predictor, inputs.keep_fields(model.stage2_fields)
    for stored in model.metadata["regimen_classes"]:
        indices = np.flatnonzero(inputs.subtypes == SUBTYPES.index(stored["subtype"]))
        if not len(indices):
            continue
        patients = inputs[indices]
        prediction = predictor.predict(_assign_regimen(patients, stored["regimen"]))
        for index, probability, (low, high), is_planned in zip(
            indices.tolist(),
            prediction.probabilities[:, 0].tolist(),
            prediction.intervals.tolist(),
            _match_regimen_class(predictor, patients, stored["regimen"]).tolist(),
            strict=True,
        ):
            estimates[index].append(
                RegimenEstimate(
                    stored["label"],
                    probability,
                    low=low,
                    high=high,
                    patient_count=stored["patient_count"],
                    cohort_count=stored["cohort_count"],
                    is_planned=is_planned,
                )
            )
    return estimates


def compare_regimens(patient: PatientTable, model: TwoStageModel, result: PatientResult) -> list[RegimenEstimate]:
    """Return `predict_by_regimen` for a one-row table, or an empty list unless stage 2 is the last of `result`."""
    return predict_by_regimen(model, model.encode_table(patient))[0] if result.stage2 and not result.stage3 else []


def count_regimen_classes(predictor: PooledPredictor, inputs: Inputs, groups: IntArray) -> list[Mapping[str, Any]]:
    """Return the model's `regimen_classes` metadata: each subtype's classes with MIN_REGIMEN_PATIENTS or more."""
    if not any(term.fields == ("regimen",) for term in predictor.pcr.terms):
        return []
    classes: list[Mapping[str, Any]] = []
    for label, regimen, subtypes in _REGIMEN_CLASSES:
        is_match = _match_regimen_class(predictor, inputs, regimen)
        for subtype in subtypes:
            members = groups[is_match & (inputs.subtypes == SUBTYPES.index(subtype))]
            if len(members) >= MIN_REGIMEN_PATIENTS:
                counts = {"patient_count": len(members), "cohort_count": len(np.unique(members))}
                classes.append({"subtype": subtype, "label": label, "regimen": regimen, **counts})
    return classes


def _fill_unknown_fields(inputs: Inputs, fields: tuple[str, ...], code: float) -> Inputs:
    is_filled = np.isnan(inputs.field_values) & np.isin(inputs.encoding.fields, fields)
    return replace(inputs, field_values=np.where(is_filled, code, inputs.field_values))


def _assign_regimen(inputs: Inputs, text: str) -> Inputs:
    return inputs.assign_fields({"regimen": encode_regimen(parse_regimen(text))})


def _match_regimen_class(predictor: PooledPredictor, inputs: Inputs, text: str) -> BoolArray:
    """Return the patients whose recorded regimen gives the same design matrix as the regimen `text`."""
    rows = predictor.subtype_prior.expand_patients(inputs)
    recorded, replaced = (predictor.pcr.build_design(item, rows) for item in (inputs, _assign_regimen(inputs, text)))
    is_same = np.logical_and.reduceat((recorded == replaced).all(axis=1), rows.first_rows)
    return is_same & ~np.isnan(inputs.get_column("regimen"))
