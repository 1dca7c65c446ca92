"""Model directories: manifest.json holds the structure and arrays.npz the arrays. Nothing is unpickled."""

import hashlib
import io
import json
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from core.artifacts import (
    MANIFEST_FILE,
    DamagedModelError,
    ModelFormat,
    ModelRegistry,
    parse_manifest,
    read_manifest,
)
from core.sequential.model import format1
from core.sequential.model.codec import decode_model, encode_model
from core.sequential.model.two_stage import TwoStageModel

ARRAYS_FILE = "arrays.npz"
MODEL_FORMAT = ModelFormat("two-stage", 2, ARRAYS_FILE, min_version=1)
_SHIPPED_ORDER = ("radiomics", "routine", "paper")


def save_model(model: TwoStageModel, directory: Path) -> None:
    """Write the current format into `directory`. The caller makes the directory visible atomically."""
    arrays: dict[str, Any] = {}

    def extract_array(array: np.ndarray) -> dict[str, str]:
        arrays[key := f"a{len(arrays)}"] = array
        return {"array": key}

    structure = json.loads(json.dumps(encode_model(model), default=extract_array))
    np.savez_compressed(directory / ARRAYS_FILE, allow_pickle=False, **arrays)
    manifest = {
        "kind": MODEL_FORMAT.kind,
        "format_version": MODEL_FORMAT.version,
        "digest": compute_model_digest(structure, (directory / ARRAYS_FILE).read_bytes()),
        "model": structure,
    }
    (directory / MANIFEST_FILE).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


def load_model(name_or_dir: str | Path, registry: ModelRegistry | None = None) -> TwoStageModel:
    """Load a model by name or directory. Without `registry`, local names are read from the default data directory."""
    directory = (registry or ModelRegistry()).resolve_directory(name_or_dir, MODEL_FORMAT)
    try:
        manifest_bytes, array_bytes = ((directory / name).read_bytes() for name in (MANIFEST_FILE, ARRAYS_FILE))
    except OSError as error:
        # A model of another kind has no arrays.npz, and its manifest gives the better message.
        read_manifest(directory, MODEL_FORMAT)
        raise DamagedModelError(directory) from error
    return _parse_model(directory, manifest_bytes, array_bytes)


def list_models(registry: ModelRegistry | None = None) -> list[str]:
    """Return the names of the shipped models, then of the local ones."""
    return list(find_model_directories(registry))


def find_model_directories(registry: ModelRegistry | None = None) -> dict[str, Path]:
    directories = (registry or ModelRegistry()).find_directories(ARRAYS_FILE)
    return {name: directories[name] for name in _SHIPPED_ORDER if name in directories} | directories


def compute_model_digest(structure: Any, array_bytes: bytes) -> str:
    return hashlib.sha256(json.dumps(structure).encode() + array_bytes).hexdigest()


@lru_cache(maxsize=8)
def _parse_model(directory: Path, manifest_bytes: bytes, array_bytes: bytes) -> TwoStageModel:
    manifest = parse_manifest(manifest_bytes, directory, MODEL_FORMAT)
    if manifest.get("digest") != compute_model_digest(manifest.get("model"), array_bytes):
        raise DamagedModelError(directory)
    try:
        with np.load(io.BytesIO(array_bytes), allow_pickle=False) as arrays:
            stored = _insert_arrays(manifest["model"], arrays)
        model = decode_model(format1.convert_model(stored) if manifest["format_version"] == 1 else stored)
    except (ValueError, LookupError, TypeError, EOFError, BadZipFile) as error:
        raise DamagedModelError(directory) from error
    return replace(model, name=directory.name, digest=manifest["digest"], directory=directory)


def _insert_arrays(stored: Any, arrays: Any) -> Any:
    match stored:
        case {"array": str(key)}:
            return arrays[key]
        case dict():
            return {name: _insert_arrays(value, arrays) for name, value in stored.items()}
        case list():
            return [_insert_arrays(value, arrays) for value in stored]
    return stored
