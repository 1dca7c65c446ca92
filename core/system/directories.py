"""The locations of the shipped models and of a site's private data."""

import os
from pathlib import Path

import platformdirs

SHIPPED_MODELS_DIRECTORY = Path(__file__).resolve().parents[2] / "trained"
DATA_DIRECTORY_VARIABLE = "NEORESPONSE_DATA_DIR"


def get_default_data_directory() -> Path:
    """Return the data directory for callers that name none. It may not exist yet."""
    return Path(os.environ.get(DATA_DIRECTORY_VARIABLE) or platformdirs.user_data_path("neoresponse"))


def create_private_directory(directory: Path) -> Path:
    """Create `directory` with access for its owner only, unless it exists, and return it."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory
