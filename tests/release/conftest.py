import pytest

from tests.release.outputs import copy_data_directory


@pytest.fixture
def data_directory(tmp_path, monkeypatch):
    """A writable copy of the released data directory, selected by NEORESPONSE_DATA_DIR."""
    directory = copy_data_directory(tmp_path / "data")
    monkeypatch.setenv("NEORESPONSE_DATA_DIR", str(directory))
    return directory
