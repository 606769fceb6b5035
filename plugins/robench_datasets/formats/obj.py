"""Wavefront OBJ: its vertices and faces. Materials and textures are never opened."""

from array import array

import numpy as np

from robench_datasets.formats.lines import Lines
from robench_datasets.formats.shape import Shape, Triangles, check_count


def read_obj(data: bytes) -> Shape:
    lines = Lines(data)
    lines.text = lines.text.replace(b"\\\n", b" ")
    check_count(lines.text.count(b"\nv "))
    coordinates, triangles = array("d"), Triangles()
    with lines.expecting("a whole vertex or face"):
        for line in lines:
            keyword, *values = line.split() or [""]
            if keyword in ("v", "f") and len(values) < 3:
                raise ValueError
            if keyword == "v":
                coordinates.extend(map(float, values[:3]))
            elif keyword == "f":
                # Numbers count from 1, or if negative back from the latest vertex.
                known = len(coordinates) // 3
                numbers = (int(value.partition("/")[0]) for value in values)
                triangles.add([n + known if n < 0 else n - 1 for n in numbers])
            elif keyword and not keyword[0].isalpha():
                raise ValueError
    return Shape(np.asarray(coordinates).reshape(-1, 3), triangles=triangles.array())
