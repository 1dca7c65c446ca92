"""Reads a slide's recorded microns per pixel."""

import math
from collections.abc import Mapping
from xml.etree import ElementTree

_MICRONS_PER_UNIT = {"pm": 1e-6, "Å": 1e-4, "nm": 1e-3, "µm": 1, "μm": 1, "um": 1, "mm": 1e3, "cm": 1e4, "m": 1e6}


def read_recorded_mpp(properties: Mapping[str, str]) -> tuple[float, float]:
    """Return the scale along x and y, with 0 for a missing value. OME-XML takes precedence over TIFF tags."""
    mpp_x, mpp_y = (float(properties.get(f"openslide.mpp-{axis}", 0)) for axis in "xy")
    ome_x, ome_y = _parse_ome_scale(properties.get("openslide.comment", ""))
    # If both agree, the tags' value is kept, because it is part of existing cache keys.
    return (ome_x, ome_y) if ome_x and not math.isclose(ome_x, mpp_x, rel_tol=1e-3) else (mpp_x, mpp_y)


def _parse_ome_scale(description: str) -> tuple[float, float]:
    try:
        pixels = ElementTree.fromstring(description).findall("{*}Image/{*}Pixels")[0].attrib
        mpp_x, mpp_y = (
            float(pixels.get(f"PhysicalSize{axis}", 0)) * _MICRONS_PER_UNIT[pixels.get(f"PhysicalSize{axis}Unit", "µm")]
            for axis in "XY"
        )
    except ElementTree.ParseError, LookupError, ValueError:
        return 0, 0
    return mpp_x, mpp_y
