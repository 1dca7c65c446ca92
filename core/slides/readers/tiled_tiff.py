"""Reads the tiled TIFFs that OpenSlide cannot: WebP, JPEG XL and other codecs, and OME-TIFF's SubIFD pyramids."""

import math
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from openslide import OpenSlideError
from PIL import Image

from core.slides.readers.colour import parse_profile
from core.system.errors import InputError

_MICRONS_PER_RESOLUTION_UNIT = {2: 25_400, 3: 10_000}  # inch, centimetre
_CACHED_TILE_COUNT = 32


class TiledTiff:
    """Raises OpenSlideError for corrupt data, as OpenSlide does."""

    def __init__(self, path: Path) -> None:
        import tifffile

        self._path = path
        with tifffile.TiffFile(path) as tiff:
            first_page = tiff.pages.first
            if not _is_rgb_tiled(first_page):
                raise InputError("The TIFF is not an 8-bit RGB image. Export it as one.")
            if first_page.compression not in tifffile.TIFF.DECOMPRESSORS:
                raise OpenSlideError(f"Unsupported TIFF compression: {int(first_page.compression)}")
            self._pages = _list_level_pages(tiff)
            self.properties = {"openslide.comment": first_page.description} | _read_resolution(first_page)
            self.color_profile = parse_profile(first_page.iccprofile)
        self.dimensions = width, height = first_page.imagewidth, first_page.imagelength
        self.level_downsamples = [(width / page.imagewidth + height / page.imagelength) / 2 for page in self._pages]
        self._get_tile = lru_cache(_CACHED_TILE_COUNT)(self._decode_tile)

    def read_region(self, location: tuple[int, int], level: int, size: tuple[int, int]) -> Image.Image:
        page = self._pages[level]
        x, y = (round(value / self.level_downsamples[level]) for value in location)
        right, bottom = min(x + size[0], page.imagewidth), min(y + size[1], page.imagelength)
        rows = range(max(y, 0) // page.tilelength, math.ceil(bottom / page.tilelength))
        columns = range(max(x, 0) // page.tilewidth, math.ceil(right / page.tilewidth))
        region = Image.new("RGBA", (max(right - x, 0), max(bottom - y, 0)))
        for row, column in product(rows, columns):
            if tile := self._get_tile(level, row * math.ceil(page.imagewidth / page.tilewidth) + column):
                region.paste(tile, (column * page.tilewidth - x, row * page.tilelength - y))
        return region.crop((0, 0, *size))

    def _decode_tile(self, level: int, index: int) -> Image.Image | None:
        """Return None for a tile that the file omits."""
        page, planes = self._pages[level], []
        plane_count = page.shaped[0]
        try:
            with self._path.open("rb") as file:
                for segment in range(index, math.prod(page.chunked), math.prod(page.chunked) // plane_count):
                    if not page.databytecounts[segment]:
                        return None
                    file.seek(page.dataoffsets[segment])
                    content = file.read(page.databytecounts[segment])
                    planes.append(page.decode(content, segment, jpegtables=page.jpegtables)[0][0])
            return Image.fromarray(np.concatenate(planes, axis=-1))
        except Exception as error:  # Each codec has its own exception type.
            raise OpenSlideError("A tile cannot be decoded.") from error


def has_sub_ifd_pyramid(path: Path) -> bool:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        return bool(tiff.pages.first.subifds) and _is_rgb_tiled(tiff.pages.first)


def _is_rgb_tiled(page: Any) -> bool:
    return page.is_tiled and page.tilelength > 0 and page.dtype == np.uint8 and page.samplesperpixel in (3, 4)


def _list_level_pages(tiff: Any) -> list[Any]:
    """Return the first page and its reductions, largest first. A label or macro image has another aspect ratio."""
    first_page = tiff.pages.first
    pages_by_width = {first_page.imagewidth: first_page}
    for page in first_page.pages or [page for page in tiff.pages if page.is_reduced]:
        scale = page.imagewidth / first_page.imagewidth
        if _is_rgb_tiled(page) and scale < 1 and abs(page.imagelength - scale * first_page.imagelength) < 3:
            pages_by_width.setdefault(page.imagewidth, page)
    pages = [pages_by_width[width] for width in sorted(pages_by_width, reverse=True)]
    for page in pages:
        page.init_decode()  # This is lazy by default, which is not thread-safe.
    return pages


def _read_resolution(page: Any) -> dict[str, str]:
    microns_per_unit = _MICRONS_PER_RESOLUTION_UNIT.get(page.resolutionunit)
    if not (microns_per_unit and "XResolution" in page.tags and all(page.resolution)):
        return {}
    resolutions = zip("xy", page.resolution, strict=True)
    return {f"openslide.mpp-{axis}": str(microns_per_unit / resolution) for axis, resolution in resolutions}
