"""OFF, also with the counts glued to the header, as in ModelNet40."""

import re

from robench_datasets.formats.lines import Lines
from robench_datasets.formats.shape import XYZ, Shape, Triangles, from_fields

_KEYWORD = re.compile(r"\s*(ST)?C?N?OFF", re.I)


def read_off(data: bytes) -> Shape:
    lines = Lines(data)
    with lines.expecting("the header of a text OFF file"):
        first = next(iter(lines), "")
        counts = _KEYWORD.sub("", first, count=1).split() or next(iter(lines), "").split()
        vertices, faces = map(int, counts[:2])
    # Colours or normals may follow the coordinates.
    rows = (" ".join(line.split()[:3]) for line in lines.take(vertices, "vertices"))
    points = from_fields(lines.records(rows, XYZ)).points
    triangles = read_faces(lines, faces)
    lines.end()
    return Shape(points, triangles=triangles.array())


def read_faces(lines: Lines, count: int, start: int = 0) -> Triangles:
    """Lines that have, from column `start`, a number of corners and then the corners."""
    triangles = Triangles()
    with lines.expecting("a whole face"):
        for line in lines.take(count, "faces"):
            size, *rest = line.split()[start:]
            if not 0 <= (corners := int(size)) <= len(rest):
                raise ValueError
            triangles.add([*map(int, rest[:corners])])
    return triangles
