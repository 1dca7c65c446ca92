"""Lists an encoder's weight files, and downloads them from the Hugging Face hub."""

import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from core.slides.encoding.recipe import is_timm_config, read_config
from core.system.errors import ModelError

_METADATA_PATTERNS = ["config.json", "preprocessor_config.json", "processor_config.json", "*.index.json"]
_WEIGHT_PATTERNS = ("*.safetensors", "pytorch_model*.bin", "*.pth", "*.bin")  # in order of preference


def list_weight_files(directory: Path) -> list[Path]:
    return next((paths for pattern in _WEIGHT_PATTERNS if (paths := sorted(directory.glob(pattern)))), [])


def fetch_from_hub(name: str) -> Path:
    """Return the model's directory in the hub cache, downloading it if it is incomplete."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import constants, try_to_load_from_cache

    constants.HF_HUB_DISABLE_TELEMETRY = True  # The variable is read only at import.
    try:
        config_path = try_to_load_from_cache(name, "config.json")
        if isinstance(config_path, str) and _has_all_shards(directory := Path(config_path).parent):
            _fetch_processor_config(name, directory)
            return directory
        from huggingface_hub import snapshot_download  # A cache hit avoids this import, which takes 0.15 s.

        # The weights are downloaded last, so their presence implies that the configuration is complete.
        directory = Path(snapshot_download(name, allow_patterns=_METADATA_PATTERNS))
        for pattern in _WEIGHT_PATTERNS:
            if (directory / "config.json").is_file() and not _has_all_shards(directory):
                snapshot_download(name, revision=directory.name, allow_patterns=[pattern])
        _fetch_processor_config(name, directory)
        return directory
    except Exception as error:  # The hub client raises its own, httpx's and OS errors.
        raise ModelError(
            f"The encoder '{name}' is not installed and could not be downloaded: {_describe_failure(error)} "
            "To use a local copy, put the model's directory under `encoders/` in the data directory, or give its path."
        ) from error


def _has_all_shards(directory: Path) -> bool:
    paths = list_weight_files(directory)
    shard_counts = (int(match[1]) for path in paths if (match := re.search(r"-of-(\d+)\.", path.name)))
    return len(paths) >= max(shard_counts, default=1)


@cache
def _fetch_processor_config(name: str, directory: Path) -> None:
    """Complete a download of release 0.1.0, which omitted this file. The hub cache records a file's absence."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    is_known = try_to_load_from_cache(name, "processor_config.json", revision=directory.name) is not None
    if not is_known and not (directory / "preprocessor_config.json").exists():
        with suppress(Exception):  # The file does not exist, or there is no network.
            if not is_timm_config(read_config(directory / "config.json")):  # timm has no processor.
                hf_hub_download(name, "processor_config.json", revision=directory.name)


def _describe_failure(error: Exception) -> str:
    from huggingface_hub import errors

    status_code = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, errors.GatedRepoError):
        return "the model is gated. Accept its terms on huggingface.co, then run `hf auth login`."
    if isinstance(error, errors.HFValidationError):
        return "the name is neither a directory nor a hub name such as owner/model. Check the spelling."
    if isinstance(error, errors.RepositoryNotFoundError) or status_code in (401, 403, 404):
        return "huggingface.co has no such model, or denies access. Check the name, or run `hf auth login`."
    if isinstance(error, OSError) and error.filename:
        return f"the download cache cannot be written ({error.strerror}). Check the disk, or set HF_HOME."
    return "huggingface.co cannot be reached. Check the network and try again."
