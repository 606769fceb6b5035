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
_ELEMENT = re.compile(r"^element (\S+) (-?\d{1,18})$", re.M)


def read(file: FilePath) -> Shape:
    text, body = split_header(read_bytes(file), b"end_header")
    lines = Lines(text)
    del text
    header = _header(lines)
    counts = {name: int(count) for name, count in _ELEMENT.findall(header)}
    for name, count in counts.items():
        check_count(count, f"{name} rows")
    if counts.get("tristrips"):
        raise BadFileError("triangle strips are not read; save it with plain faces")
    if not counts.get("vertex"):
        return Shape(np.empty((0, 3)))
    with parsing("PLY"):
        return _from_text(header, lines, counts) if body is None else _from_binary(header, body)


def write(points: NDArray[np.float32]) -> bytes:
    vertices = PlyElement.describe(unstructured_to_structured(points, names=XYZ), "vertex")
    PlyData([vertices], byte_order="<").write(stream := BytesIO())
    return stream.getvalue()


def _header(lines: Lines) -> str:
    """The header without comments, capitals and stray spaces, at which plyfile may stop."""
    kept: list[str] = []
    for line in lines:
        words = line.lower().split()
        if not kept and words != ["ply"]:
            raise BadFileError("not a PLY file: its first line is not `ply`")
        if words[:1] not in (["comment"], ["obj_info"]):
            kept.append(" ".join(words) + "\n")
        if words == ["end_header"]:
            # plyfile has no 64-bit integers. Other columns can be skipped as doubles.
            return re.sub(r"property u?int64 (?![xyz]\n)", "property double ", "".join(kept))
    raise cut_short("no `end_header`")


def _from_binary(header: str, body: memoryview) -> Shape:
    # plyfile reads an element at once only from a real file, and if it is told the lists' length.
    with TemporaryFile() as stream:
        stream.writelines([header.encode(), body])
        ply = _read_uniform(stream, 3) or _read_uniform(stream, 4)
        if not ply:
            stream.seek(0)
            ply = PlyData.read(stream)
        if stream.read().strip(b"\0\r\n "):
            raise BadFileError("it holds more than its header declares; write it again")
        return _shape(ply)


def _read_uniform(stream: IO[bytes], corners: int) -> PlyData | None:
    """None unless every face has this many corners."""
    lengths = dict.fromkeys(_CORNERS, corners) | {"texcoord": 2 * corners}
    stream.seek(0)
    try:
        return PlyData.read(stream, known_list_len={"face": lengths})
    except PlyElementParseError:
        return None


def _from_text(header: str, lines: Lines, counts: dict[str, int]) -> Shape:
    # As doubles, whatever the header says: map coordinates have more digits than a float.
    header = re.sub(r"property float(32)? ", "property double ", header)
    elements = PlyData.read(StringIO(_ELEMENT.sub(r"element \1 0", header))).elements
    lists = {
        element.name: [p.name for p in element.properties if isinstance(p, PlyListProperty)]
        for element in elements
    }
    if lists["vertex"] or not set(lists.get("face", [])[:1]) <= set(_CORNERS):
        return _shape(PlyData.read(StringIO(header + "\n".join(lines))))

    # The usual layout is read as OFF is, in a quarter of plyfile's time.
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
    if "face" not in ply or not ply["face"].count:
        return cloud
    faces = ply["face"][_corner_list(ply["face"])]
    if faces.ndim == 2:
        corners, sizes = np.array(faces, np.int64), np.full(len(faces), faces.shape[1])
    else:
        corners, sizes = np.concatenate(faces), np.fromiter(map(len, faces), int)
    return cloud._replace(triangles=triangulate(cloud.points, corners, sizes))


def _corner_list(faces: PlyElement) -> str:
    for each in faces.properties:
        if each.name in _CORNERS and isinstance(each, PlyListProperty):
            return str(each.name)
    raise BadFileError("its faces have no list `vertex_indices`")
