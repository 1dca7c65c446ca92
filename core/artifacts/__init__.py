"""Storage shared by table and slide models: manifests, the model registry and run directories."""

from core.artifacts.manifest import (
    CARD_FILE,
    MANIFEST_FILE,
    DamagedModelError,
    ModelFormat,
    parse_manifest,
    read_manifest,
)
from core.artifacts.registry import ModelRegistry
from core.artifacts.run_directory import get_sibling_work_directory, open_run_directory, require_same_run
