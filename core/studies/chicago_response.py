"""Prepares the University of Chicago biopsy features (Howard et al. 2025) and clinical values for slide training."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from core.datasets.chicago import ID_PREFIX, read_chicago
from core.datasets.pooling import pool_cohorts, read_public_cohorts
from core.datasets.provenance import CHICAGO, COHORT_COLUMN
from core.datasets.published_tables import PCR_CODES, Column, decode_columns, prefix_identifiers, read_published_table
from core.fusion.clinical_scores import ClinicalCohort
from core.mil.data.cohort import Cohort, load_cohort
from core.mil.data.labels import ENDPOINTS, SlideLabels
from core.sequential import load_model
from core.sequential.pooled_builder import build_pooled_model
from core.sequential.training.cohort import Cohort as TableCohort
from core.system.errors import InputError
from core.tables import read_frame

DATA_NOTES = (
    f"Pretreatment biopsies from the {CHICAGO.description} ({CHICAGO.citation}; {CHICAGO.terms}), as the UNI "
    "features that its authors published: 224-pixel tiles at 1 µm/px. The outcomes are theirs.",
    "UNI's terms forbid distributing derivatives, so NeoResponse includes this report and no weights. "
    "The command slide build-chicago rebuilds the model from the published files.",
)
ARCHIVE_NOTE = "This run read a repackaged subset of the published slides and tiles, quantized to 8 bits."
_COLUMNS = {"slide": Column("Slide"), "patient_id": Column("Patient"), "outcome": Column("pCR", PCR_CODES)}
_ARCHIVE_KEYS = ("quantized", "scale", "slide", "coords")


def load_chicago_cohort(annotations_path: Path, features_path: Path, temporary_directory: Path) -> Cohort:
    """`features_path` is the directory of published `<slide>.pt` bags, or one `.npz` archive of all tiles.

    An archive is unpacked into `temporary_directory`.
    """
    slides = prefix_identifiers(decode_columns(read_published_table(annotations_path), _COLUMNS), ID_PREFIX)
    labels = slides["outcome"].map({"pcr": 1.0, "residual": 0.0})
    rows = (
        slides[["slide", "patient_id"]].astype("str").assign(group=slides["patient_id"], label=labels, stratum=labels)
    )
    if not features_path.is_dir():
        _unpack_archive(features_path, temporary_directory)
        features_path = temporary_directory
    endpoint = ENDPOINTS["residual"]
    return load_cohort(SlideLabels(rows, endpoint.target_class, endpoint.other_class), features_path)


def load_chicago_clinical_cohort(
    annotations_path: Path, cohort: Cohort, dataset_directory: Path | None = None
) -> ClinicalCohort:
    """The shipped `routine` model was trained on these patients.

    It is refitted on the other public cohorts in `dataset_directory`, or without that, cross-fitted.
    """
    held_out_model = None
    if dataset_directory:
        others = [public for public in read_public_cohorts(dataset_directory) if public.provenance is not CHICAGO]
        table_cohort = TableCohort.from_table(read_frame(pool_cohorts(others)), "routine", group_column=COHORT_COLUMN)
        held_out_model, _ = build_pooled_model(table_cohort)
    table = read_frame(pool_cohorts([read_chicago(annotations_path)]))
    return ClinicalCohort.from_table(table, cohort.patient_ids, load_model("routine"), held_out_model)


def _unpack_archive(archive_path: Path, directory: Path) -> None:
    """Write each slide's tiles in the published layout."""
    import torch

    try:
        with np.load(archive_path) as archive:
            quantized, scale, slides, coords = (archive[key] for key in _ARCHIVE_KEYS)
    except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise InputError(f"{archive_path.name} is not an .npz archive of {', '.join(_ARCHIVE_KEYS)}.") from error
    for slide in np.unique(slides):
        rows = slides == slide
        torch.save(torch.from_numpy(quantized[rows] * scale), directory / f"{slide}.pt")
        np.savez(directory / f"{slide}.index.npz", coords[rows])
