import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from core.application.context import create_context
from core.system.files import create_directory_atomically, write_file_atomically

fcntl = pytest.importorskip("fcntl")

WRITER_PROGRAM = """
import sys
from pathlib import Path
from core.system.files import create_file_atomically
with create_file_atomically(Path(sys.argv[1])) as path:
    path.write_text("patient data")
    print(path, flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("target", ["backup.sqlite", "slides/0123/upload"])
def test_partial_file_is_deleted_only_after_its_writer_is_killed(tmp_path, target):
    command = [sys.executable, "-c", WRITER_PROGRAM, tmp_path / target]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as writer:
        partial_path = Path(writer.stdout.readline().strip())
        create_context(tmp_path)
        assert partial_path.exists()
        writer.kill()
    create_context(tmp_path)
    assert not partial_path.exists()


def test_cleanup_keeps_live_directory_resumable_work_and_unknown_files(tmp_path):
    kept_paths = [tmp_path / name for name in ("models/.site.parts/1", "notes.partial", "own/.a.0123abcd.partial")]
    abandoned_path = tmp_path / "models/.old.0123abcd.partial/manifest.json"
    for path in (*kept_paths, abandoned_path):
        write_file_atomically(path, "content")
    with create_directory_atomically(tmp_path / "models/new") as live_directory:
        create_context(tmp_path)
        assert live_directory.exists()
    create_context(tmp_path)
    assert all(path.exists() for path in kept_paths) and not abandoned_path.parent.exists()


def test_without_directory_locks_writes_succeed_and_only_old_partial_files_are_deleted(tmp_path, monkeypatch):
    def raise_unsupported(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", raise_unsupported)
    old_path, recent_path = tmp_path / ".old.0123abcd.partial", tmp_path / ".recent.0123abcd.partial"
    for path in (old_path, recent_path):
        write_file_atomically(path, "content")
    os.utime(old_path, (0, 0))
    create_context(tmp_path)
    assert list(tmp_path.iterdir()) == [recent_path]
