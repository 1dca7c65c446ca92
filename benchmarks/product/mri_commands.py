"""`mri measure` and `mri batch` on synthetic DICOM studies of three phases, against SimpleITK reading them."""

import shutil

import pandas as pd

from benchmarks.mri_measurement import write_study
from benchmarks.product.measurement import measure_neoresponse, measure_python, print_row
from tests.support import mri

READ_STUDIES = """
import sys, pathlib, SimpleITK
for study in sys.argv[1:]:
    for series in pathlib.Path(study).iterdir():
        SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(series))
"""
BOX = ",".join(map(str, [*(mri.CENTRE - 32), *(mri.CENTRE + 32)]))


def measure_mri_commands(work_directory):
    small_path, large_path = work_directory / "small", work_directory / "large"
    for study_path, size, spacing in (
        (small_path, (256, 256, 64), (1.4, 1.4, 2.75)),
        (large_path, (512, 512, 160), (0.7, 0.7, 1.1)),
    ):
        grid = mri.build_grid(spacing=spacing, size=size)
        tumour = mri.draw_ellipsoid(grid, (25, 20, 18))
        write_study(study_path, mri.build_phases(grid, (0, 150, 130), tumour, noise_level=20))
        baseline = measure_python(READ_STUDIES, study_path)
        for index, options in enumerate(((), ("--radiomics",))):
            arguments = (study_path, "--box", BOX, "--out", f"{study_path}-output-{index}", *options)
            measurement = measure_neoresponse("mri", "measure", *arguments)
            operation = " ".join(["mri measure", *options])
            print_row(operation, " x ".join(map(str, size)), measurement, "SimpleITK read", baseline)

    study_paths = [shutil.copytree(small_path, work_directory / f"study-{index}") for index in range(20)]
    for paths in (study_paths[:2], study_paths):
        table_path = work_directory / f"studies-{len(paths)}.csv"
        table = pd.DataFrame({"patient_id": [path.name for path in paths], "study": paths, "box": BOX})
        table.to_csv(table_path, index=False)
        measurement = measure_neoresponse("mri", "batch", table_path, "--out", table_path.with_suffix(""))
        baseline = measure_python(READ_STUDIES, *paths)
        print_row("mri batch", f"{len(paths)} studies of 256 x 256 x 64", measurement, "SimpleITK read", baseline)
