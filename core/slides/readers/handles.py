"""Selects the reader for a slide file."""

from pathlib import Path

import openslide
from PIL import Image

from core.slides.readers.plain_image import MAX_PLAIN_IMAGE_PIXELS, PlainImage
from core.slides.readers.tiled_tiff import TiledTiff, has_sub_ifd_pyramid
from core.system.errors import InputError

type Handle = openslide.OpenSlide | PlainImage | TiledTiff

_MAX_STORED_TILE_PIXELS = 2**28  # OpenSlide allocates a whole tile, and crashes the process if that fails.


def open_handle(path: Path) -> Handle:
    if not path.is_file():
        raise InputError("The slide's file does not exist.")
    try:
        return _open_tiled_image(path) if openslide.OpenSlide.detect_format(path) else PlainImage(path)
    except openslide.OpenSlideError as error:
        if str(error).startswith("Unsupported"):
            raise InputError(f"The slide's encoding cannot be read ({error}). Export it with JPEG tiles.") from error
        raise InputError("The slide is damaged or truncated, or one of its files is missing. Copy it again.") from error
    except Image.DecompressionBombError as error:
        raise InputError(
            f"A plain image may have {MAX_PLAIN_IMAGE_PIXELS:,} pixels at most. Save it as a tiled, pyramidal TIFF."
        ) from error
    except PermissionError as error:
        raise InputError("There is no permission to read the slide's file.") from error
    except (OSError, ValueError) as error:
        raise InputError(
            "The file is not a slide, or is truncated. Give a format that OpenSlide reads (such as SVS, NDPI "
            "or MRXS), or a PNG, JPEG or TIFF image."
        ) from error


def _open_tiled_image(path: Path) -> Handle:
    try:
        handle = openslide.OpenSlide(path)
    except openslide.OpenSlideError as error:
        if str(error).startswith("Unsupported TIFF compression"):
            return TiledTiff(path)
        raise
    _check_stored_tile_sizes(handle)
    is_flat_tiff = handle.properties.get("openslide.vendor") == "generic-tiff" and handle.level_count == 1
    return TiledTiff(path) if is_flat_tiff and has_sub_ifd_pyramid(path) else handle


def _check_stored_tile_sizes(handle: openslide.OpenSlide) -> None:
    for level in range(handle.level_count):
        width, height = (
            int(handle.properties.get(f"openslide.level[{level}].tile-{side}", 0)) for side in ("width", "height")
        )
        if width * height > _MAX_STORED_TILE_PIXELS:
            raise InputError(
                f"The slide records stored tiles of {width:,} × {height:,} pixels; the limit is "
                f"{_MAX_STORED_TILE_PIXELS:,} pixels a tile. The file is probably damaged."
            )
