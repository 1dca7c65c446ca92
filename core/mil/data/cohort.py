"""Matches labels with feature files, giving one bag per patient. Only file headers are read."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np
import pandas as pd

from core.mil.data.feature_source import FeatureSource
from core.mil.data.labels import SlideLabels
from core.slides.feature_files import FEATURE_SUFFIXES, FeatureHeader, read_header
from core.system.digests import compute_digest, compute_files_digest
from core.system.errors import InputError

MIN_CLASS_SIZE = 5


class ExcludedSlide(NamedTuple):
    slide: str
    reason: str


@dataclass(frozen=True)
class Cohort:
    """`patient_ids`, `feature_paths` and each array have one entry per patient."""

    patient_ids: list[str]
    feature_paths: list[tuple[Path, ...]]
    tile_counts: np.ndarray
    labels: np.ndarray  # 1 for the target class
    strata: np.ndarray
    groups: np.ndarray  # integer codes from 0
    source: FeatureSource
    target_class: str
    other_class: str
    excluded_slides: list[ExcludedSlide]
    slide_digests: frozenset[str]  # of the slides whose feature files record one

    @property
    def is_grouped(self) -> bool:
        return self.groups.max() + 1 < len(self.groups)

    @cached_property
    def digest(self) -> str:
        """Reads every file once. A duplicate file raises InputError, because it could leak across folds."""
        owners: dict[str, tuple[int, Path]] = {}
        for patient_index, paths in enumerate(self.feature_paths):
            for path in paths:
                owner_index, first_path = owners.setdefault(compute_files_digest([path]), (patient_index, path))
                if first_path != path or owner_index != patient_index:
                    raise InputError(f"{first_path.name} and {path.name} are copies of one file. Keep one of them.")
        content = [(digest, patient_index) for digest, (patient_index, _) in owners.items()]
        return compute_digest(content, self.labels.tolist(), self.strata.tolist(), self.groups.tolist())


def list_feature_files(directory: Path) -> dict[str, Path]:
    """Return the absolute paths of the feature files in `directory`, by stem. An .h5 file hides a .pt file."""
    if not directory.is_dir():
        raise InputError(f"The feature directory {directory} does not exist.")

    def find_files(pattern: str) -> list[Path]:
        return [path for suffix in reversed(FEATURE_SUFFIXES) for path in directory.glob(pattern + suffix)]

    paths = {path.stem: path.absolute() for path in find_files("[!.]*")}
    if not paths:
        nested = sorted({str(path.parent) for path in find_files("*/*") + find_files("*/*/*")})
        hint = f" These subdirectories do: {', '.join(nested[:5])}." if nested else ""
        raise InputError(f"{directory} contains no .h5 or .pt feature files.{hint}")
    return dict(sorted(paths.items()))


def match_slides(slides: Iterable[str], stems: Collection[str]) -> dict[str, str]:
    """Map each slide name that has a file to that file's stem. A name may include a directory or an extension."""
    slides_by_stem: dict[str, str] = {}
    for slide in slides:
        path = PureWindowsPath(slide)  # Splits on both slashes and backslashes.
        stem = next((stem for stem in (path.name, path.stem) if stem in stems), None)
        if stem is None:
            continue
        if (first_slide := slides_by_stem.setdefault(stem, slide)) != slide:
            raise InputError(f"The slides {first_slide} and {slide} both match the file {stem}. Rename one.")
    return {slide: stem for stem, slide in slides_by_stem.items()}


def load_cohort(labels: SlideLabels, feature_directory: Path) -> Cohort:
    paths = list_feature_files(feature_directory)
    stems = match_slides(labels.rows["slide"], paths)
    excluded = [ExcludedSlide(stem, "not in the labels table") for stem in sorted(paths.keys() - stems.values())]
    headers: dict[str, FeatureHeader] = {}
    for slide, label in zip(labels.rows["slide"], labels.rows["label"], strict=True):
        if slide not in stems:
            excluded.append(ExcludedSlide(slide, "no feature file"))
        elif pd.isna(label):
            excluded.append(ExcludedSlide(slide, "no label"))
        else:
            try:
                headers[slide] = read_header(paths[stems[slide]])
            except InputError as error:
                excluded.append(ExcludedSlide(slide, str(error)))

    usable_rows = labels.rows[labels.rows["slide"].isin(headers)].sort_values(["patient_id", "slide"])
    rows_by_patient = usable_rows.groupby("patient_id")
    patients = rows_by_patient.first()
    _check_class_sizes(patients["label"], labels, excluded)
    slides_by_patient = [list(slides) for _, slides in rows_by_patient["slide"]]
    return Cohort(
        patient_ids=list(patients.index),
        feature_paths=[tuple(paths[stems[slide]] for slide in slides) for slides in slides_by_patient],
        tile_counts=np.array([sum(headers[slide].tile_count for slide in slides) for slides in slides_by_patient]),
        labels=patients["label"].to_numpy(int),
        strata=patients["stratum"].to_numpy(int),
        groups=pd.factorize(patients["group"])[0],
        source=_find_common_source(headers),
        target_class=labels.target_class,
        other_class=labels.other_class,
        excluded_slides=excluded,
        slide_digests=_collect_slide_digests(usable_rows, headers),
    )


def load_matched_cohorts(labels: SlideLabels, feature_directories: Sequence[Path]) -> dict[str, Cohort]:
    """Load one cohort per directory, restricted to the patients that all of them contain.

    The keys are the tile scales if those are distinct, or else the directory names, or else numbers.
    """
    if len({directory.resolve() for directory in feature_directories}) < len(feature_directories):
        raise InputError("A feature directory is given twice.")
    cohorts = [load_cohort(labels, directory) for directory in feature_directories]
    is_shared = labels.rows["patient_id"].isin(set.intersection(*(set(cohort.patient_ids) for cohort in cohorts)))
    excluded = list(dict.fromkeys(item for cohort in cohorts for item in cohort.excluded_slides))
    excluded_names = {item.slide for item in excluded}
    excluded += [
        ExcludedSlide(slide, "the patient is missing from another feature directory")
        for slide in labels.rows["slide"][~is_shared]
        if slide not in excluded_names
    ]
    shared_labels = replace(labels, rows=labels.rows[is_shared])
    cohorts = [
        replace(load_cohort(shared_labels, directory), excluded_slides=excluded) for directory in feature_directories
    ]

    scales = [f"{cohort.source.tile_mpp:g} µm/px" for cohort in cohorts if cohort.source.tile_mpp]
    for names in (scales, [directory.resolve().name for directory in feature_directories]):
        if len(set(names)) == len(cohorts):
            return dict(zip(names, cohorts, strict=True))
    return {f"features {number}": cohort for number, cohort in enumerate(cohorts, 1)}


def _collect_slide_digests(rows: pd.DataFrame, headers: dict[str, FeatureHeader]) -> frozenset[str]:
    """Raise InputError if two patients share a slide. `Cohort.digest` misses two encodings that differ in bytes."""
    owners: dict[str, tuple[str, str]] = {}
    for patient_id, slide in zip(rows["patient_id"], rows["slide"], strict=True):
        if digest := headers[slide].slide_digest:
            owner_id, first_slide = owners.setdefault(digest, (patient_id, slide))
            if owner_id != patient_id:
                raise InputError(f"{first_slide} and {slide} are features of copies of one file. Keep one of them.")
    return frozenset(owners)


def _find_common_source(headers: dict[str, FeatureHeader]) -> FeatureSource:
    example_slides = {FeatureSource.from_header(header): slide for slide, header in headers.items()}
    # Every pair is compared, because a source that omits a value matches all others.
    for first, second in combinations(example_slides, 2):
        slides = f"{example_slides[first]} and {example_slides[second]}"
        mismatch = first.describe_mismatch(second)
        if not mismatch and first.layout != second.layout:
            mismatch = f"different tools ({first.layout} and {second.layout})"
        if mismatch:
            raise InputError(f"The features of {slides} come from {mismatch}. Encode every slide the same way.")
        if first.may_differ_in_colour(second):
            raise InputError(
                f"Of {slides}, one was encoded with its ICC colour profile, and one by release 0.1.0, which ignored "
                "profiles. Encode every slide again, into a new directory."
            )
    profile_flags = {source.is_profile_applied for source in example_slides}
    return replace(next(iter(example_slides)), is_profile_applied=None if None in profile_flags else any(profile_flags))


def _check_class_sizes(patient_labels: pd.Series, labels: SlideLabels, excluded: list[ExcludedSlide]) -> None:
    target_count, other_count = (patient_labels == 1).sum(), (patient_labels == 0).sum()
    if min(target_count, other_count) < MIN_CLASS_SIZE:
        slides_by_reason = {reason: slide for slide, reason in excluded}
        examples = "; ".join(f"{slide}: {reason}" for reason, slide in list(slides_by_reason.items())[:4])
        raise InputError(
            f"Training needs at least {MIN_CLASS_SIZE} patients of each class with features, and there are "
            f"{target_count} ({labels.target_class}) and {other_count} ({labels.other_class})."
            + (f" {len(excluded)} slides or labels were left out, such as {examples}." if excluded else "")
        )
