"""PLY, text or binary, as a cloud or a mesh, through plyfile."""

import re
from collections import deque
from io import BytesIO, StringIO
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured
from numpy.typing import NDArray
from plyfile import PlyData, PlyElement, PlyElementParseError, PlyListProperty

from robench.io.files import BadFileError, FilePath, cut_short, parsing, read_bytes
from robench.io.lines import Lines, split_header
from robench.io.polygons import triangulate
from robench.io.shape import XYZ, Shape, check_count, from_fields

SUFFIXES = (".ply",)

_CORNERS = ("vertex_indices", "vertex_index")
# trimesh writes these types, which plyfile lacks. Unused columns only need a type of their size.
_UNKNOWN_COLUMN = re.compile(r"property (u?int64|float16) (?!n?[xyz]\n)")
_ELEMENT = re.compile(r"^element (\S+) (-?\d{1,18})$", re.M)


def read(file: FilePath) -> Shape:
    text, body = split_header(read_bytes(file), b"end_header")
    lines = Lines(text)
    del text
    header = _header(lines)
    counts = {name: int(count) for name, count in _ELEMENT.findall(header)}
    for name, count in counts.items():
        check_count(count, f"{name} rows")
    if not counts.get("vertex"):
        return Shape(np.empty((0, 3)))
    if body is None:
        with parsing("PLY"):
            return _from_text(header, lines, counts)
    # plyfile reads an element at once only from a real file, which it maps into memory.
    with TemporaryFile() as stream:
        stream.writelines([header.encode(), body])
        del body
        with parsing("PLY"):
            return _from_binary(stream)


def write(points: NDArray[np.float32]) -> bytes:
    vertices = PlyElement.describe(unstructured_to_structured(points, names=XYZ), "vertex")
    PlyData([vertices], byte_order="<").write(stream := BytesIO())
    return stream.getvalue()


def _header(lines: Lines) -> str:
    """Read the header, and remove the comments, capitals and extra spaces that plyfile rejects."""
    kept: list[str] = []
    for line in lines:
        words = line.lower().split()
        if not kept and words != ["ply"]:
            raise BadFileError("not a PLY file: its first line is not `ply`")
        if words[:1] not in (["comment"], ["obj_info"]):
            kept.append(" ".join(words) + "\n")
        if words == ["end_header"]:
            return _UNKNOWN_COLUMN.sub(_same_size, "".join(kept))
    raise cut_short("no `end_header`")


def _same_size(column: re.Match[str]) -> str:
    return "property ushort " if column[1] == "float16" else "property double "


def _from_binary(stream: IO[bytes]) -> Shape:
    ply = _read_uniform(stream, 3) or _read_uniform(stream, 4)
    if not ply:
        stream.seek(0)
        ply = PlyData.read(stream)
    if stream.read().strip(b"\0\r\n "):
        raise BadFileError("it holds more than its header declares; write it again")
    return _shape(ply)


def _read_uniform(stream: IO[bytes], corners: int) -> PlyData | None:
    """Read all faces at once, which is much faster. Return None if one has another size."""
    lengths = dict.fromkeys(_CORNERS, corners) | {"texcoord": 2 * corners}
    stream.seek(0)
    try:
        return PlyData.read(stream, known_list_len={"face": lengths})
    except PlyElementParseError:
        return None


def _from_text(header: str, lines: Lines, counts: dict[str, int]) -> Shape:
    # Read as float64 whatever the header says, as geographic coordinates need the precision.
    header = re.sub(r"property float(32)? ", "property double ", header)
    elements = PlyData.read(StringIO(_ELEMENT.sub(r"element \1 0", header))).elements
    lists = {
        element.name: [p.name for p in element.properties if isinstance(p, PlyListProperty)]
        for element in elements
    }
    has_corners_first = set(lists.get("face", [])[:1]) <= set(_CORNERS)
    if lists["vertex"] or not has_corners_first or counts.get("tristrips"):
        return _shape(PlyData.read(StringIO(header + "\n".join(lines))))

    # The usual layout is read as OFF is, several times faster than by plyfile.
    corners: Any = ((), ())
    for element in elements:
        names, count = [each.name for each in element.properties], counts[element.name]
        if element.name == "vertex":
            cloud = from_fields(lines.records(lines.take(count, "vertices"), names))
        elif element.name == "face" and count:
            corners = lines.polygons(count, names.index(_corner_list(element)))
        else:
            deque(lines.take(count, f"{element.name} rows"), maxlen=0)
    lines.end()
    return cloud._replace(triangles=triangulate(cloud.points, *corners))


def _shape(ply: PlyData) -> Shape:
    cloud = from_fields(np.asarray(ply["vertex"].data))
    if "tristrips" in ply and ply["tristrips"].count:
        return cloud._replace(triangles=_from_strips(ply["tristrips"]))
    if "face" not in ply or not ply["face"].count:
        return cloud
    faces = ply["face"][_corner_list(ply["face"])]
    if faces.ndim == 2:
        corners, sizes = np.array(faces, np.int64), np.full(len(faces), faces.shape[1])
    else:
        corners, sizes = np.concatenate(faces), np.fromiter(map(len, faces), int)
    return cloud._replace(triangles=triangulate(cloud.points, corners, sizes))


def _from_strips(element: PlyElement) -> NDArray[np.int64]:
    from trimesh.util import triangle_strips_to_faces

    # A -1 separates two strips of one row.
    corners = np.concatenate([np.append(-1, row) for row in element[_corner_list(element)]])
    check_count(len(corners), "triangles")
    strips = [part[1:] for part in np.split(corners, np.flatnonzero(corners < 0)) if len(part) > 3]
    return np.asarray(triangle_strips_to_faces(strips), np.int64)


def _corner_list(faces: PlyElement) -> str:
    for each in faces.properties:
        if each.name in _CORNERS and isinstance(each, PlyListProperty):
            return str(each.name)
    raise BadFileError("its faces have no list `vertex_indices`")
