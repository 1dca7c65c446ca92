from typer.testing import CliRunner

from core.cli.main import app


def run_slide_command(*arguments, exit_code=0):
    """Run `neoresponse slide ...` in this process. An exception propagates to the caller."""
    result = CliRunner().invoke(app, ["slide", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result
