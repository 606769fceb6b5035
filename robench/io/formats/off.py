"""OFF, including ModelNet40's files that have the counts on the same line as `OFF`.

trimesh's reader is not used, as its fan triangulation is wrong for concave faces.
"""

import re

from robench.io.files import FilePath, read_text
from robench.io.lines import Lines
from robench.io.polygons import triangulate
from robench.io.shape import XYZ, Shape, from_fields

SUFFIXES = (".off",)

_KEYWORD = re.compile(r"\s*(ST)?C?N?OFF", re.I)


def read(file: FilePath) -> Shape:
    lines = Lines(read_text(file))
    with lines.expecting("the header of a text OFF file"):
        first = next(iter(lines), "")
        counts = _KEYWORD.sub("", first, count=1).split() or next(iter(lines), "").split()
        vertices, faces = map(int, counts[:2])
    # Colours or normals may follow the coordinates.
    rows = (" ".join(line.split()[:3]) for line in lines.take(vertices, "vertices"))
    points = from_fields(lines.records(rows, XYZ)).points
    corners, sizes = lines.polygons(faces)
    lines.end()
    return Shape(points, triangles=triangulate(points, corners, sizes))
