"""SHA-256 digests of values and files, for cache keys and integrity checks."""

import hashlib
import json
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path


def compute_digest(*values: object) -> str:
    """Return the hexadecimal digest of JSON-serialisable `values`."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def compute_file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_files_digest(paths: Iterable[Path]) -> str:
    """Return one digest of the files' contents. Each file is read once per process, until it changes."""
    return compute_digest(*(_get_cached_digest(path, get_file_version(path)) for path in paths))


def get_file_version(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=4096)
def _get_cached_digest(path: Path, version: tuple[int, ...]) -> str:
    """`version` is only part of the cache key."""
    return compute_file_digest(path)
