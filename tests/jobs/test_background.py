import json

import psutil
import pytest

from core.jobs import JobError, JobState, cancel_job, get_job_status
from tests.support.job_functions import TEST_JOB_REGISTRY, list_task_pids, read_squares
from tests.support.polling import wait_until


def wait_for_job(job_directory):
    wait_until(lambda: get_job_status(job_directory).state is not JobState.RUNNING)
    return get_job_status(job_directory)


def start_squares_job(data_directory, **parameters):
    TEST_JOB_REGISTRY.start_job(data_directory, data_directory / "job", "squares", {"directory": "."} | parameters)


@pytest.fixture
def blocked_job(tmp_path):
    """The directory of a job that is blocked in the fourth of its six tasks."""
    (tmp_path / "block-3").touch()
    start_squares_job(tmp_path)
    wait_until(lambda: list_task_pids(tmp_path, 3))
    yield tmp_path / "job"
    (tmp_path / "block-3").unlink(missing_ok=True)


def test_start_is_idempotent(blocked_job, tmp_path):
    start_squares_job(tmp_path)
    with pytest.raises(JobError, match="other settings"):
        start_squares_job(tmp_path, workers=2)
    status = get_job_status(blocked_job)
    assert (status.state, status.total_count) == (JobState.RUNNING, 6)

    (tmp_path / "block-3").unlink()
    assert wait_for_job(blocked_job).result == {"sum": 55}
    start_squares_job(tmp_path)
    assert get_job_status(blocked_job).state is JobState.DONE
    assert len(set(list_task_pids(tmp_path))) == 1


def test_request_stores_job_name_and_parameters(blocked_job):
    request = json.loads((blocked_job / "request.json").read_text())
    assert request == {"job": "squares", "parameters": {"directory": "."}}


def test_killed_job_resumes_at_unfinished_task(blocked_job, tmp_path):
    psutil.Process(list_task_pids(tmp_path, 3)[0]).kill()
    assert wait_for_job(blocked_job).state is JobState.INTERRUPTED
    assert sorted(read_squares(tmp_path)) == [0, 1, 2]

    (tmp_path / "block-3").unlink()
    TEST_JOB_REGISTRY.resume_job(tmp_path, blocked_job)
    assert wait_for_job(blocked_job).result == {"sum": 55}
    assert [len(list_task_pids(tmp_path, number)) for number in range(6)] == [1, 1, 1, 2, 1, 1]


def test_cancel_stops_at_next_progress_report(blocked_job, tmp_path):
    cancel_job(blocked_job)
    (tmp_path / "block-3").unlink()
    assert wait_for_job(blocked_job).state is JobState.CANCELLED
    assert sorted(read_squares(tmp_path)) == [0, 1, 2, 3]


def test_failure_sets_error_message_and_redacts_log(tmp_path):
    assert get_job_status(tmp_path / "crash").state is JobState.ABSENT
    for name in ("invalid-input", "crash"):
        TEST_JOB_REGISTRY.start_job(tmp_path, tmp_path / name, name, {"patient_id": "P-77"})
    assert wait_for_job(tmp_path / "invalid-input").error == "Row 3 of P-77 is wrong."
    assert "unexpected ValueError" in wait_for_job(tmp_path / "crash").error
    log = (tmp_path / "crash" / "error.log").read_text()
    assert "in raise_value_error" in log and "P-77" not in log


def write_legacy_job(job_directory, function_path):
    """Write an interrupted job in the format of release 0.1.0."""
    job_directory.mkdir()
    request = {"function": function_path, "kwargs": {"directory": "."}}
    status = {"state": "running", "done": 0, "total": 0, "message": "", "seconds_left": None}
    (job_directory / "request.json").write_text(json.dumps(request))
    (job_directory / "status.json").write_text(json.dumps(status | {"error": None, "result": None}))


def test_legacy_request_resumes_and_matches_current_name(tmp_path):
    write_legacy_job(tmp_path / "job", "old.module:squares_job")
    TEST_JOB_REGISTRY.resume_job(tmp_path, tmp_path / "job")
    assert wait_for_job(tmp_path / "job").result == {"sum": 55}
    start_squares_job(tmp_path)
    assert get_job_status(tmp_path / "job").state is JobState.DONE


def test_unregistered_function_is_not_run(tmp_path):
    write_legacy_job(tmp_path / "job", "tests.support.job_functions:run_squares_job")
    with pytest.raises(JobError, match="no job named"):
        TEST_JOB_REGISTRY.resume_job(tmp_path, tmp_path / "job")
    assert get_job_status(tmp_path / "job").state is JobState.INTERRUPTED
