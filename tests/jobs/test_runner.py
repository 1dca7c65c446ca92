import pytest

from core.jobs import ExecutionOptions, JobCancelledError, JobError, Task, run_tasks, show_terminal_progress
from core.system.errors import InputError
from tests.support.job_functions import (
    build_square_tasks,
    do_nothing,
    exit_process,
    list_task_pids,
    raise_input_error,
    read_squares,
)


@pytest.mark.parametrize("workers", [1, 2])
def test_rerun_skips_finished_tasks(tmp_path, workers):
    run_tasks(build_square_tasks(tmp_path, 2))
    reports = []
    run_tasks(build_square_tasks(tmp_path), workers=workers, progress=lambda *report: reports.append(report[:2]))
    assert read_squares(tmp_path) == {number: number**2 for number in range(6)}
    assert len(list_task_pids(tmp_path)) == 6
    assert (reports[0], reports[-1]) == ((2, 6), (6, 6))


@pytest.mark.parametrize("workers", [1, 2])
def test_task_exception_propagates_with_its_type(tmp_path, workers):
    with pytest.raises(InputError, match="Row 3"):
        run_tasks([Task(tmp_path / "output", raise_input_error), *build_square_tasks(tmp_path)], workers=workers)


def test_dead_local_worker_raises_job_error(tmp_path):
    with pytest.raises(JobError, match="run the same command again"):
        run_tasks([Task(tmp_path / "output", exit_process), *build_square_tasks(tmp_path)], workers=2)


def test_task_without_output_raises_job_error(tmp_path):
    with pytest.raises(JobError, match="without writing"):
        run_tasks([Task(tmp_path / "output", do_nothing)])


def test_cancellation_keeps_finished_outputs(tmp_path):
    def cancel_after_two(completed_count, total_count, message):
        if completed_count == 2:
            raise JobCancelledError

    with pytest.raises(JobCancelledError):
        run_tasks(build_square_tasks(tmp_path), progress=cancel_after_two)
    assert read_squares(tmp_path) == {0: 0, 1: 1}


def test_execution_options_report_nested_stage_names(tmp_path):
    reports = []
    execution = ExecutionOptions(progress=lambda *report: reports.append(report))
    execution.for_stage("fold 1").for_stage("PCA").run_tasks(build_square_tasks(tmp_path, 1))
    execution.run_tasks([])
    assert reports == [(0, 1, "fold 1 PCA"), (1, 1, "fold 1 PCA")]


def test_terminal_progress_writes_to_standard_error(capsys):
    with show_terminal_progress("Encoding") as progress:
        progress(3, 4, "[/b] as typed")
    output = capsys.readouterr()
    assert output.out == ""
    assert "3/4" in output.err and "[/b] as typed" in output.err
