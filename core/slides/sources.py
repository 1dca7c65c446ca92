"""Resolves the slides named in a command: one entry per slide, its name in outputs, and its scale."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from core.slides.readers.dicom import list_series, list_series_files
from core.slides.slide import Slide, check_mpp
from core.system.errors import InputError


@dataclass(frozen=True)
class ScaleOptions:
    fallback_mpp: float | None = None  # for a slide that records no plausible scale
    override_mpp: float | None = None

    def __post_init__(self) -> None:
        check_mpp(self.fallback_mpp, "--mpp")
        check_mpp(self.override_mpp, "--override-mpp")

    def open_slide(self, path: Path) -> Slide:
        """`path` may be the directory of one DICOM series."""
        if path.is_dir():
            all_series = list_series(path)
            if len(all_series) != 1:
                raise InputError(f"The directory has {len(all_series)} DICOM slides, not one. Give a slide's file.")
            path = all_series[0][0]
        return Slide(path, self.override_mpp, fallback_mpp=self.fallback_mpp)


RECORDED_SCALE = ScaleOptions()


def resolve_slides(paths: Iterable[Path]) -> list[Path]:
    """Return one path per slide. A DICOM series, given by its directory or any files, becomes its largest file."""
    slide_paths = []
    for path in paths:
        all_series = list_series(path) if path.is_dir() else [list_series_files(path)]
        slide_paths += [series[0] for series in all_series if series] or [path]
    return list(dict.fromkeys(slide_paths))


def get_slide_name(path: Path) -> str:
    """Return the file's stem. The files of a DICOM series have generic names, so its directory's name is used."""
    series = list_series_files(path)
    if len(series) < 2:
        return path.stem
    directory_name = Path(os.path.normpath(path.absolute())).parent.name
    return directory_name if len(list_series(path.parent)) == 1 else f"{directory_name}-{series[0].stem}"
