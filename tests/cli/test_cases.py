import re
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from core.application.cases import OutcomeFilter, SortColumn, get_case, update_site_settings
from core.cases.entities import CaseState
from core.cli.main import app
from core.clinical.pathology import SUBTYPES
from core.sequential import list_models, load_model
from core.system.directories import SHIPPED_MODELS_DIRECTORY
from core.system.errors import InputError
from tests.release.outputs import describe_commands
from tests.support.cases import BASELINE_CSV, PATHOLOGY_CSV, VERSION_1_DIRECTORY, get_model_history, import_table
from tests.support.pdf import extract_page_texts


@pytest.fixture(autouse=True)
def write_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables = {"baseline": BASELINE_CSV, "pathology": PATHOLOGY_CSV, "corrected": BASELINE_CSV.replace(",52,", ",25,")}
    for name, text in tables.items():
        Path(f"{name}.csv").write_text(text, encoding="utf-8")


def run_cases(*arguments, **options):
    return CliRunner().invoke(app, ["cases", *arguments], catch_exceptions=False, **options)


def copy_external_model(name):
    return shutil.copytree(VERSION_1_DIRECTORY / "models" / "synthetic", f"external/{name}")


def test_list_tells_a_result_scored_after_surgery_from_the_prediction():
    run_cases("import", "baseline.csv")
    [predicted_percentage, *_] = re.findall(r"\d+%", run_cases("list", "--search", "007").stdout)
    Path("outcomes.csv").write_text("patient_id,pCR\n007,yes\n")
    run_cases("import", "outcomes.csv")
    assert "after surgery" not in run_cases("list").stdout
    run_cases("import", "pathology.csv")
    [line] = [line for line in run_cases("list").stdout.splitlines() if "after surgery" in line]
    assert line.startswith("007") and f"Monitoring uses the earlier prediction, {predicted_percentage}." in line
    assert re.findall(r"\d+%", line)[0] != predicted_percentage


def test_import_report_export_backup_delete_restore():
    assert run_cases("import", "baseline.csv").stdout == "In the table: 4 new. Saved: 4.\n"
    assert run_cases("import", "baseline.csv").stdout == "In the table: 4 already saved. Saved: 0.\n"
    assert "Row 4: there is no case with the identifier unknown-1." in run_cases("import", "pathology.csv").stderr
    with pytest.raises(InputError, match="--reason"):
        run_cases("import", "corrected.csv")
    assert "Age: 52 → 25" in run_cases("import", "corrected.csv", "--reason", "digits swapped").stderr
    assert len(run_cases("list", "--state", "complete").stdout.splitlines()) == 3

    run_cases("report", "--out", "board.pdf")
    run_cases("report", "007", "--out", "one.json")
    run_cases("export", "--out", "list.xlsx")
    assert Path("board.pdf").read_bytes().startswith(b"%PDF")
    assert '"amended"' in Path("one.json").read_text(encoding="utf-8")
    assert Path("list.xlsx").read_bytes().startswith(b"PK")

    run_cases("backup", "backup.sqlite")
    assert run_cases("delete", "007", input="n\n").exit_code == 1
    assert "007" in run_cases("list").stdout
    run_cases("delete", "007", "--yes")
    run_cases("restore", "backup.sqlite", "--data-dir", "restored")
    assert "007" in run_cases("list", "--data-dir", "restored").stdout
    assert "007" not in run_cases("list").stdout


def test_state_option_accepts_every_case_state():
    Path("provisional.csv").write_text("patient_id,age,er\nA,50,positive\n")
    run_cases("import", "provisional.csv")
    run_cases("import", "baseline.csv")
    for state in CaseState:
        assert len(run_cases("list", "--state", state.value).stdout.splitlines()) == 1


def test_unsupported_output_suffix_is_rejected():
    with pytest.raises(InputError, match=r"--out must end in \.pdf or \.json"):
        run_cases("report", "--out", "board.txt")


@pytest.mark.parametrize("name", ["routine-local", "routine"])
def test_external_model_is_installed_once_without_shadowing_shipped_model(context, name):
    digest, shipped_digest = load_model(copy_external_model(name)).digest, load_model("routine").digest
    model_count = len(list_models())
    for _ in range(2):
        run_cases("import", "baseline.csv", "--model", f"external/{name}")
    shutil.rmtree("external")
    run_cases("import", "pathology.csv")
    assert [version.result.model_digest for version in get_case(context, "007").versions] == [digest, digest]
    assert (len(list_models()), load_model("routine").digest) == (model_count + 1, shipped_digest)


def test_saved_cases_change_model_only_with_flag(context):
    run_cases("import", "baseline.csv")
    assert "--change-model" in run_cases("import", "baseline.csv", "--model", copy_external_model("site")).stderr
    assert get_model_history(context, "007") == ["routine"] and "site" not in list_models()
    result = run_cases("import", "baseline.csv", "--model", "external/site", "--change-model")
    assert result.stdout == "In the table: 4 with only a change of model. Saved: 4.\n"

    shutil.rmtree(context.models.local_directory / "site")
    with pytest.raises(InputError, match="--change-model"):
        run_cases("import", "pathology.csv")
    assert get_model_history(context, "007") == ["routine", "site"]
    assert "Changes model: 007: Model: site" in run_cases("import", "pathology.csv", "--change-model").stderr
    assert get_model_history(context, "007") == ["routine", "site", "routine"]


def test_board_list_filters_and_rescoring(context):
    def list_ids(*options):
        return [line.split()[0] for line in run_cases("list", *options).stdout.splitlines()]

    run_cases("import", "baseline.csv")
    run_cases("board", "create", "Board", "007", "7", "--date", "2027-03-04")
    run_cases("board", "create", "Board", "--state", "blocked", "--date", "2027-03-11")
    with pytest.raises(InputError, match="Several board lists"):
        run_cases("board", "delete", "Board")
    run_cases(
        "board", "edit", "Board", "--date", "2027-03-04", "--add", "Zoë-Ω-Ж", "--remove", "7", "--new-name", "MDT"
    )
    assert run_cases("board", "list").stdout == "Board, 2027-03-11 (1 case)\nMDT, 2027-03-04 (2 cases)\n"
    assert list_ids("--board", "MDT", "--sort", "identifier", "--descending") == ["Zoë-Ω-Ж", "007"]
    run_cases("report", "--board", "MDT", "--out", "board.pdf")
    assert "MDT, 2027-03-04" in extract_page_texts(Path("board.pdf").read_bytes())[0]

    import_table(context, "patient_id,rcb_class\n007,0\n")
    assert "Outcome: pCR, RCB 0." in run_cases("list", "--outcome", "pcr").stdout
    update_site_settings(context, epsilon=0.3, tau=1)
    assert run_cases("rescore", "--board", "MDT").stdout == "Scored again: 1.\n"
    assert list_ids("--outdated", "--sort", "identifier") == ["007", "7", "=1+1"]
    with pytest.raises(InputError, match="no case with the identifier 8"):
        run_cases("rescore", "7", "8")
    model_directory = shutil.copytree(SHIPPED_MODELS_DIRECTORY / "routine", "external/site")
    with pytest.raises(InputError, match="--change-model"):
        run_cases("rescore", "7", "--model", model_directory)
    run_cases("rescore", "7", "--model", model_directory, "--change-model")
    assert get_model_history(context, "7") == ["routine", "site"]
    run_cases("board", "delete", "MDT")
    assert len(run_cases("board", "list").stdout.splitlines()) == 1


def test_option_choices_match_their_enums():
    flags = describe_commands()["neoresponse cases list"]["flags"]
    expected = {"--state": CaseState, "--sort": SortColumn, "--outcome": OutcomeFilter, "--subtype": SUBTYPES}
    assert {flag: set(flags[flag]["choices"]) for flag in expected} == {
        flag: set(values) for flag, values in expected.items()
    }
