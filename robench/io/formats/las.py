"""LAS and its compressed form LAZ, through laspy."""

from io import BytesIO

import numpy as np

from robench.io.files import FilePath, cut_short, parsing, read_bytes
from robench.io.shape import Shape, check_count

SUFFIXES = (".las", ".laz")

_POINTS_AT_ONCE = 500_000


def read(file: FilePath) -> Shape:
    # Imported on use, as few datasets need it.
    import laspy

    stream = BytesIO(read_bytes(file))
    with parsing("LAS"), laspy.open(stream, read_evlrs=False) as reader:
        check_count(declared := reader.header.point_count)
        points, count = np.empty((declared, 3)), 0
        for chunk in reader.chunk_iterator(_POINTS_AT_ONCE):
            points[count : count + len(chunk)] = np.column_stack([chunk.x, chunk.y, chunk.z])
            count += len(chunk)
    if count < declared:
        raise cut_short(f"{count:,} of {declared:,} points")
    return Shape(points)
