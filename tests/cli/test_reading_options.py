import json

import pytest
from typer.testing import CliRunner

from core.cli.main import app
from core.system.errors import InputError

EXPORT_CSV = "id,age,ct,cn,ER,PR,HER2\nMüller,50,2,1,2,2,negative\nB,60,2,88,1,88,negative\n"
ANSWERS = ["--encoding", "cp1252", "--missing", "88"]
ANSWERS += ["--value", "ER:1=positive", "--value", "ER:2=negative", "--value", "PR:2=negative"]


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_answers_are_saved_in_a_profile_and_applied_to_the_same_headers(tmp_path):
    path = tmp_path / "export.csv"
    path.write_text(EXPORT_CSV, encoding="cp1252")
    predict = ["predict", path, "--format", "json"]
    with pytest.raises(InputError, match="no profile called site"):
        run_command(*predict, "--profile", "site")

    first = run_command(*predict, *ANSWERS, "--profile", "site", "--show-reading")
    assert [result["patient_id"] for result in json.loads(first.stdout)] == ["Müller", "B"]
    assert '1  "2" → negative' in first.stderr
    again = run_command(*predict)
    assert again.stdout == first.stdout
    assert "profile site is applied" in again.stderr
    assert run_command("profiles", "list").stdout.startswith("site: ")

    with pytest.raises(InputError, match="--encoding"):
        run_command(*predict, "--no-profile")
    run_command("profiles", "delete", "site")
    assert run_command("profiles", "list").stdout == ""
