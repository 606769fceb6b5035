"""Wavefront OBJ: its vertices and faces. Materials and textures are never opened.

trimesh's reader is not used: its fan triangulation is wrong for concave faces, and it counts
negative indices from the end of the file rather than from the current line.
"""

from array import array

import numpy as np

from robench.io.files import FilePath, read_text
from robench.io.lines import Lines
from robench.io.polygons import triangulate
from robench.io.shape import Shape, check_count

SUFFIXES = (".obj",)


def read(file: FilePath) -> Shape:
    lines = Lines(read_text(file).replace("\\\n", " "))
    check_count(lines.text.count(b"\nv "))
    check_count(lines.text.count(b"\nf "), "faces")
    coordinates, corners, sizes = array("d"), array("q"), array("q")
    with lines.expecting("a whole vertex or face"):
        for line in lines:
            keyword, *values = line.split() or [""]
            if keyword == "v" and len(values) < 3:
                raise ValueError
            if keyword == "v":
                coordinates.extend(map(float, values[:3]))
            elif keyword == "f":
                # Numbers count from 1, or if negative back from the latest vertex.
                known = len(coordinates) // 3
                numbers = [int(value.partition("/")[0]) for value in values]
                corners.extend([n + known if n < 0 else n - 1 for n in numbers])
                sizes.append(len(numbers))
            elif keyword and not keyword[0].isalpha():
                raise ValueError
    points = np.asarray(coordinates).reshape(-1, 3)
    return Shape(points, triangles=triangulate(points, corners, sizes))
