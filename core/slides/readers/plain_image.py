"""Reads a PNG, JPEG or untiled TIFF, which is held in memory."""

import math
import warnings
from functools import cached_property
from pathlib import Path

from PIL import ExifTags, Image

from core.slides.readers.colour import parse_profile
from core.system.errors import InputError

MAX_PLAIN_IMAGE_PIXELS = 170_000_000


class PlainImage:
    level_downsamples = (1, 4, 16)

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._open_image() as image:
            self.dimensions = image.size
            self.color_profile = parse_profile(image.info.get("icc_profile"))
            description = str(getattr(image, "tag_v2", {}).get(ExifTags.Base.ImageDescription, ""))
        # An image's DPI is unrelated to the microscope's scale. Pillow decodes a description as Latin-1.
        self.properties = {"openslide.comment": description.encode("latin-1", "replace").decode(errors="replace")}
        if math.prod(self.dimensions) > MAX_PLAIN_IMAGE_PIXELS:
            raise Image.DecompressionBombError

    def _open_image(self) -> Image.Image:
        with warnings.catch_warnings(action="ignore"):
            return Image.open(self._path, formats=("PNG", "JPEG", "TIFF"))

    @cached_property
    def _levels(self) -> list[Image.Image]:
        try:
            with self._open_image() as image:
                level0 = image.convert("RGBA")
        except (OSError, ValueError, SyntaxError) as error:
            raise InputError("The image is damaged or truncated. Copy it again.") from error
        return [level0, *(level0.reduce(factor) for factor in self.level_downsamples[1:])]

    def read_region(self, location: tuple[int, int], level: int, size: tuple[int, int]) -> Image.Image:
        x, y = (value // self.level_downsamples[level] for value in location)
        return self._levels[level].crop((x, y, x + size[0], y + size[1]))
