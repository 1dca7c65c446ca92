"""Groups DICOM files into slides. A slide is a series: OpenSlide reads all of its files when it opens any one."""

import struct
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

_WHOLE_SLIDE_SOP_CLASS = b"1.2.840.10008.5.1.4.1.1.77.1.6"
_SOP_CLASS_TAG, _SOP_INSTANCE_TAG, _SERIES_TAG = (0x0002, 0x0002), (0x0002, 0x0003), (0x0020, 0x000E)
_ITEM_GROUP, _SEQUENCE_DELIMITER_TAG = 0xFFFE, (0xFFFE, 0xE0DD)
_UNDEFINED_LENGTH = 0xFFFFFFFF
_LONG_VALUE_REPRESENTATIONS = frozenset(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())
_MAX_UID_LENGTH = 64


class _Instance(NamedTuple):
    size: int
    instance_uid: bytes
    series_uid: bytes


def list_series(directory: Path) -> list[list[Path]]:
    """Return the files of each whole-slide series in `directory`, largest first, whatever their names."""
    instances = {path: instance for path in sorted(directory.iterdir()) if (instance := _find_instance(path))}
    series = defaultdict(list)
    for path in sorted(instances, key=instances.__getitem__, reverse=True):
        series[instances[path].series_uid].append(path)
    return sorted(series.values())


def list_series_files(path: Path) -> list[Path]:
    """Return the files of the series of `path`, or an empty list if it is not a whole-slide DICOM file."""
    if not _find_instance(path):
        return []
    return next((paths for paths in list_series(path.parent) if path in paths), [])


def _find_instance(path: Path) -> _Instance | None:
    try:
        status = path.stat()
        return _read_instance(path, status.st_size, status.st_ctime_ns) if path.is_file() else None
    except OSError:
        return None


@lru_cache(maxsize=65_536)
def _read_instance(path: Path, size: int, change_time: int) -> _Instance | None:
    """`change_time` is only part of the cache key."""
    with path.open("rb") as file:
        if file.read(132)[128:] != b"DICM":
            return None
        try:
            uids = _read_uids(file)
        except struct.error:
            return None
    if uids.get(_SOP_CLASS_TAG) != _WHOLE_SLIDE_SOP_CLASS or _SERIES_TAG not in uids:
        return None
    return _Instance(size, uids.get(_SOP_INSTANCE_TAG, b""), uids[_SERIES_TAG])


def _read_uids(file: BinaryIO) -> dict[tuple[int, int], bytes]:
    """Read the top-level UIDs up to the series UID.

    OpenSlide reports a UID only by opening the series, which reads files before their location can be checked.
    """
    uids: dict[tuple[int, int], bytes] = {}
    depth = 0  # of undefined-length sequences
    while uids.get(_SOP_CLASS_TAG) in (None, _WHOLE_SLIDE_SOP_CLASS):
        tag, header = struct.unpack("<HH", file.read(4)), file.read(4)
        if not depth and not _SOP_CLASS_TAG[0] <= tag[0] <= _SERIES_TAG[0]:
            break
        if tag[0] == _ITEM_GROUP or not (header[:2].isalpha() and header[:2].isupper()):  # no value representation
            (length,) = struct.unpack("<I", header)
        elif header[:2] in _LONG_VALUE_REPRESENTATIONS:
            (length,) = struct.unpack("<I", file.read(4))
        else:
            (length,) = struct.unpack("<H", header[2:])
        if length == _UNDEFINED_LENGTH:
            depth += tag[0] != _ITEM_GROUP
        elif tag == _SEQUENCE_DELIMITER_TAG:
            depth -= 1
        elif not depth and tag in (_SOP_CLASS_TAG, _SOP_INSTANCE_TAG, _SERIES_TAG) and length <= _MAX_UID_LENGTH:
            uids[tag] = file.read(length).rstrip(b"\0 ")
        else:
            file.seek(length, 1)
    return uids
