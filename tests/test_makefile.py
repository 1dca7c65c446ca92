"""Interpreter lookup and installation in the Makefile, run in a temporary copy with stub interpreters."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
REQUIRED_VERSION = (ROOT / ".python-version").read_text().strip()
STUB_INTERPRETER = """#!/bin/sh
case "$1 $2" in
    -c*) echo {version} ;;
    "-m venv") mkdir -p .venv/bin; for name in python pip neoresponse; do cp "$0" .venv/bin/$name; done ;;
    "-m pip") echo "$*" >> pip.log ;;
esac
"""

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


@pytest.fixture
def checkout(tmp_path):
    for name in ("Makefile", ".python-version", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    (tmp_path / "tools").mkdir()
    for name in ("make", "sh", "cat", "cp", "echo", "mkdir", "rm", "touch"):
        (tmp_path / "tools" / name).symlink_to(shutil.which(name))
    write_interpreter(tmp_path / "tools/python3", "3.99")
    return tmp_path


def write_executable(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def write_interpreter(path, version=REQUIRED_VERSION):
    return write_executable(path, STUB_INTERPRETER.format(version=version))


def run_make(checkout, *arguments):
    environment = {"PATH": f"{checkout}/shims:{checkout}/tools", "HOME": str(checkout)}
    return subprocess.run(["make", *arguments], cwd=checkout, env=environment, capture_output=True, text=True)


def read_pip_commands(checkout):
    return (checkout / "pip.log").read_text().splitlines()


@pytest.mark.parametrize(
    "relative_path",
    [f"tools/python{REQUIRED_VERSION}", "tools/python", f".pyenv/versions/{REQUIRED_VERSION}.2/bin/python"],
)
def test_lookup_skips_failing_shim_and_other_versions(checkout, relative_path):
    write_executable(checkout / f"shims/python{REQUIRED_VERSION}", "#!/bin/sh\nexit 127\n")
    interpreter = write_interpreter(checkout / relative_path)
    result = run_make(checkout, "run")
    assert result.returncode == 0, result.stderr
    assert f"Creating .venv with {interpreter}\n" in result.stdout


def test_missing_interpreter_fails_with_instructions_and_keeps_venv(checkout):
    old_interpreter = write_interpreter(checkout / ".venv/bin/python", "3.11")
    result = run_make(checkout, "run")
    assert result.returncode != 0
    assert f"uv python install {REQUIRED_VERSION}" in result.stderr
    assert old_interpreter.exists()


def test_python_variable_overrides_lookup_and_is_validated(checkout):
    write_interpreter(checkout / "tools/python")
    assert "PYTHON=python3 is not a working Python" in run_make(checkout, "run", "PYTHON=python3").stderr
    interpreter = write_interpreter(checkout / "custom prefix/python")
    assert f"Creating .venv with {interpreter}\n" in run_make(checkout, "run", f"PYTHON={interpreter}").stdout


def test_venv_of_another_version_is_rebuilt_and_reinstalled(checkout):
    write_interpreter(checkout / "tools/python")
    run_make(checkout, "install")
    old_interpreter = write_interpreter(checkout / ".venv/bin/python", "3.11")
    assert run_make(checkout, "install").returncode == 0
    assert f"echo {REQUIRED_VERSION}" in old_interpreter.read_text()
    assert len(read_pip_commands(checkout)) == 2


def test_each_dependency_set_is_installed_once_from_wheels(checkout):
    write_interpreter(checkout / "tools/python")
    for target in ("run", "run", "install", "install", "run"):
        assert run_make(checkout, target).returncode == 0
    commands = read_pip_commands(checkout)
    assert [command.split()[-1] for command in commands] == [".", ".[cluster,dev]"]
    assert all("--only-binary :all:" in command for command in commands)
