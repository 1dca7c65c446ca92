"""Write tests/release/fixtures: every stored format of release 0.1.0, with the outputs that release gave.

Only the released code may run this script. Never regenerate the fixtures to make a test pass.

    git clone . ../release && cd ../release && git checkout 3c2235a
    python3.11 -m venv .venv && .venv/bin/pip install -c constraints.txt -e '.[dev]'
    git checkout origin/main -- tests/release
    git checkout "$(git log origin/main --diff-filter=A --format=%H -- tests/release/internals.py)" \
        -- tests/release/internals.py
    .venv/bin/python -m tests.release.generate_fixtures

The second checkout restores the version of internals.py that matches the released module layout. Existing models and
inputs are kept, so delete tests/release/fixtures first to rebuild them. All data is synthetic.
"""

import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from PIL import Image

from tests.release import internals, outputs
from tests.release.outputs import FIXTURES, run_command

RELEASE_COMMIT = "3c2235a"
AUTHOR = "synthetic-user"
TABLES, MODELS = FIXTURES / "tables", FIXTURES / "table-models"
ROUTINE = ("--recipe", "routine")
RADIOMICS = ("--before-biopsy", "texture_*")
TRAINING_OPTIONS = {
    "logistic": RADIOMICS,
    "forest": (*ROUTINE, "--learner", "forest"),
    "xgboost": (*ROUTINE, "--learner", "xgboost"),
    "cross-conformal": (*ROUTINE, "--calibration", "cross"),
    "class-conditional": (*ROUTINE, "--calibration", "class-conditional", "--score", "inverse-probability"),
    "ordinal": (*ROUTINE, "--calibration", "ordinal"),
    "paper-recipe": ("--recipe", "paper", *RADIOMICS),
    "two-class": ROUTINE,
}
PUBLIC_CALLABLES = (
    *(f"core.sequential:{name}" for name in ("load_model", "predict", "explain")),
    "core.sequential.estimator:TwoStageClassifier",
    *(
        f"core.sequential.estimator:TwoStageClassifier.{name}"
        for name in ("fit", "predict", "predict_p", "predict_set", "refer")
    ),
    *(f"core.tables:{name}" for name in ("read_patients", "read_joined", "ReadOptions", "PatientTable.take")),
)


def create_cohort(patient_count, seed):
    from tests.sequential.cohorts import synthetic_frame

    frame = synthetic_frame(patient_count, features=6, seed=seed).round(4)
    rng = np.random.default_rng(seed + 100)
    return frame.assign(
        cm=0,
        histology=rng.choice(["ductal", "lobular"], patient_count, p=[0.8, 0.2]),
        **dict.fromkeys(("tubule", "nuclear", "mitotic"), frame["grade"]),
    )


def write_tables():
    TABLES.mkdir(parents=True)
    create_cohort(150, seed=0).to_csv(TABLES / "cohort.csv", index=False)

    patients = create_cohort(32, seed=1).drop(columns="outcome").astype(object)
    grade = ["grade", "tubule", "nuclear", "mitotic"]
    pathology = ["er", "pr", "her2", "histology", *grade]
    # Rows 0 to 15 have every subset of four stage 1 fields unknown. The odd ones also have no pathology.
    for index in range(16):
        unknown = [name for bit, name in enumerate(("ct", "age", "tumour_size_mm", "cn")) if index >> bit & 1]
        patients.loc[index, unknown + (pathology if index.bit_count() % 2 else [])] = None
    patterns = (["er"], ["pr"], ["her2"], grade, ["histology"], ["menopause"], ["texture_0"], ["age", "pr", *grade])
    for index, unknown in enumerate(patterns, start=16):
        patients.loc[index, unknown] = None
    patients.loc[24, "her2"] = "pending"
    patients.loc[25, "age"] = "unreadable"
    patients.loc[26, "cm"] = 1
    patients.loc[27, [f"texture_{number}" for number in range(6)]] = None
    patients.loc[28:, pathology] = None
    patients.loc[28:29, ["ct", "cn", "tumour_size_mm"]] = [4, 3, 70]
    patients.to_csv(outputs.PATIENTS_CSV, index=False)
    (TABLES / "follow-up.csv").write_text(
        "patient_id,er,pr,her2,grade\nSYNTHETIC-CASE-2,negative,negative,positive,3\n"
    )


def train_table_models(work_directory):
    cohort = pd.read_csv(TABLES / "cohort.csv")
    cohort = cohort.assign(outcome=np.where(cohort["outcome"] == "pcr", "pcr", "residual"))
    cohort.to_csv(work_directory / "two-class.csv", index=False)
    execution_options = ("--splits", 2, "--workers", 1)
    for name, options in TRAINING_OPTIONS.items():
        path = work_directory / "two-class.csv" if name == "two-class" else TABLES / "cohort.csv"
        if not (MODELS / name).exists():
            run_command("train", path, "--out", MODELS / name, *options, *execution_options)
    if not (MODELS / "recalibrated").exists():
        local_path, validation_directory = work_directory / "local.csv", work_directory / "validation"
        create_cohort(120, seed=2).to_csv(local_path, index=False)
        options = ("--model", MODELS / "logistic", "--recalibrate", "--out", validation_directory)
        run_command("validate", local_path, *options)
        shutil.copytree(validation_directory / "logistic-local", MODELS / "recalibrated")
    if not (FIXTURES / "evaluation").exists():
        run_command("evaluate", TABLES / "cohort.csv", "--out", FIXTURES / "evaluation", *ROUTINE, *execution_options)
        (FIXTURES / "evaluation" / "report.html").unlink()  # Embeds megabytes of plotly.js and is never read back.


def write_slide_files(data_directory, work_directory):
    import torch
    from core.mil.assembly import Bag, write_cohort
    from tests.slides.pyramids import write_pyramid
    from transformers import ResNetConfig, ResNetModel

    from core.slides import read_features, write_features
    from core.slides.example import draw_example

    torch.manual_seed(0)
    config = ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1], layer_type="basic")
    ResNetModel(config).save_pretrained(data_directory / "encoders" / outputs.ENCODER_NAME)
    outputs.SLIDE.parent.mkdir(exist_ok=True)
    write_pyramid(outputs.SLIDE, draw_example().crop((1700, 500, 2820, 1172)))
    outputs.encode_slide(work_directory / "encoded")
    shutil.copyfile(work_directory / "encoded" / outputs.FEATURE_FILE.name, outputs.FEATURE_FILE)

    encoded = read_features(outputs.FEATURE_FILE)
    source = {"encoder": outputs.ENCODER_NAME, "encoder_digest": encoded.header.encoder_digest}
    rng = np.random.default_rng(0)

    def create_tiles(label):
        noise = rng.standard_normal((12, encoded.features.shape[1]))
        noise[: 4 * label, :4] += 2
        return (encoded.features.mean(axis=0) + noise * (encoded.features.std(axis=0) + 1e-3)).astype(np.float32)

    bags = [Bag(create_tiles(index % 2), index % 2) for index in range(30)]
    labels_path, feature_directory = write_cohort(work_directory / "bags", bags, **source)
    write_features(outputs.BAG_FILE, create_tiles(1), np.zeros((12, 2), np.int64), **source)
    options = ("--settings", 1, "--folds", 3, "--inner-folds", 2, "--epochs", 15, "--workers", 1, "--install")
    model_directory = work_directory / outputs.SLIDE_MODEL_NAME
    run_command("slide", "train", labels_path, "--features", feature_directory, "--out", model_directory, *options)


def write_cases(work_directory):
    from core.slides.store import save_upload

    from core.cases import CaseStore

    def import_rows(*rows, options=()):
        path = work_directory / "import.csv"
        pd.DataFrame(rows, dtype=object).to_csv(path, index=False)
        run_command("cases", "import", path, *options)

    def create_row(number, **fields):
        return {"patient_id": f"SYNTHETIC-CASE-{number}", **fields}

    clinical = {"age": 52, "menopause": "post", "tumour_size_mm": 31, "ct": 2, "cn": 1}
    baseline = clinical | {f"texture_{number}": round(float(np.exp(number % 5)), 3) for number in range(6)}
    pathology = {"er": "negative", "pr": "negative", "her2": "positive", "grade": 3}
    site_model = shutil.copytree(MODELS / "logistic", work_directory / outputs.SITE_MODEL_NAME)
    rows = [create_row(number, **baseline) for number in (1, 2, 3, 4)]
    rows += [create_row(5, **baseline | {"age": "unreadable"}), create_row(6, **baseline | {"texture_1": "unreadable"})]
    import_rows(*rows, options=("--model", site_model))
    import_rows(create_row(1, **pathology), create_row(3, **pathology | {"her2": "pending"}))
    CaseStore().change_settings(epsilon=0.2, tau=1, author=AUTHOR)
    import_rows(create_row(1, er="positive", age=53), options=("--reason", "Synthetic correction: amended report"))
    import_rows(create_row(4, **pathology))
    import_rows(create_row(7, **clinical, **pathology), options=("--model", "routine"))

    upload_path = save_upload(io.BytesIO(outputs.SLIDE.read_bytes()))
    run_command("slide", "predict", upload_path, "--model", outputs.SLIDE_MODEL_NAME)  # Fills the feature cache.
    heatmap = io.BytesIO()
    Image.new("RGB", (16, 12), (200, 80, 120)).save(heatmap, "PNG")
    link = {"author": AUTHOR, "caption": "Synthetic slide", "heatmap_png": heatmap.getvalue()}
    CaseStore().link_slide("SYNTHETIC-CASE-1", upload_path.parent.name, **link)
    return upload_path


def write_interrupted_jobs(data_directory, upload_path):
    """Leave a training job and an encoding job as they are when the process dies at start-up."""
    from core.mil.mapping import encode_for_model
    from core.sequential.leakage import Predictors
    from core.sequential.local.library import start_training

    from core.jobs import background
    from core.tables import read_patients

    def save_running_status(job_directory):
        background.JobStatus("running", message="Starting").save(job_directory)

    with mock.patch.object(background, "_launch", save_running_status):
        start_training(outputs.TRAINING_JOB_NAME, read_patients(TABLES / "cohort.csv").take(range(90)), Predictors(()))
        [cached_features] = upload_path.parent.glob("*.h5")
        arguments = {"path": upload_path, "mpp": 0.5, "model": data_directory / "models" / outputs.SLIDE_MODEL_NAME}
        background.start_job(cached_features.with_suffix(".job"), encode_for_model, **arguments)
    for path in data_directory.rglob("request.json"):
        path.write_text(path.read_text().replace(str(data_directory), outputs.DATA_DIRECTORY_PLACEHOLDER))


def write_expected(name, value):
    path = FIXTURES / "expected" / f"{name}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def record_expected_outputs(work_directory):
    os.environ["NEORESPONSE_DATA_DIR"] = str(outputs.copy_data_directory(work_directory / "copy"))
    write_expected("commands", outputs.describe_commands())
    write_expected("documentation-examples", outputs.extract_examples())
    write_expected("signatures", {name: outputs.describe_signature(name) for name in PUBLIC_CALLABLES})
    for name in outputs.TABLE_MODEL_NAMES:
        write_expected(f"table-model-{name}", outputs.collect_table_model_outputs(MODELS / name))
    evaluations = ("evaluation", "table-models/logistic")
    write_expected("evaluations", {name: internals.summarize_evaluation(FIXTURES / name) for name in evaluations})
    write_expected("slide-model", outputs.collect_slide_model_outputs(work_directory / "scores"))
    write_expected("cases", outputs.collect_case_outputs(work_directory))
    write_expected("stored-cases", {name: internals.read_case(name) for name in outputs.list_case_identifiers()})
    write_expected("site-settings", internals.read_site_settings())
    write_expected("follow-up", outputs.collect_follow_up_outputs(work_directory))


def main():
    difference = subprocess.run(["git", "diff", "--quiet", RELEASE_COMMIT, "--", "core"], check=False)
    if difference.returncode or sys.version_info[:2] != (3, 11):
        sys.exit(f"Run this script with Python 3.11 in a checkout of commit {RELEASE_COMMIT}.")
    with tempfile.TemporaryDirectory() as temporary_path:
        work_directory = Path(temporary_path).resolve()
        data_directory = work_directory / "data"
        os.environ.update(NEORESPONSE_DATA_DIR=str(data_directory), LOGNAME=AUTHOR)
        if not TABLES.exists():
            write_tables()
        train_table_models(work_directory)
        if not (FIXTURES / "data-directory").exists():
            write_slide_files(data_directory, work_directory)
            write_interrupted_jobs(data_directory, write_cases(work_directory))
            shutil.copytree(data_directory, FIXTURES / "data-directory", ignore=shutil.ignore_patterns("*.lock"))
        record_expected_outputs(work_directory)


if __name__ == "__main__":
    main()
