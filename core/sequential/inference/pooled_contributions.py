"""Splits the pooled model's log-odds of pCR into a base value and one contribution per input."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from core.metrics.probability_calibration import compute_log_odds, compute_sigmoid
from core.sequential.model.inputs import Inputs
from core.sequential.model.pooled.predictor import SubtypeRows
from core.sequential.model.pooled.stage import PooledStage
from core.system.arrays import FloatArray

if TYPE_CHECKING:
    import pandas as pd

_QUADRATURE_POINT_COUNT = 5


def compute_pooled_contributions(
    stage: PooledStage, inputs: Inputs, feature_names: Sequence[str]
) -> tuple[pd.DataFrame, float]:
    """Return contributions with columns (kind, name), and the base value: the log-odds when nothing is known."""
    import pandas as pd

    inputs, predictor = inputs.keep_fields(stage.fields), stage.predictor
    model, rows = predictor.pcr, predictor.subtype_prior.expand_patients(inputs)
    coefficients, term_count = model.coefficients * predictor.marginal_scale, len(model.terms)
    is_intercept = np.array([not term.fields for term in model.terms])
    intercepts = model.subtype_matrix @ (coefficients[:term_count] * is_intercept)
    effects = model.build_design(inputs, rows) * coefficients
    effects[:, np.flatnonzero(is_intercept)] = 0
    gains = _integrate_gains(rows, intercepts[rows.subtypes], effects.sum(axis=1))
    term_amounts = rows.average(effects * gains[:, None])

    base = float(compute_log_odds(predictor.subtype_prior.prevalence @ compute_sigmoid(intercepts), margin=0))
    amounts: dict[tuple[str, str], FloatArray] = defaultdict(lambda: np.zeros(len(inputs)))
    if "her2" in stage.fields:
        subtype_probabilities = rows.average(compute_sigmoid(intercepts[rows.subtypes]))
        amounts["field", "subtype"] = compute_log_odds(subtype_probabilities, margin=0) - base
    for term, term_amount in zip(model.terms, term_amounts.T, strict=False):
        for name, proportion in zip(term.fields, _apportion_fields(term.fields, inputs).T, strict=True):
            if name in stage.fields:
                amounts["field", name] = amounts["field", name] + term_amount * proportion
    if model.features and model.features.projection is not None:
        weights = model.features.projection @ coefficients[term_count:]
        feature_amounts = model.features.scale_features(inputs) * weights * rows.average(gains)[:, None]
        for index, feature_amount in zip(model.features.feature_indices, feature_amounts.T, strict=True):
            amounts["feature", feature_names[index]] = feature_amount
    return pd.DataFrame(amounts), base


def _integrate_gains(rows: SubtypeRows, intercepts: FloatArray, shifts: FloatArray) -> FloatArray:
    """Return the change in a patient's log-odds per unit of each row's logit, along the path from no shift.

    These are integrated gradients, so contributions sum to the log-odds of the mixture. A known subtype gives 1.
    """
    points, weights = np.polynomial.legendre.leggauss(_QUADRATURE_POINT_COUNT)
    probabilities = compute_sigmoid(intercepts[:, None] + np.outer(shifts, (points + 1) / 2))
    mixture = rows.average(probabilities)[rows.patient_indices]
    return probabilities * (1 - probabilities) / (mixture * (1 - mixture)) @ weights / 2


def _apportion_fields(fields: tuple[str, ...], inputs: Inputs) -> FloatArray:
    """Return [patients, fields]: equal parts for the known fields. Node status counts only where cN is unknown."""
    is_known = ~inputs.find_missing(fields)
    if "node_status" in fields:
        is_known[:, fields.index("node_status")] &= np.isnan(inputs.get_column("cn"))
    return is_known / np.maximum(is_known.sum(axis=1, keepdims=True), 1)
