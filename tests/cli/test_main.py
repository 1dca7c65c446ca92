import subprocess
import sys

from tests.support.cases import BASELINE_CSV, import_table


def list_imported_packages(statement):
    program = f"import sys; {statement}; print(*sys.modules)"
    return {
        name.partition(".")[0] for name in subprocess.check_output([sys.executable, "-c", program], text=True).split()
    }


def test_command_line_starts_without_numerical_libraries():
    packages = list_imported_packages("import core.cli.main")
    assert "typer" in packages
    assert not packages & {"numpy", "pandas", "sqlalchemy", "streamlit"}


def test_prediction_imports_no_training_or_storage_library():
    packages = list_imported_packages("import core.application.prediction")
    assert "numpy" in packages
    assert not packages & {"plotly", "scipy", "sklearn", "sqlalchemy", "torch", "xgboost"}


def test_reading_cases_imports_no_pandas(context, tmp_path):
    import_table(context, BASELINE_CSV)
    commands = [
        [*arguments, "--data-dir", str(context.data_directory)]
        for arguments in (
            ["cases", "list"],
            ["cases", "report", "--out", str(tmp_path / "report.pdf")],
            ["audit", "list"],
            ["data", "list", "007"],
            ["backup", str(tmp_path / "backup.zip")],
        )
    ]
    packages = list_imported_packages(
        f"from core.cli.main import app; [app(command, standalone_mode=False) for command in {commands!r}]"
    )
    assert {"sqlalchemy", "fpdf"} <= packages
    assert "pandas" not in packages
