import getpass
from pathlib import Path

from core.application.context import Principal, create_context


def test_default_data_directory_comes_from_environment(data_directory):
    assert create_context().data_directory == data_directory.resolve()


def test_explicit_data_directory_is_absolute_private_and_leaves_default_unchanged(
    data_directory, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    context = create_context(Path("site"))
    assert context.data_directory == tmp_path.resolve() / "site"
    assert context.data_directory.stat().st_mode & 0o777 == 0o700
    assert create_context().data_directory == data_directory.resolve()


def test_read_only_context_creates_no_directory(tmp_path):
    assert not create_context(tmp_path / "site", read_only=True).data_directory.exists()


def test_principal_name_defaults_to_operating_system_account():
    assert (Principal().name, Principal().is_signed_in) == (getpass.getuser(), False)
    assert (Principal("a@clinic.test").name, Principal("a@clinic.test").is_signed_in) == ("a@clinic.test", True)
