"""Writes minimal whole-slide DICOM series."""

import io
import struct
from itertools import product

from PIL import Image

TILE_PX = 256
SOP_CLASS = "1.2.840.10008.5.1.4.1.1.77.1.6"


def write_series(directory, image, series_number=1, photometric="YBR_FULL_422", prefix="level"):
    """Write levels 0 and 1 at 0.5 µm per pixel, and return their paths. Each side must be a multiple of 512."""
    directory.mkdir(parents=True, exist_ok=True)
    paths = [directory / f"{prefix}-{level}.dcm" for level in (0, 1)]
    for level, path in enumerate(paths):
        path.write_bytes(_encode_instance(image.reduce(2**level), f"2.25.{series_number}", level, photometric))
    return paths


def _encode_instance(image: Image.Image, series_uid, level, photometric):
    corners = product(range(0, image.height, TILE_PX), range(0, image.width, TILE_PX))
    frames = [_encode_jpeg(image.crop((x, y, x + TILE_PX, y + TILE_PX))) for y, x in corners]
    instance_uid, spacing = f"{series_uid}.{level}", 0.0005 * 2**level
    meta = b"".join(
        _encode_element(0x00020000 + number, "UI", uid)
        for number, uid in ((0x02, SOP_CLASS), (0x03, instance_uid), (0x10, "1.2.840.10008.1.2.4.50"))
    )
    pixel_measures = _encode_sequence(0x00289110, _encode_element(0x00280030, "DS", f"{spacing}\\{spacing}"))
    elements = [
        _encode_element(0x00020000, "UL", len(meta)),
        meta,
        _encode_element(0x00080008, "CS", "ORIGINAL\\PRIMARY\\VOLUME\\NONE"),
        _encode_element(0x00080016, "UI", SOP_CLASS),
        _encode_element(0x00080018, "UI", instance_uid),
        _encode_sequence(0x00081115, _encode_element(0x0020000E, "UI", "2.25.999")),  # a reference to another series
        _encode_element(0x0020000E, "UI", series_uid),
        _encode_element(0x00209311, "CS", "TILED_FULL"),
        _encode_element(0x00280002, "US", 3),
        _encode_element(0x00280004, "CS", photometric),
        _encode_element(0x00280006, "US", 0),
        _encode_element(0x00280008, "IS", str(len(frames))),
        *(_encode_element(tag, "US", TILE_PX) for tag in (0x00280010, 0x00280011)),
        *(_encode_element(0x00280100 + offset, "US", value) for offset, value in enumerate((8, 8, 7, 0))),
        _encode_element(0x00480006, "UL", image.width),
        _encode_element(0x00480007, "UL", image.height),
        _encode_element(0x00480303, "UL", 1),
        _encode_sequence(0x52009229, pixel_measures),
        _encode_sequence(0x7FE00010, b"", *frames, representation=b"OB"),
    ]
    return bytes(128) + b"DICM" + b"".join(elements)


def _encode_element(tag, representation, value):
    if isinstance(value, int):
        content = struct.pack("<H" if representation == "US" else "<I", value)
    else:
        content = value.encode() + (b"\0" if representation == "UI" else b" ") * (len(value) % 2)
    return struct.pack("<HH2sH", *divmod(tag, 0x10000), representation.encode(), len(content)) + content


def _encode_sequence(tag, *items, representation=b"SQ"):
    """The sequence has an undefined length, as do the items of an SQ."""
    content = struct.pack("<HH2sHI", *divmod(tag, 0x10000), representation, 0, 0xFFFFFFFF)
    for item in items:
        if representation == b"SQ":
            content += struct.pack("<HHI", 0xFFFE, 0xE000, 0xFFFFFFFF) + item + struct.pack("<HHI", 0xFFFE, 0xE00D, 0)
        else:
            content += struct.pack("<HHI", 0xFFFE, 0xE000, len(item)) + item
    return content + struct.pack("<HHI", 0xFFFE, 0xE0DD, 0)


def _encode_jpeg(image):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=90, subsampling=0)
    return buffer.getvalue() + bytes(buffer.tell() % 2)
