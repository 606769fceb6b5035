"""LAS and its compressed form LAZ, through laspy."""

import struct
from io import BytesIO

import numpy as np

from robench.io.files import FilePath, cut_short, parsing, read_bytes
from robench.io.shape import Shape, check_count

SUFFIXES = (".las", ".laz")

_POINTS_AT_ONCE = 500_000
# Where the points start, the number of variable-length records, and the point format.
_HEADER = struct.Struct("<96xIIB")
_RECORD_HEADER_BYTES = 54
_COMPRESSED = 0x80


def read(file: FilePath) -> Shape:
    # Imported on use, as few datasets need it.
    import laspy

    data = read_bytes(file)
    with parsing("LAS"):
        _check_counts(data)
        with laspy.open(BytesIO(data), laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False) as las:
            check_count(declared := las.header.point_count)
            points, count = np.empty((declared, 3)), 0
            for chunk in las.chunk_iterator(_POINTS_AT_ONCE):
                points[count : count + len(chunk)] = np.column_stack([chunk.x, chunk.y, chunk.z])
                count += len(chunk)
    if count < declared:
        raise cut_short(f"{count:,} of {declared:,} points")
    return Shape(points)


def _check_counts(data: bytes) -> None:
    """If either count is damaged, laspy runs for minutes or its decoder aborts the process."""
    start, records, point_format = _HEADER.unpack_from(data)
    chunks = 0
    if point_format & _COMPRESSED and (table := struct.unpack_from("<q", data, start)[0]) > start:
        (chunks,) = struct.unpack_from("<4xI", data, table)
    if max(records * _RECORD_HEADER_BYTES, chunks) > len(data):
        raise ValueError("it declares more records than it has room for")
