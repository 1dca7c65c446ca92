"""Converts between entities and database rows. The string keys here are the stored format."""

import hashlib
import json
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from core.cases.entities import (
    CaseVersion,
    Change,
    ChangeKind,
    LinkedSlide,
    ScoringConfig,
    SiteSettings,
)
from core.clinical import FIELD_SPECS, FIELDS
from core.clinical.derivation import derive_values
from core.clinical.feature_blocks import FeatureValues
from core.clinical.merging import Record
from core.fusion import WithSlideResult
from core.sequential import Explanation, PatientResult, RegimenEstimate

type Row = Mapping[Any, Any]

_FEATURE_DTYPE = "<f8"


def encode_case_summary(version: CaseVersion) -> Row:
    """Return the `cases` row of the case whose latest version is `version`."""
    fields, stage = version.record["fields"], version.current_result.last_stage
    return {
        "patient_id": version.patient_id,
        "search_key": normalize_search_key(version.patient_id),
        "state": version.state.value,
        "updated_at": version.saved_at,
        "latest_token": version.token,
        "subtype": fields["subtype"],
        "regimen_key": normalize_search_key(fields["regimen"] or "") or None,
        "outcome": fields["outcome"],
        "probability": stage.probability if stage else None,
        "scoring_config": encode_scoring_config(version.scoring_config),
    }


def encode_scoring_config(config: ScoringConfig) -> str:
    """Equal configurations give equal text, which SQL compares."""
    epsilon = float(config.epsilon)
    return json.dumps([config.model_name, config.digest_prefix, epsilon, config.tau, config.scoring_revision])


def decode_scoring_config(stored: str) -> ScoringConfig:
    return ScoringConfig(*json.loads(stored))


def normalize_search_key(text: str) -> str:
    """Remove letter case and accents."""
    characters = unicodedata.normalize("NFKD", text.strip().casefold())
    return "".join(character for character in characters if not unicodedata.combining(character))


def encode_feature_list(version: CaseVersion) -> Row:
    names = FeatureValues.from_mapping(version.record["features"]).names
    return {"digest": _compute_names_digest(names), "names": names}


def encode_version(version: CaseVersion) -> Row:
    """Return the `versions` row. The feature names are in the row from `encode_feature_list`."""
    record, features = version.record, FeatureValues.from_mapping(version.record["features"])
    return {
        "patient_id": version.patient_id,
        "number": version.number,
        "token": version.token,
        "saved_at": version.saved_at,
        "author": version.author,
        "reason": version.reason,
        "changes": [encode_change(change) for change in version.changes],
        "record": {key: value for key, value in record.items() if key != "features"},
        "result": version.result.to_json(),
        "explanation": version.explanation and version.explanation.to_json(),
        "limits": version.model_limits,
        "feature_list": _compute_names_digest(features.names),
        "feature_values": features.array.astype(_FEATURE_DTYPE).tobytes(),
        "scoring_revision": version.scoring_revision,
        "scored_at": version.inherited_scored_at,
        "regimen_estimates": [estimate.to_json() for estimate in version.regimen_estimates],
        "with_slide": version.with_slide and version.with_slide.to_json(),
    }


def decode_version(row: Row, feature_names: Sequence[str]) -> CaseVersion:
    return CaseVersion(
        record=_decode_record(row, feature_names),
        result=PatientResult.from_json(row["result"]),
        explanation=row["explanation"] and Explanation.from_json(row["explanation"]),
        model_limits=tuple(row["limits"]),
        regimen_estimates=tuple(map(RegimenEstimate.from_json, row["regimen_estimates"])),
        author=row["author"],
        reason=row["reason"],
        changes=tuple(map(decode_change, row["changes"])),
        number=row["number"],
        saved_at=row["saved_at"],
        token=row["token"],
        scoring_revision=row["scoring_revision"],
        inherited_scored_at=row["scored_at"],
        with_slide=row["with_slide"] and WithSlideResult.from_json(row["with_slide"]),
    )


def encode_change(change: Change) -> Row:
    stored = {"kind": change.kind.value, "name": change.name, "old": change.old_value, "new": change.new_value}
    return stored | {"restores": True} if change.restores_withdrawn_value else stored


def decode_change(stored: Row) -> Change:
    return Change(ChangeKind(stored["kind"]), stored["name"], stored["old"], stored["new"], "restores" in stored)


def encode_slide(patient_id: str, slide: LinkedSlide) -> Row:
    return {
        "patient_id": patient_id,
        "slide_id": slide.slide_id,
        "caption": slide.caption,
        "heatmap_png": slide.heatmap_png,
        "linked_by": slide.linked_by,
        "linked_at": slide.linked_at,
        "attention_png": slide.attention_png,
    }


def decode_slide(row: Row) -> LinkedSlide:
    return LinkedSlide(
        row["slide_id"], row["caption"], row["heatmap_png"], row["linked_by"], row["linked_at"], row["attention_png"]
    )


def encode_site_settings(settings: SiteSettings) -> Row:
    return {
        "epsilon": settings.epsilon,
        "tau": settings.tau,
        "author": settings.author,
        "saved_at": settings.saved_at,
        "model_name": settings.model_name,
    }


def decode_site_settings(row: Row) -> SiteSettings:
    return SiteSettings(row["epsilon"], row["tau"], row["author"], row["saved_at"], row["model_name"])


def decode_fields(stored: Row) -> dict[str, Any]:
    """A field added to the schema since is derived or unknown. Stored values are never recomputed."""
    if stored.keys() >= FIELD_SPECS.keys():
        return dict(stored)
    return dict.fromkeys(FIELDS) | derive_values(stored) | dict(stored)


def _decode_record(row: Row, feature_names: Sequence[str]) -> Record:
    stored: Record = row["record"]
    features = FeatureValues(tuple(feature_names), np.frombuffer(row["feature_values"], _FEATURE_DTYPE))
    return stored | {"fields": decode_fields(stored["fields"]), "features": features}


@lru_cache(maxsize=8)
def _compute_names_digest(names: tuple[str, ...]) -> str:
    return hashlib.sha256(json.dumps(names).encode()).hexdigest()
