"""The hidden paths that hold unfinished writes, and deletion of those whose writer was killed.

A writer holds a shared lock on the parent directory, which the operating system releases on exit. The lock is not on
the file, because HDF5 and SQLite lock their own files.
"""

import os
import re
import secrets
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_PARTIAL_NAME = re.compile(r"\.(?P<target_name>.+)\.[0-9a-f]{8}\.partial(-journal)?")
_MAX_IDLE_SECONDS = 24 * 3600


@contextmanager
def reserve_partial_path(target_path: Path) -> Iterator[Path]:
    """Yield an unused, hidden sibling of `target_path`, and delete whatever is at that path when the block ends."""
    target_path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = target_path.with_name(f".{target_path.name}.{secrets.token_hex(4)}.partial")
    with _lock_directory(target_path.parent, exclusive=False):
        try:
            yield partial_path
        finally:
            _delete_path(partial_path)


def delete_abandoned_partials(directory: Path, target_name: str | None = None) -> None:
    """Delete the partial paths in `directory`, or only those of `target_name`, unless a process is writing there."""
    partial_paths = [
        path
        for path in directory.glob(".*.partial*")
        if (match := _PARTIAL_NAME.fullmatch(path.name)) and target_name in (None, match["target_name"])
    ]
    if not partial_paths:
        return
    with suppress(BlockingIOError), _lock_directory(directory, exclusive=True) as is_locked:
        for path in partial_paths:
            with suppress(OSError):
                if is_locked or time.time() - path.lstat().st_mtime > _MAX_IDLE_SECONDS:
                    _delete_path(path)


def _delete_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def _lock_directory(directory: Path, *, exclusive: bool) -> Iterator[bool]:
    """Yield False where directories cannot be locked: on Windows and some network file systems.

    A shared lock waits. An exclusive lock raises BlockingIOError if another lock is held.
    """
    with ExitStack() as stack:
        is_locked = False
        if sys.platform != "win32":
            import fcntl

            try:
                descriptor = os.open(directory, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_SH)
                is_locked = True
            except OSError as error:
                if exclusive and isinstance(error, BlockingIOError):
                    raise
        yield is_locked
