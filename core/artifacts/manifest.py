"""The manifest.json of a stored model, and the checks of its kind and format version."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core.system.errors import ModelError

MANIFEST_FILE = "manifest.json"
CARD_FILE = "card.md"


@dataclass(frozen=True)
class ModelFormat:
    """The manifest's `kind` and `format_version`, and the file that identifies a model of this kind.

    `version` is written. Versions from `min_version` up to it are read.
    """

    kind: str
    version: int
    weights_file: str
    min_version: int | None = None


class DamagedModelError(ModelError):
    """A model's files are unreadable or do not match their digest."""

    def __init__(self, model_directory: Path) -> None:
        super().__init__(model_directory)

    def __str__(self) -> str:
        return f"The model in {self.args[0]} is damaged or was edited. Restore it, or train it again."


def read_manifest(model_directory: Path, model_format: ModelFormat) -> dict[str, Any]:
    """Return the decoded manifest. Raise ModelError if it is unreadable or not in `model_format`."""
    try:
        content = (model_directory / MANIFEST_FILE).read_bytes()
    except OSError as error:
        raise DamagedModelError(model_directory) from error
    return parse_manifest(content, model_directory, model_format)


def parse_manifest(content: bytes, model_directory: Path, model_format: ModelFormat) -> dict[str, Any]:
    """Like `read_manifest`, for bytes that are already read. `model_directory` is named in errors."""
    try:
        manifest = json.loads(content)
        kind, version = manifest["kind"], manifest["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedModelError(model_directory) from error
    if kind != model_format.kind:
        raise ModelError(f"{model_directory} holds a {kind} model, not a {model_format.kind} model.")
    supported_versions = range(model_format.min_version or model_format.version, model_format.version + 1)
    if version not in supported_versions:
        raise ModelError(
            f"{model_directory} has format version {version}. "
            f"This release reads {kind} models in format version {' or '.join(map(str, supported_versions))}."
        )
    return manifest
