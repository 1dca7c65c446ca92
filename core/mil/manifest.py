"""The manifest.json of a slide model. Its weights are in weights.safetensors, never in a pickle."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationError

from core.artifacts import DamagedModelError, ModelFormat, read_manifest
from core.mil.calibration import Calibration
from core.mil.data.feature_source import FeatureSource
from core.mil.networks.hyperparameters import Hyperparameters
from core.mil.serialization import StoredEstimate, StoredRecord
from core.system.digests import compute_digest

WEIGHTS_FILE = "weights.safetensors"
SLIDE_MODEL_FORMAT = ModelFormat(kind="slide", version=1, weights_file=WEIGHTS_FILE)


class SlideManifest(StoredRecord):
    kind: Annotated[str, Field(alias="kind")] = SLIDE_MODEL_FORMAT.kind
    format_version: Annotated[int, Field(alias="format_version")] = SLIDE_MODEL_FORMAT.version
    target_class: Annotated[str, Field(alias="target")]
    other_class: Annotated[str, Field(alias="other")]
    source: Annotated[FeatureSource, Field(alias="source")]
    architecture: Annotated[str, Field(alias="architecture")]
    sample_size: Annotated[int, Field(alias="tiles_drawn", ge=10, le=50_000)]
    # [ensemble][member]
    hyperparameters: Annotated[list[list[Hyperparameters]], Field(alias="ensembles", min_length=1)]
    auc: Annotated[StoredEstimate, Field(alias="auc")]  # out of fold
    calibration: Annotated[Calibration | None, Field(alias="calibration")]  # None for a demo model
    # Set only for a tissue map: the distance from the training tiles beyond which a tile is unfamiliar.
    max_tile_distance: Annotated[
        float | None, Field(alias="max_tile_distance", exclude_if=lambda value: value is None)
    ] = None
    weights_digest: Annotated[str, Field(alias="weights_digest")]
    # From `compute_slide_fingerprint`. Empty for an older model, or if the feature files record no slide digest.
    training_slide_fingerprints: Annotated[
        tuple[str, ...], Field(alias="training_slides", exclude_if=lambda value: not value)
    ] = ()


def compute_slide_fingerprint(slide_digest: str, weights_digest: str) -> str:
    """`slide_digest` identifies the slide in cases and audit events, so a model stores only a salted digest of it."""
    return compute_digest(slide_digest, weights_digest)[:16]


def read_slide_manifest(model_directory: Path) -> SlideManifest:
    try:
        return SlideManifest.model_validate(read_manifest(model_directory, SLIDE_MODEL_FORMAT), by_name=False)
    except ValidationError as error:
        raise DamagedModelError(model_directory) from error
