"""Checks the global heaps of an HDF5 file, which hold its string attributes and have no checksum.

libhdf5 loops forever on a heap object whose header is zeroed, while holding the lock of every HDF5 file.
"""

import mmap
import struct
from pathlib import Path

_SIGNATURE = b"GCOL\x01\0\0\0"
_HEADER = struct.Struct("<H6xQ")  # an object's index and size; a heap's header has its size at the same offset


def has_zeroed_heap_object(path: Path, data_offset: int, data_size: int) -> bool:
    """Search the file outside its main dataset, which has `data_size` bytes from `data_offset`."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for start, end in ((0, data_offset), (data_offset + data_size, len(content))):
            while (start := content.find(_SIGNATURE, start, end - _HEADER.size)) >= 0:
                if _has_empty_object(content, start):
                    return True
                start += len(_SIGNATURE)
    return False


def _has_empty_object(content: mmap.mmap, heap_offset: int) -> bool:
    heap_end = min(heap_offset + _HEADER.unpack_from(content, heap_offset)[1], len(content))
    offset = heap_offset + _HEADER.size
    while offset + _HEADER.size <= heap_end:
        index, size = _HEADER.unpack_from(content, offset)
        if not index and not size:
            return True
        # Index 0 is the free space, whose size includes its header. Other objects are padded to 8 bytes.
        offset += _HEADER.size + (size + 7) // 8 * 8 if index else size
    return False
