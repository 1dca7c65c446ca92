"""The commands, as whole processes. A read baseline only starts its library and reads the input: a lower bound."""

import numpy as np

from benchmarks.product.inputs import (
    write_patients_csv,
    write_routine_csv,
    write_scans_csv,
    write_slide,
)
from benchmarks.product.measurement import measure_neoresponse, measure_python, print_row
from core.mil.data.cohort_writer import Bag, write_cohort

READ_CSV = "import sys, pandas; pandas.read_csv(sys.argv[1])"
READ_WORKBOOKS = """
import sys, pathlib, pandas
for path in pathlib.Path(sys.argv[1]).glob("*.xlsx"):
    pandas.read_excel(path, sheet_name=None, engine="calamine")
"""
PLAIN_FITS = """
import sys, pandas
from sklearn import decomposition, linear_model, model_selection as selection, pipeline, preprocessing
table = pandas.read_csv(sys.argv[1])
steps = preprocessing.StandardScaler(), decomposition.PCA(8), linear_model.LogisticRegression()
search = selection.GridSearchCV(pipeline.make_pipeline(*steps), {"logisticregression__alpha": [20, 5, 1]}, cv=3)
splits = selection.StratifiedShuffleSplit(2 * int(sys.argv[2]), test_size=0.3, random_state=0)
selection.cross_validate(search, table.select_dtypes("number"), table["outcome"], cv=splits)
"""
READ_SLIDE = """
import sys, openslide
slide = openslide.OpenSlide(sys.argv[1])
for y in range(0, slide.dimensions[1], 224):
    for x in range(0, slide.dimensions[0], 224):
        slide.read_region((x, y), 0, (224, 224))
"""
READ_BAGS = """
import sys, pathlib, h5py, torch
for path in pathlib.Path(sys.argv[1]).glob("*.h5"):
    torch.from_numpy(h5py.File(path)["features"][:])
"""
SPLIT_COUNT = 4


def measure_table_commands(work_directory, cohorts_directory):
    start_up = measure_python("import typer.rich_utils", repeats=3)
    print_row("--help", "", measure_neoresponse("--help", repeats=3), "import typer", start_up)
    for write_table, patient_count, description in (
        *((write_patients_csv, count, "patients") for count in (1, 1000, 10_000)),
        (write_routine_csv, 10_000, "patients without features"),
        (write_scans_csv, 10_000, "patients with a later scan"),
    ):
        table_path, size = write_table(work_directory, patient_count), f"{patient_count:,} {description}"
        baseline = measure_python(READ_CSV, table_path, repeats=2)
        for output_format in ("table", "csv", "json") if patient_count == 10_000 else ("table",):
            measurement = measure_neoresponse("predict", table_path, "--format", output_format, repeats=2)
            print_row(f"predict, {output_format}", size, measurement, "pandas read", baseline)
    for patient_count in (240, 2400):
        table_path, size = write_patients_csv(work_directory, patient_count), f"{patient_count:,} patients"
        measurement = measure_neoresponse("validate", table_path, "--out", work_directory / f"validate-{patient_count}")
        print_row("validate", size, measurement, "pandas read", measure_python(READ_CSV, table_path))
        baseline = measure_python(PLAIN_FITS, table_path, SPLIT_COUNT)
        for command in ("train", "evaluate"):
            output_directory = work_directory / f"{command}-{patient_count}"
            measurement = measure_neoresponse(command, table_path, "--out", output_directory, "--splits", SPLIT_COUNT)
            operation = f"{command}, {SPLIT_COUNT} splits"
            print_row(operation, size, measurement, "scikit-learn, two plain searches a split", baseline)
    measure_neoresponse("predict", write_patients_csv(work_directory, 1), "--missing", 999, "--profile", "site")
    for operation, *arguments in (("profiles list",), ("profiles delete", "site")):
        print_row(operation, "1 profile", measure_neoresponse(*operation.split(), *arguments), "import typer", start_up)
    if cohorts_directory:
        _measure_public_data_commands(work_directory, cohorts_directory)


def _measure_public_data_commands(work_directory, cohorts_directory):
    for cohort_name in ("duke", "ispy1"):
        command, cohort_directory = f"import-{cohort_name}", cohorts_directory / cohort_name
        measurement = measure_neoresponse(command, cohort_directory, "--out", work_directory / "cohort.csv")
        print_row(command, "TCIA's files", measurement, "pandas read", measure_python(READ_WORKBOOKS, cohort_directory))
    baseline = measure_python(READ_WORKBOOKS, cohorts_directory / "duke")
    for operation, output_name in (("import-cohorts", "cohorts.csv"), ("build-model routine", "routine")):
        measurement = measure_neoresponse(*operation.split(), cohorts_directory, "--out", work_directory / output_name)
        print_row(operation, "all public cohorts", measurement, "pandas read of Duke's workbooks", baseline)


def measure_slide_commands(work_directory):
    _measure_encoding_commands(work_directory)
    _measure_slide_model_commands(work_directory)


def _measure_encoding_commands(work_directory):
    # The first run converts the encoder, which later runs find in the cache.
    measure_neoresponse("slide", "encode", write_slide(work_directory, 2, 2), "--out", work_directory / "warm-up")
    for column_count, row_count in ((4, 4), (10, 10), (40, 25)):
        slide_path, size = write_slide(work_directory, column_count, row_count), f"{column_count * row_count:,} tiles"
        baseline = measure_python(READ_SLIDE, slide_path)
        for operation, command in (("encode", "encode"), ("heatmap", "heatmap"), ("heatmap, cached", "heatmap")):
            output_directory = work_directory / f"{operation}-{size}"
            measurement = measure_neoresponse("slide", command, slide_path, "--out", output_directory)
            print_row(f"slide {operation}", size, measurement, "OpenSlide read", baseline)


def _measure_slide_model_commands(work_directory):
    search_options = ("--settings", 1, "--folds", 3, "--inner-folds", 2, "--epochs", 10)
    architecture_options = ("--architecture", "Avg-a", "--architecture", "CONAN-c")
    rng = np.random.default_rng(0)
    for bag_count in (30, 60, 600):
        cohort_directory, size = work_directory / f"cohort-{bag_count}", f"{bag_count} bags of 200 x 256"
        labels = [index % 2 for index in range(bag_count)]
        bags = [Bag(rng.standard_normal((200, 256), dtype=np.float32) + label / 10, label, None) for label in labels]
        labels_path, features_directory = write_cohort(cohort_directory, bags, encoder="synthetic")
        training_arguments = (labels_path, "--features", features_directory, *search_options)
        baseline = measure_python(READ_BAGS, features_directory)
        for command, *arguments in (
            ("train", *training_arguments, "--out", cohort_directory / "model"),
            ("compare", *training_arguments, "--out", cohort_directory / "comparison", *architecture_options),
            ("predict", features_directory, "--model", cohort_directory / "model"),
        ):
            measurement = measure_neoresponse("slide", command, *arguments)
            print_row(f"slide {command}", size, measurement, "torch and h5py read", baseline)
    simulation_options = ("--sigma", 10, "--repeats", 2, "--variance-sets", 2, "--trainings", 2, "--settings", 1)
    measurement = measure_neoresponse("slide", "simulate", "--out", work_directory / "simulation", *simulation_options)
    print_row("slide simulate", "one σ, two repeats", measurement, "import torch", measure_python("import torch"))
