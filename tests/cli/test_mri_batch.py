"""Batches of synthetic studies, and the way from their radiomics to a model."""

import json
import os
import shutil
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from core.application.cases import get_case
from core.application.context import Context
from core.application.mri import measuring
from core.cli.main import app
from core.clinical import Availability, Visit
from core.mri.geometry import Image
from core.mri.itk_images import write_image
from core.sequential import predict
from core.sequential.training.cohort import Cohort
from core.sequential.training.leakage.review import review_columns
from core.system.errors import InputError
from core.tables import read_frame, read_patients
from tests.support import mri
from tests.support.commands import run_command
from tests.support.table_cohorts import build_saved_model, build_synthetic_frame

pytestmark = pytest.mark.skipif(not find_spec("zrad"), reason="needs the extra radiomics")

GRID = mri.build_grid(size=(32, 32, 16))
BOX_TEXT = ",".join(map(str, [*(mri.CENTRE - 12), *(mri.CENTRE + 12)]))
PATIENT_DIRECTORY = f"Quillfeather_{mri.STUDY_DATE}"
SETTINGS, OTHER_SETTINGS = "1mm/pre-median/fbn32/pe70/early/v1.2", "1mm/pre-median/fbn32/pe50/early/v1.2"
STUDIES = f"""Patient ID,study,mask,box,visit
007,{PATIENT_DIRECTORY}/small.nii,,"{BOX_TEXT}",Mid
007,{PATIENT_DIRECTORY}/large.nii,,"{BOX_TEXT}",
=8,{PATIENT_DIRECTORY}/large.nii,{PATIENT_DIRECTORY}/mask.nrrd,,baseline
=8,{PATIENT_DIRECTORY}/none.nii,{PATIENT_DIRECTORY}/mask.nrrd,,mid
9,{PATIENT_DIRECTORY}/Marigold.nii,,"{BOX_TEXT}",
10,{PATIENT_DIRECTORY}/absent.nii,,"{BOX_TEXT}",
11,{PATIENT_DIRECTORY}/large.nii,,"1,2,3",
12,{PATIENT_DIRECTORY}/large.nii,,"{BOX_TEXT}",week 12
13,{PATIENT_DIRECTORY}/large.nii,,"{BOX_TEXT}",
13,{PATIENT_DIRECTORY}/small.nii,,"{BOX_TEXT}",
"""


def run_batch(directory, output_name, *options):
    arguments = ["mri", "batch", directory / "studies.csv", "--out", directory / output_name, *options]
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def read_table(path):
    return pd.read_csv(path, dtype={"patient_id": str})


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    """The directory of the studies, with the results in `out`, and the command's output."""
    directory = tmp_path_factory.mktemp("batch")
    patient_directory = directory / PATIENT_DIRECTORY
    patient_directory.mkdir()
    tumours = {
        "large": mri.draw_ellipsoid(GRID, (9, 7, 6)),
        "small": mri.draw_ellipsoid(GRID, (6, 5, 5)),
        "none": ~mri.draw_ellipsoid(GRID, (15, 15, 15)),
    }
    for name, tumour in tumours.items():
        mri.write_4d_image(patient_directory / f"{name}.nii", mri.build_phases(GRID, tumour=tumour, noise_level=20))
    write_image(Image(mri.draw_ellipsoid(GRID, (11, 9, 9)), GRID), patient_directory / "mask.nrrd")
    (patient_directory / "Marigold.nii").write_bytes(b"damaged")
    (directory / "studies.csv").write_text(STUDIES)
    return directory, run_batch(directory, "out", "--radiomics", "--workers", 1)


@pytest.fixture(scope="module")
def cohort_frame(batch):
    """Synthetic patients, each with six of the first patient's features times noise. One mid feature follows pCR."""
    frame, generator = build_synthetic_frame(150, feature_count=0), np.random.default_rng(0)
    row = read_table(batch[0] / "out" / "measurements.csv").iloc[0]
    features = {
        name: value * generator.lognormal(0, 0.1, 150) for name, value in row.filter(like="ibsi_stat_m").items()
    }
    features["mid_ibsi_stat_mean"] *= np.where(frame["outcome"] == "pcr", 0.85, 1)
    return pd.concat([frame, pd.DataFrame(features | dict(row.filter(like="radiomics_")))], axis=1)


@pytest.fixture(scope="module")
def model(cohort_frame, tmp_path_factory):
    cohort = Cohort.from_table(read_frame(cohort_frame), on_treatment_columns={"mid_ibsi_stat_mean": Visit.MID})
    return build_saved_model(cohort, tmp_path_factory.mktemp("model"))


def test_invalid_studies_are_reported_without_paths_and_the_others_are_combined(batch):
    directory, result = batch
    assert result.exit_code == 1 and "Measured 4 of 10 studies" in result.stdout
    status = read_table(directory / "out" / "status.csv")
    causes = ["is damaged", "study does not exist", "six finite numbers", "visit must be", "Another row", "Another row"]
    for number, cause, error in zip(range(6, 12), causes, status["error"][4:], strict=True):
        assert cause in error and f"row {number}: {error}" in result.stderr
    assert "without radiomics" in status["warnings"][3]
    assert all((directory / "out" / path).exists() for path in status["overlay"][:4])
    texts = [result.output, *(f"{path} {path.read_text()}" for path in (directory / "out").rglob("*.[cj]s*"))]
    assert not [word for word in ("Quillfeather", "Marigold", mri.STUDY_DATE) if word in "".join(texts)]

    table = read_patients(directory / "out" / "measurements.csv")
    assert list(table.fields["patient_id"]) == ["007", "=8"] and not table.problems
    assert list(table.fields["size_mid_mm"]) == pytest.approx([12, 0], abs=1)
    blocks = [(*block.values.shape, block.source.settings_digest, block.availability) for block in table.blocks]
    assert blocks == [(2, 169, SETTINGS, None), (1, 169, SETTINGS, Availability.ON_TREATMENT)]
    review = review_columns(table)
    assert review.radiomic == table.blocks[0].spec.columns
    assert tuple(review.rejected) == table.blocks[1].spec.columns
    assert set(review.rejected) <= set(review.on_treatment)


def test_rerun_measures_only_failed_and_changed_studies(batch, monkeypatch):
    directory, patient_ids, compute_study_result = batch[0], [], measuring.compute_study_result

    def record_study(study_path, request, patient_id):
        patient_ids.append(patient_id)
        if patient_id == "9":
            raise ValueError(study_path)
        return compute_study_result(study_path, request, patient_id)

    monkeypatch.setattr(measuring, "compute_study_result", record_study)
    shutil.copytree(directory / "out", directory / "rerun")
    (abandoned_directory := directory / "rerun" / "studies" / ".0123.0123abcd.partial").mkdir()
    os.utime(directory / PATIENT_DIRECTORY / "small.nii")
    result = run_batch(directory, "rerun", "--radiomics", "--workers", 1)
    assert patient_ids == ["007", "9"] and not abandoned_directory.exists()
    assert "row 6: The measurement failed with ValueError" in result.stderr and "Marigold" not in result.output
    assert len({(directory / name / "measurements.csv").read_text() for name in ("out", "rerun")}) == 1

    run_batch(directory, "rerun", "--threshold", 50, "--workers", 1)
    assert len(patient_ids) == 2 + 5
    assert read_table(directory / "rerun" / "measurements.csv")["mri_method"][0] == "box/pe50/early/v1"


def test_cluster_gives_the_same_tables(batch, cluster):
    directory = batch[0]
    run_batch(directory, "cluster", "--radiomics", "--scheduler", cluster.address)
    assert len({(directory / name / "measurements.csv").read_text() for name in ("out", "cluster")}) == 1
    local_errors, cluster_errors = (read_table(directory / name / "status.csv")["error"] for name in ("out", "cluster"))
    assert local_errors.equals(cluster_errors)


def test_other_directories_and_tables_are_refused(batch, tmp_path):
    with pytest.raises(InputError, match="not empty"):
        run_batch(batch[0], PATIENT_DIRECTORY)
    (tmp_path / "studies.csv").write_text("patient_id,study\n1,a.nii\n")
    with pytest.raises(InputError, match="and mask or box"):
        run_batch(tmp_path, "out")
    assert not (tmp_path / "out").exists()


def test_one_study_gives_the_batchs_row_or_no_output(batch, tmp_path):
    study_path = batch[0] / PATIENT_DIRECTORY / "large.nii"
    run_command("mri", "measure", study_path, "--box", BOX_TEXT, "--radiomics", "--out", tmp_path / "out")
    row, expected = (read_table(path / "out" / "measurements.csv").iloc[0] for path in (tmp_path, batch[0]))
    assert row.iloc[1:].to_dict() == expected[row.index[1:]].to_dict()
    assert json.loads((tmp_path / "out" / "settings.json").read_text())["radiomics"]["settings"] == SETTINGS

    write_image(Image(mri.draw_ellipsoid(GRID, (2, 2, 2.5)), GRID), tmp_path / "mask.nrrd")
    options = ["--mask", tmp_path / "mask.nrrd", "--whole-mask", "--radiomics", "--out", tmp_path / "tiny"]
    with pytest.raises(InputError, match="too small for radiomics"):
        run_command("mri", "measure", study_path, *options)
    assert not (tmp_path / "tiny").exists()


@pytest.mark.parametrize("column", ["radiomics_settings", "radiomics_settings_mid"])
def test_training_refuses_a_mix_of_settings(cohort_frame, column):
    table = read_frame(cohort_frame.assign(**{column: [OTHER_SETTINGS] + [SETTINGS] * 149}))
    with pytest.raises(InputError, match=f"different settings.*{OTHER_SETTINGS} in row 2;"):
        Cohort.from_table(table, on_treatment_columns={"mid_ibsi_stat_mean": Visit.MID})


def test_model_refuses_other_or_absent_settings(cohort_frame, model):
    assert len(model.feature_names) == 6 and all(name.startswith("ibsi_") for name in model.feature_names)
    frame = cohort_frame[:3].assign(radiomics_settings=[SETTINGS, OTHER_SETTINGS, ""])
    results = predict(read_frame(frame), model)
    assert [result.status == "blocked" for result in results] == [False, True, True]
    assert "other settings" in results[1].problems[0]
    assert predict(read_frame(frame.drop(columns="radiomics_settings")), model)[0].status == "blocked"


def test_later_features_reach_only_stage_3_and_only_with_the_same_settings(cohort_frame, model):
    frame = cohort_frame.loc[[0] * 3].assign(patient_id=list("ABC"), radiomics_settings_mid=[SETTINGS] * 2 + [""])
    frame.loc[:, frame.columns.str.startswith("mid_ibsi_")] *= np.array([[1], [0.7], [1]])
    first, shrunk, mismatched = results = predict(read_frame(frame), model)
    assert all((result.stage1, result.stage2) == (first.stage1, first.stage2) for result in results)
    assert shrunk.stage3.probability > first.stage3.probability
    assert mismatched.stage3 is None and "other settings" in " ".join(mismatched.notices)


def test_settings_survive_a_join_and_a_saved_case(cohort_frame, model, tmp_path):
    frame = cohort_frame[:2].drop(columns="outcome").assign(radiomics_settings=[SETTINGS, OTHER_SETTINGS])
    radiomics = frame.filter(regex="patient_id|ibsi_|radiomics_")
    radiomics[::-1].to_csv(tmp_path / "radiomics.csv", index=False)
    frame.drop(columns=radiomics.columns[1:]).to_csv(tmp_path / "clinical.csv", index=False)
    options = ["--join", tmp_path / "radiomics.csv", "--data-dir", tmp_path / "data", "--model", "routine"]
    run_command("cases", "import", tmp_path / "clinical.csv", *options)
    patients = [get_case(Context(tmp_path / "data"), name).latest_version.patient for name in frame["patient_id"]]
    accepted, refused = (predict(patient, model)[0] for patient in patients)
    assert accepted.stage3 and "other settings" in refused.problems[0]
