import pytest

from core.jobs import JobError, run_tasks, runner
from tests.support.job_functions import build_square_tasks


class ClusterOpenedError(Exception):
    pass


@pytest.fixture(autouse=True)
def prevent_connections(monkeypatch):
    def raise_cluster_opened(_address):
        raise ClusterOpenedError

    monkeypatch.setattr(runner, "_open_cluster_executor", raise_cluster_opened)


@pytest.mark.parametrize(
    "address",
    [
        "tcp://head.invalid:8786",
        "head.invalid:8786",
        "ws://192.0.2.1:8786",
        "tcp://[2001:db8::1]:8786",
        "tcp://127.0.0.1.head.invalid:8786",
        "tcp://0.0.0.0:8786",
    ],
)
def test_unencrypted_remote_scheduler_is_rejected_before_connecting(tmp_path, address):
    with pytest.raises(JobError, match="Use a tls:// address"):
        run_tasks(build_square_tasks(tmp_path), scheduler=address)


@pytest.mark.parametrize(
    "address", ["tcp://127.0.0.1:8786", "localhost:8786", "tcp://[::1]:8786", "tcp://[::1]", "tls://head.invalid:8786"]
)
def test_loopback_or_tls_scheduler_is_accepted(tmp_path, address):
    with pytest.raises(ClusterOpenedError):
        run_tasks(build_square_tasks(tmp_path), scheduler=address)
