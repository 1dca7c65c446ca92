import pytest

from core.artifacts import get_sibling_work_directory, open_run_directory, require_same_run
from core.system.errors import InputError


def test_interrupted_run_resumes_and_then_deletes_work_directory(tmp_path):
    with pytest.raises(KeyboardInterrupt), open_run_directory(tmp_path, tmp_path / "work") as work_directory:
        (work_directory / "task-1").touch()
        (tmp_path / "partial-report").touch()
        raise KeyboardInterrupt
    with open_run_directory(tmp_path, tmp_path / "work") as work_directory:
        assert (work_directory / "task-1").exists()
    assert [path.name for path in tmp_path.iterdir()] == ["partial-report"]


def test_keep_work_preserves_finished_tasks(tmp_path):
    with open_run_directory(tmp_path, tmp_path / "work", keep_work=True) as work_directory:
        (work_directory / "task-1").touch()
    assert (work_directory / "task-1").exists()


def test_output_directory_with_unrelated_files_is_rejected(tmp_path):
    output_directory = tmp_path / "output"
    output_directory.mkdir()
    (output_directory / "notes.txt").touch()
    sibling_directory = get_sibling_work_directory(output_directory)
    sibling_directory.mkdir()
    for work_directory in (output_directory / "work", sibling_directory):
        with pytest.raises(InputError, match="not empty"), open_run_directory(output_directory, work_directory):
            pass


def test_concurrent_run_is_rejected(tmp_path):
    with open_run_directory(tmp_path, tmp_path / "work") as work_directory:
        with pytest.raises(InputError, match="Another command"), open_run_directory(tmp_path, work_directory):
            pass
        assert work_directory.is_dir()


def test_finished_run_with_other_inputs_is_rejected(tmp_path):
    require_same_run(tmp_path, "run-1", "run-1")
    with pytest.raises(InputError, match="other data or settings"):
        require_same_run(tmp_path, "run-1", "run-2")
