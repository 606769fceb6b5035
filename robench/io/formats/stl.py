"""STL, binary or text, through trimesh, which does not notice a file that is cut short."""

from io import BytesIO

import numpy as np

from robench.io.files import BadFileError, FilePath, cut_short, decode, parsing, read_bytes
from robench.io.shape import Shape, check_count

SUFFIXES = (".stl",)

_HEADER_BYTES, _TRIANGLE_BYTES = 84, 50
_TEXT_STARTS = (b"solid", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")


def read(file: FilePath) -> Shape:
    # Imported on use, as it takes half a second.
    from trimesh.exchange.stl import load_stl

    data, declared = _checked(read_bytes(file))
    check_count(declared, "triangles")
    with parsing("STL"):
        loaded = load_stl(BytesIO(data))
    solids = loaded["geometry"].values() if "geometry" in loaded else [loaded]
    corners = np.concatenate([np.empty((0, 3)), *(solid["vertices"] for solid in solids)])
    if len(corners) != 3 * declared:
        raise BadFileError("a facet is not three vertices of three numbers; write it again")
    return Shape(corners, triangles=np.arange(len(corners)).reshape(-1, 3))


def _checked(data: bytes) -> tuple[bytes, int]:
    """Check that the file is complete. Return the bytes for trimesh, and the triangle count."""
    declared = int.from_bytes(data[_HEADER_BYTES - 4 : _HEADER_BYTES], "little")
    size = _HEADER_BYTES + _TRIANGLE_BYTES * declared
    # Some binary files begin with "solid" too; only they have zero bytes after it.
    start = data[:512].lstrip().lower()
    if start.startswith(_TEXT_STARTS) and not (start.startswith(b"solid") and b"\0" in start):
        data = decode(data).encode().lower()
        if b"endsolid" not in data[data.rfind(b"endfacet") + 1 :]:
            raise cut_short("no `endsolid`")
        return data, data.count(b"endfacet")
    if len(data) < size:
        raise cut_short(f"{len(data):,} of the {size:,} bytes that its header declares")
    if data[size:].strip(b"\0\r\n "):
        raise BadFileError(f"it holds more than the {declared:,} triangles that it declares")
    return data[:size], declared
