"""The fixed extraction settings, and the identifier that accompanies the features."""

from dataclasses import dataclass
from enum import StrEnum

from core.mri.measurement import METHOD_VERSION, Measurement
from core.system.errors import InputError

RADIOMICS_VERSION = 2
"""Increase it with any change to the preprocessing or the extraction that changes a feature."""
SPACING_MM = 1
BIN_COUNT = 32
IVH_BIN_COUNT = 1000


class UnsuitableTumourError(InputError):
    """The tumour can be measured, but has no radiomic features."""


class Preset(StrEnum):
    MRI = "mri"
    UNPROCESSED = "unprocessed"
    """No resampling or normalisation, and one grey level an integer, as the IBSI digital phantom requires."""


@dataclass(frozen=True)
class Radiomics:
    features: dict[str, float | None]
    """By IBSI tag. None is undefined for this tumour."""
    library_version: str
    settings: str


def get_library_version() -> str:
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version("z-rad")
    except PackageNotFoundError:
        raise InputError(
            "--radiomics needs Z-Rad, which `make run` does not install. In NeoResponse's directory, run: "
            ".venv/bin/python -m pip install --constraint constraints.txt --editable '.[radiomics]'"
        ) from None


def format_settings(measurement: Measurement, preset: Preset) -> str:
    """Return an identifier that is equal for two studies only if their features are comparable.

    It omits the kind of region, because a box and a mask only bound the same segmentation.
    """
    reference = "post" if measurement.phases.pre is None else "pre"
    processing = preset.value if preset is Preset.UNPROCESSED else f"{SPACING_MM}mm/{reference}-median/fbn{BIN_COUNT}"
    threshold_percent, timing = measurement.settings.threshold_percent, measurement.settings.timing
    segmentation = "whole-mask" if threshold_percent is None else f"pe{threshold_percent:g}"
    return f"{processing}/{segmentation}/{timing}/v{METHOD_VERSION}.{RADIOMICS_VERSION}"
