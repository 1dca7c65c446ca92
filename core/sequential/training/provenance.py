"""The source of a model's training data, with its terms and limits, from the table's `cohort` column."""

from typing import Any

import numpy as np
import pandas as pd

from core.datasets.provenance import PROVENANCE_BY_NAME, Provenance
from core.sequential.training.cohort import Cohort

_LOCAL_SOURCE = "A cohort supplied by the site that trained this model."
_LOCAL_CREDIT = "The terms of the training data apply to this model and its results."
_NON_COMMERCIAL_CREDIT = "This model and its results carry the same non-commercial terms."
_INTERNAL_TESTING_LIMIT = "Testing used splits of the training cohort. Accuracy elsewhere is unknown."
_DUKE_SELECTION_LIMIT = (
    "Of Duke's 312 treated patients, 72 lack a usable stage after treatment and are left out. Most of them "
    "did not respond, so the cohort overstates pCR (30% against 25%)."
)


def describe_provenance(cohort: Cohort) -> dict[str, Any]:
    """Return the `source`, `credit`, `limits` and `cohorts` entries of a model's metadata."""
    public = [provenance for name, provenance in PROVENANCE_BY_NAME.items() if (cohort.sources == name).any()]
    has_local_patients = not cohort.sources.isin(PROVENANCE_BY_NAME).all()
    sources = [_LOCAL_SOURCE] if has_local_patients else []
    if len(public) == 1:
        sources.append(f"{public[0].description}: invasive breast cancer treated with neoadjuvant therapy.")
    elif public:
        sources.append(f"{len(public)} public cohorts with invasive breast cancer and neoadjuvant chemotherapy.")
    limits = [] if cohort.is_grouped else [_INTERNAL_TESTING_LIMIT]
    if (cohort.sources == "Duke").any() and "early" in cohort.classes:
        limits.append(_DUKE_SELECTION_LIMIT)
    return {
        "source": " ".join(sources),
        "credit": " ".join(list_credits(cohort.sources)),
        "limits": [*limits, *(limit for provenance in public for limit in provenance.limits)],
        "cohorts": [_summarize_public_cohort(provenance, cohort) for provenance in public],
    }


def list_credits(sources: pd.Series) -> list[str]:
    """Return the terms that apply to a model of these patients. `sources` is their `cohort` field."""
    public = [provenance for name, provenance in PROVENANCE_BY_NAME.items() if (sources == name).any()]
    local_credits = [] if sources.isin(PROVENANCE_BY_NAME).all() else [_LOCAL_CREDIT]
    return [*local_credits, *dict.fromkeys(map(_format_credit, public))]


def _format_credit(provenance: Provenance) -> str:
    credit = f"Trained on data from {provenance.citation} ({provenance.terms})."
    return f"{credit} {_NON_COMMERCIAL_CREDIT}" if provenance.is_non_commercial else credit


def _summarize_public_cohort(provenance: Provenance, cohort: Cohort) -> dict[str, Any]:
    labels = cohort.sample.labels[(cohort.sources == provenance.name).to_numpy()]
    return {
        "name": provenance.name,
        "description": provenance.description,
        "citation": provenance.citation,
        "terms": provenance.terms,
        "patient_count": len(labels),
        "pcr_count": int(np.count_nonzero(labels == 0)),
    }
