"""STL, binary or text."""

from io import BytesIO

import numpy as np

from robench_datasets.formats.shape import Shape, check_count, cut_short
from robench_datasets.sources.places import FileFaultError, as_utf8

_HEADER_BYTES, _TRIANGLE_BYTES = 84, 50
_TEXT_STARTS = (b"solid", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")


def read_stl(data: bytes) -> Shape:
    declared = int.from_bytes(data[_HEADER_BYTES - 4 : _HEADER_BYTES], "little")
    size = _HEADER_BYTES + _TRIANGLE_BYTES * declared
    # Some binary files begin with "solid" too; only they have zero bytes after it.
    start = data[:512].lstrip().lower()
    if start.startswith(_TEXT_STARTS) and not (start.startswith(b"solid") and b"\0" in start):
        data = as_utf8(data).lower()
        declared = data.count(b"endfacet")
        if b"endsolid" not in data[data.rfind(b"endfacet") + 1 :]:
            raise cut_short("no `endsolid`")
    elif len(data) < size:
        raise cut_short(f"{len(data):,} of the {size:,} bytes that its header declares")
    elif data[size:].strip(b"\0\r\n "):
        raise FileFaultError(f"it holds more than the {declared:,} triangles that it declares")
    else:
        data = data[:size]
    check_count(declared, "triangles")
    corners = _corners(data)
    if len(corners) != 3 * declared:
        raise FileFaultError("a facet is not three vertices of three numbers; write it again")
    return Shape(corners, triangles=np.arange(len(corners)).reshape(-1, 3))


def _corners(data: bytes) -> np.ndarray:
    from trimesh.exchange.stl import load_stl

    none = np.empty((0, 3))
    try:
        loaded = load_stl(BytesIO(data))
    except ValueError:
        return none
    solids = loaded["geometry"].values() if "geometry" in loaded else [loaded]
    return np.concatenate([none, *(solid["vertices"] for solid in solids)])
