import io
import json
import re
import subprocess
import sys

import pandas as pd
import pytest

from core.sequential.inference.examples import build_example_patients
from core.tables import write_csv
from tests.support.server import NEORESPONSE_EXECUTABLE


def run_predict(*arguments):
    command = [NEORESPONSE_EXECUTABLE, "predict", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert "Traceback" not in process.stderr
    return process


def list_imported_packages(*arguments):
    command = [sys.executable, "-X", "importtime", NEORESPONSE_EXECUTABLE, *map(str, arguments)]
    import_log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip().split(".")[0] for line in import_log.splitlines()}


@pytest.fixture
def table_path(tmp_path):
    """One referred, one complete and one blocked patient."""
    frame = build_example_patients().to_frame().assign(patient_id=["=1+1", "007", "invalid"])
    frame.loc[1, ["er", "pr", "her2"]] = "negative"
    frame.loc[2, "age"] = 520
    path = tmp_path / "patients.csv"
    path.write_text(write_csv(frame))
    return path


def test_json_csv_and_table_formats_agree(table_path):
    process = run_predict(table_path, "--format", "json")
    assert process.returncode == 0
    assert "Model radiomics uses 529" in process.stderr
    referred, complete, blocked = json.loads(process.stdout)
    assert [referred[key] for key in ("patient_id", "status", "stage2", "problems")] == ["=1+1", "referred", None, []]
    assert complete["status"] == "complete"
    assert list(complete["stage2"]["p_values"]) == list(complete["stage2"]["probabilities"])
    assert (blocked["status"], blocked["stage1"], blocked["prediction"]) == ("blocked", None, None)
    assert "Row 4" in blocked["problems"][0]

    rows = pd.read_csv(io.StringIO(run_predict(table_path, "--format", "csv").stdout), dtype={"patient_id": str})
    assert rows["patient_id"].tolist() == ["'=1+1", "007", "invalid"]
    assert rows["stage2_p_pcr"][1] == pytest.approx(complete["stage2"]["p_values"]["pcr"])
    interval = rows.loc[1, ["stage2_interval_low", "stage2_interval_high"]].tolist()
    assert interval == complete["stage2"]["probability_interval"]
    assert rows.loc[1, ["provisional", "regimen_classes", "regimen_assumed"]].tolist() == [False, "chemotherapy", True]

    header, _, row, blocked_row = (re.split(" {2,}", line) for line in run_predict(table_path).stdout.splitlines())
    assert header[:5] == ["patient_id", "probability of pCR", "95% interval", "status", "p-value pcr"]
    probability = complete["stage2"]["probabilities"]["pcr"]
    assert row[:4] == ["007", f"{probability:.0%}", "{:.0%} to {:.0%}".format(*interval), "complete"]
    assert blocked_row[-1] == blocked["problems"][0]


def test_provisional_row_is_never_listed_as_complete(tmp_path):
    (tmp_path / "partial.csv").write_text("patient_id,age,er,Ki-67\nA,50,positive,30\n")
    process = run_predict(tmp_path / "partial.csv")
    assert "provisional" in process.stdout
    assert "complete" not in process.stdout + process.stderr
    for note in ("standard chemotherapy is assumed", "not used by this model: Ki-67", "cohorts that it never saw"):
        assert note in process.stderr


def test_table_without_inputs_exits_with_a_message(tmp_path):
    (tmp_path / "heights.csv").write_text("patient_id,height\nA,170\n")
    process = run_predict(tmp_path / "heights.csv")
    assert process.returncode == 1
    assert "nothing to predict from" in process.stderr


def test_unknown_model_exits_with_the_available_names(table_path):
    process = run_predict(table_path, "--model", "missing")
    assert process.returncode == 1
    assert "radiomics, routine" in process.stderr


def test_help_and_predict_import_no_heavy_library(table_path):
    heavy_packages = {"torch", "shap", "xgboost", "sklearn", "scipy", "streamlit", "plotly"}
    assert not list_imported_packages("--help") & {"numpy", "pandas", *heavy_packages}
    assert list_imported_packages("predict", table_path) & {"pandas", *heavy_packages} == {"pandas"}
