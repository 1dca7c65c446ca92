"""Adding a numeric biopsy field takes one schema entry and one recipe term. Both edits are made to a source copy."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import core
from core.sequential import TrainingConfig, explain, load_model, predict
from core.tables import PatientTable, read_frame, read_patients
from tests.support.table_cohorts import build_saved_model, build_synthetic_frame

REPOSITORY_ROOT = Path(core.__file__).parent.parent
SCHEMA_ENTRY = """FieldSpec(
    name="marker_level", label="Marker level", type=FieldType.NUMBER, availability=Availability.BIOPSY,
    value_range=(0, 100),
),"""
RECIPE_TERM = 'Term("marker_level"),'


def insert_after(path, anchor, text):
    source = path.read_text(encoding="utf-8")
    assert source.count(anchor) == 1
    path.write_text(source.replace(anchor, anchor + text), encoding="utf-8")


def print_results(old_model_directory):
    """Runs in a subprocess that imports the edited source."""
    from core.sequential.training.cohort import Cohort

    table = read_patients(Path("cohort.csv"))
    model = build_saved_model(Cohort.from_table(table, "routine"), Path.cwd(), TrainingConfig(recipe="routine"))
    old_patient = PatientTable.from_records([json.loads(Path("old_record.json").read_text())])
    low, high = (old_patient.with_fields(0, {"marker_level": level}) for level in (5, 95))
    results = {
        "unknown": predict(old_patient, model)[0].stage2.unknown,
        "pcr": [predict(patient, model)[0].stage2.probabilities["pcr"] for patient in (low, high)],
        "leading_contribution": explain(high, model, predict(high, model)[0], "pcr").contributions[0].label,
        "old_model": predict(high, load_model(old_model_directory))[0].to_json(),
    }
    print(json.dumps(results))


def test_new_field_is_read_trained_on_and_unknown_in_old_records(model, tmp_path):
    source = shutil.copytree(REPOSITORY_ROOT / "core", tmp_path / "core")
    insert_after(source / "clinical" / "schema.py", "\n_SPECS = (\n", SCHEMA_ENTRY)
    insert_after(source / "sequential" / "model" / "recipes.py", "\n_BIOPSY_TERMS = (\n", RECIPE_TERM)
    frame = build_synthetic_frame(120, feature_count=0)
    marker_levels = np.random.default_rng(0).uniform(0, 65, 120) + 35 * (frame["outcome"] == "pcr")
    frame.assign(marker_level=marker_levels.round()).to_csv(tmp_path / "cohort.csv", index=False)
    old_patient = read_frame(build_synthetic_frame(1, seed=1))
    (tmp_path / "old_record.json").write_text(json.dumps(old_patient.to_record(0)))

    script = f"from tests.sequential.test_new_field import print_results; print_results({str(model.directory)!r})"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(REPOSITORY_ROOT)])}
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
    )
    assert process.returncode == 0, process.stderr
    results = json.loads(process.stdout)
    assert results["unknown"] == ["marker_level"]
    assert results["pcr"][1] > results["pcr"][0] + 0.3
    assert results["leading_contribution"] == "Marker level"
    old_result = json.loads(json.dumps(predict(old_patient, model)[0].to_json()))
    assert results["old_model"] == old_result | {"ignored_fields": ["marker_level"]}
