"""Opens whole slides and plain images, and reads any region at any scale in bounded memory."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import openslide
from PIL import Image, ImageCms

from core.slides.readers.colour import build_srgb_transform
from core.slides.readers.dicom import list_series_files
from core.slides.readers.handles import open_handle
from core.slides.readers.jpeg_level import CorruptTileError, JpegLevel, find_jpeg_page
from core.slides.readers.scale import read_recorded_mpp
from core.system.digests import compute_files_digest
from core.system.errors import InputError

MPP_RANGE = (0.05, 5.0)
MAX_SIDE_PX = 500_000
_MAX_BLOCK_PX = 2048  # the largest side length of one read from a pyramid level
_TIFF_VENDORS = ("aperio", "generic-tiff")  # whose levels are plain grids of tiles
_UNREADABLE_COLOUR = (200, 200, 200)

type Box = tuple[float, float, float, float]  # x, y, width, height in level-0 pixels


class UnreadableRegionError(InputError):
    """A region of the slide is corrupt. Other regions remain readable."""


class UnknownScaleError(InputError):
    """The slide records no plausible microns per pixel, so the caller must supply `mpp`."""

    def __init__(self, problem: str) -> None:
        remedy = "Give its microns per pixel (--mpp): about 0.25 at 40×, 0.5 at 20×."
        super().__init__(f"The slide {problem}. {remedy}")
        self.problem = problem


class Slide:
    """A thread-safe slide reader. Label and macro images are never read."""

    def __init__(
        self, path: Path, mpp: float | None = None, *, fallback_mpp: float | None = None, ignores_profile: bool = False
    ) -> None:
        """`mpp` overrides the recorded scale. `fallback_mpp` applies only if no plausible scale is recorded."""
        check_mpp(fallback_mpp if mpp is None else mpp, "--mpp")
        self.path = path
        self._mpp_override = mpp
        self._fallback_mpp = fallback_mpp
        self._ignores_profile = ignores_profile
        self._handle = open_handle(path)
        self._properties = dict(self._handle.properties)
        self._recorded_mpp = read_recorded_mpp(self._properties)
        self.downsamples = tuple(self._handle.level_downsamples)
        self.size: tuple[int, int] = self._handle.dimensions
        if max(self.size) > MAX_SIDE_PX:
            raise InputError(
                f"The slide records a size of {self.size[0]:,} × {self.size[1]:,} pixels; the limit is "
                f"{MAX_SIDE_PX:,} a side. The file is probably damaged."
            )
        default_bounds = {"x": 0, "y": 0, "width": self.size[0], "height": self.size[1]}
        x, y, width, height = (
            int(self._properties.get(f"openslide.bounds-{name}", default)) for name, default in default_bounds.items()
        )
        self.bounds = (x, y, width, height)  # the scanned region of level 0

    def __reduce__(self) -> tuple[object, ...]:
        """A worker process reopens the file, once for all of its tasks."""
        arguments = (self.path.absolute(), self._mpp_override, self._fallback_mpp, self._ignores_profile)
        return _open_cached_slide, (*arguments, self.digest)

    def reopen_without_profile(self) -> Slide:
        """Return a reader of the stored colours, which are not converted to sRGB."""
        return Slide(self.path, self._mpp_override, fallback_mpp=self._fallback_mpp, ignores_profile=True)

    @property
    def mpp(self) -> float:
        """Microns per level-0 pixel: the override, the file's value or the fallback. It is never estimated."""
        if self._mpp_override:
            return self._mpp_override
        mpp_x, mpp_y = self._recorded_mpp
        if not mpp_x:
            problem = "does not record its scale"
        elif not MPP_RANGE[0] <= mpp_x <= MPP_RANGE[1]:
            problem = f"records {mpp_x:.4g} µm per pixel, which is not a microscope's scale"
        elif mpp_y and not math.isclose(mpp_x, mpp_y, rel_tol=0.02):
            problem = f"records pixels that are not square ({mpp_x:.3g} × {mpp_y:.3g} µm)"
        else:
            return mpp_x
        if self._fallback_mpp:
            return self._fallback_mpp
        raise UnknownScaleError(problem)

    @property
    def is_profile_applied(self) -> bool:
        """True if the slide has an ICC profile other than sRGB, from which `read_region` converts."""
        return self._srgb_transform is not None

    @cached_property
    def _srgb_transform(self) -> ImageCms.ImageCmsTransform | None:
        try:
            return None if self._ignores_profile else build_srgb_transform(self._handle.color_profile)
        except ImageCms.PyCMSError:  # OpenSlide parses the profile on access. Viewers also ignore an invalid one.
            return None

    @property
    def digest(self) -> str:
        """The slide's identifier: a digest of its files' content, independent of their names."""
        return compute_files_digest(list_slide_files(self.path))[:32]

    def select_level(self, downsample: float) -> int:
        """Return the coarsest level with enough resolution. Factors are inexact: 4.0003 counts as 4."""
        return max(level for level, factor in enumerate(self.downsamples) if level == 0 or factor <= downsample * 1.02)

    def read_region(self, box: Box, size: tuple[int, int], *, fill_unreadable: bool = False) -> Image.Image:
        """Return `box` as an sRGB image of `size`, with unscanned areas white.

        A corrupt region raises `UnreadableRegionError`, or is grey if `fill_unreadable`.
        """
        level = self.select_level(min(box[2] / size[0], box[3] / size[1]))
        source_px = max(box[2:]) / self.downsamples[level]
        is_divisible = max(size) > 1
        if source_px <= _MAX_BLOCK_PX or not is_divisible:
            try:
                return self._read_block(box, size, level)
            except UnreadableRegionError:
                if not fill_unreadable:
                    raise
                if source_px <= 256 or not is_divisible:
                    return Image.new("RGB", size, _UNREADABLE_COLOUR)
        image = Image.new("RGB", size)
        for offset, half_box, half_size in _bisect_region(box, size):
            image.paste(self.read_region(half_box, half_size, fill_unreadable=fill_unreadable), offset)
        return image

    def read_thumbnail(self, max_width: int, max_height: int) -> Image.Image:
        scale = min(max_width / self.size[0], max_height / self.size[1])
        size = (max(1, round(self.size[0] * scale)), max(1, round(self.size[1] * scale)))
        return self.read_region((0, 0, *self.size), size, fill_unreadable=True)

    def set_cache_size(self, byte_count: int) -> None:
        """Set the size of OpenSlide's cache of decoded tiles, which all threads share. The default is 32 MB."""
        if isinstance(self._handle, openslide.OpenSlide):
            self._handle.set_cache(openslide.OpenSlideCache(byte_count))

    def open_jpeg_level(self, level: int) -> JpegLevel | None:
        """Return a faster reader of `level`, if it has JPEG tiles and a sample has the pixels of `read_region`."""
        if self._properties.get("openslide.vendor") not in _TIFF_VENDORS:
            return None
        width, height = (int(self._properties[f"openslide.level[{level}].{name}"]) for name in ("width", "height"))
        with suppress(CorruptTileError, UnreadableRegionError, ValueError):  # tifffile raises ValueError.
            if (page := find_jpeg_page(self.path, (width, height))) is not None:
                reader = JpegLevel(self.path, page, self._convert_array_to_srgb)
                origin, side_px = reader.find_detailed_tile(), min(reader.tile_px, *reader.size)
                expected = self._convert_to_rgb(self._read_level(origin, level, (side_px, side_px)))
                if np.array_equal(reader.read_squares(np.array([origin]), side_px)[0], np.asarray(expected)):
                    return reader
        return None

    def _convert_array_to_srgb(self, pixels: np.ndarray) -> np.ndarray:
        if not self._srgb_transform:
            return pixels
        return np.asarray(self._srgb_transform.apply(Image.fromarray(pixels).convert("RGBA")).convert("RGB"))

    def _read_block(self, box: Box, size: tuple[int, int], level: int) -> Image.Image:
        factor = self.downsamples[level]
        x, y, width, height = (value / factor for value in box)
        # Reads start on an integer pixel of the level, because OpenSlide would otherwise interpolate.
        if (round(width), round(height)) == size:
            return self._convert_to_rgb(self._read_level((round(x), round(y)), level, size))
        left, top = x % 1, y % 1
        source_size = (math.ceil(left + width), math.ceil(top + height))
        image = self._convert_to_rgb(self._read_level((math.floor(x), math.floor(y)), level, source_size))
        return image.resize(size, Image.Resampling.BICUBIC, (left, top, left + width, top + height), 3)

    def _convert_to_rgb(self, image: Image.Image) -> Image.Image:
        """Convert an RGBA `image` to sRGB and composite it on white."""
        background = Image.new("RGB", image.size, "white")
        background.paste(self._srgb_transform.apply(image) if self._srgb_transform else image, mask=image)
        return background

    def _read_level(self, origin: tuple[int, int], level: int, size: tuple[int, int]) -> Image.Image:
        factor = self.downsamples[level]
        location = (round(origin[0] * factor), round(origin[1] * factor))
        try:
            return self._handle.read_region(location, level, size)
        except openslide.OpenSlideError:
            self._handle = open_handle(self.path)  # After one error, every read on a handle fails.
        try:  # Another thread may have caused the error, so retry on a private handle.
            return open_handle(self.path).read_region(location, level, size)
        except openslide.OpenSlideError as error:
            raise UnreadableRegionError("Part of the slide is damaged and cannot be read.") from error


def check_mpp(mpp: float | None, option: str) -> None:
    min_mpp, max_mpp = MPP_RANGE
    if mpp is not None and not min_mpp <= mpp <= max_mpp:
        raise InputError(f"{option} must be from {min_mpp:g} to {max_mpp:g} µm per pixel, got {mpp:g}.")


@lru_cache(maxsize=1)
def _open_cached_slide(
    path: Path, mpp: float | None, fallback_mpp: float | None, ignores_profile: bool, digest: str
) -> Slide:
    """`digest` only invalidates the cache when the file changes."""
    return Slide(path, mpp, fallback_mpp=fallback_mpp, ignores_profile=ignores_profile)


def list_slide_files(path: Path) -> list[Path]:
    """Return the files of a DICOM series, a MIRAX or Hamamatsu VMS index with the files it references, or `path`."""
    if series_paths := list_series_files(path):
        return series_paths
    vendor = openslide.OpenSlide.detect_format(path)
    index_path = path.with_suffix("") / "Slidedat.ini" if vendor == "mirax" else path
    if vendor not in ("mirax", "hamamatsu") or _is_tiff(index_path):
        return [path]
    values = (line.partition("=")[2].strip() for line in index_path.read_text("utf-8", "replace").splitlines())
    referenced_paths = (index_path.parent / value for value in values if 0 < len(value) < 250)
    return [path, index_path, *filter(Path.is_file, referenced_paths)]


def _is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) in (b"II", b"MM")


def _bisect_region(box: Box, size: tuple[int, int]) -> Iterator[tuple[tuple[int, int], Box, tuple[int, int]]]:
    """Split along the longer output side. Yield each half's output offset, box and output size."""
    x, y, width, height = box
    column_count, row_count = size
    if column_count >= row_count:
        for start, end in ((0, column_count // 2), (column_count // 2, column_count)):
            step = width / column_count
            yield (start, 0), (x + start * step, y, (end - start) * step, height), (end - start, row_count)
    else:
        for start, end in ((0, row_count // 2), (row_count // 2, row_count)):
            step = height / row_count
            yield (0, start), (x, y + start * step, width, (end - start) * step), (column_count, end - start)
