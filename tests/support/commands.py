from typer.testing import CliRunner

from core.cli.main import app


def run_command(*arguments):
    """Run a `neoresponse` command in this process, assert that it succeeds, and return Typer's result."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result
