"""PLY, text or binary, as a cloud or a mesh."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robench_datasets.formats.lines import Lines, split_header
from robench_datasets.formats.off import read_faces
from robench_datasets.formats.shape import Shape, Triangles, check_count, cut_short, from_fields
from robench_datasets.sources.places import FileFaultError

_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_OLD_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES = _OLD_TYPES | {"float": "f4", "double": "f8"}
_TYPES |= {np.dtype(code).name: code for code in (*_TYPES.values(), "i8", "u8", "f2")}
_CORNERS = ("vertex_indices", "vertex_index")


class _Property(NamedTuple):
    type: np.dtype
    length_type: np.dtype | None = None


class _Element(NamedTuple):
    name: str
    size: int
    properties: dict[str, _Property]

    @property
    def corners(self) -> str:
        """The property that lists a face's vertices."""
        for name, kind in self.properties.items():
            if name in _CORNERS and kind.length_type is not None and kind.type.kind in "iu":
                return name
        raise FileFaultError("its faces have no list `vertex_indices`")


def read_ply(data: bytes) -> Shape:
    header, body = split_header(data, b"end_header") or (data, None)
    lines = Lines(header)
    elements = _elements(lines)
    cloud, triangles, offset = Shape(np.empty((0, 3))), None, 0
    for element in (each for each in elements if each.size):
        if element.name == "tristrips":
            raise FileFaultError("triangle strips are not read; save it with plain faces")
        if body is not None:
            records, faces, offset = _binary(element, body, offset)
        else:
            records, faces = _text(element, lines)
        if element.name == "vertex":
            cloud = from_fields(records)
        elif element.name == "face":
            triangles = faces
    lines.end()
    if body is not None and bytes(body[offset:]).strip(b"\0\r\n "):
        raise FileFaultError("it holds more than its header declares; write it again")
    return cloud._replace(triangles=triangles)


def _elements(lines: Lines) -> list[_Element]:
    elements: list[_Element] = []
    order = "="
    if next(iter(lines), "").strip().lower() != "ply":
        raise FileFaultError("not a PLY file: its first line is not `ply`")
    with lines.expecting("a line of a PLY header"):
        for line in lines:
            match line.lower().split():
                case ["end_header"]:
                    return elements
                case ["format", name, _]:
                    order = _ORDERS[name]
                case ["element", name, count]:
                    check_count(int(count), f"{name} rows")
                    elements.append(_Element(name, int(count), {}))
                case ["property", "list", length, kind, name] if _TYPES[length][0] in "iu":
                    types = (np.dtype(order + _TYPES[each]) for each in (kind, length))
                    elements[-1].properties[name] = _Property(*types)
                case ["property", kind, name] if name not in elements[-1].properties:
                    elements[-1].properties[name] = _Property(np.dtype(order + _TYPES[kind]))
                case ["comment" | "obj_info", *_]:
                    pass
                case _:
                    raise ValueError
    raise cut_short("no `end_header`")


def _text(element: _Element, lines: Lines) -> tuple[NDArray[Any], NDArray[np.int64] | None]:
    names = list(element.properties)
    if element.name == "vertex":
        return lines.records(lines.take(element.size, "vertices"), names), None
    if element.name == "face":
        return np.empty(0), read_faces(lines, element.size, names.index(element.corners)).array()
    deque(lines.take(element.size, f"{element.name} rows"), maxlen=0)
    return np.empty(0), None


def _binary(
    element: _Element, body: memoryview, offset: int
) -> tuple[NDArray[Any], NDArray[np.int64] | None, int]:
    """An element's records, its triangles if it is the faces, and where it ends."""
    if not element.properties:
        raise FileFaultError(f"its element `{element.name}` has no properties; write it again")
    if (records := _records_alike(element, body, offset)) is not None:
        end = offset + records.nbytes
        if element.name != "face":
            return records, None, end
        polygons = records[element.corners].astype(np.int64)
        check_count(len(polygons) * max(polygons.shape[1] - 2, 0), "triangles")
        fan = [(0, last - 1, last) for last in range(2, polygons.shape[1])]
        return records, polygons[:, fan].reshape(-1, 3) if fan else None, end

    if element.name == "vertex":
        raise FileFaultError("its vertices have lists of varying length; save it without them")
    triangles, corners = Triangles(), element.corners if element.name == "face" else None
    for _ in range(element.size):
        row, offset = _row(element, body, offset)
        if corners:
            triangles.add(row[corners].astype(np.int64).tolist())
    return np.empty(0), triangles.array(), offset


def _records_alike(element: _Element, body: memoryview, offset: int) -> NDArray[Any] | None:
    """All rows at once, if their lists are as long as those of the first."""
    first, end = _row(element, body, offset)
    fields: list[tuple[Any, ...]] = []
    lengths = {}
    for name, kind in element.properties.items():
        if kind.length_type is None:
            fields.append((name, kind.type))
        else:
            lengths[f"{name} length"] = len(first[name])
            fields += [(f"{name} length", kind.length_type), (name, kind.type, first[name].shape)]
    if (fitting := (len(body) - offset) // (end - offset)) < element.size:
        if lengths:
            return None
        raise cut_short(f"{fitting:,} of {element.size:,} {element.name} rows")
    records = np.frombuffer(body, fields, element.size, offset)
    return records if all((records[name] == n).all() for name, n in lengths.items()) else None


def _row(element: _Element, body: memoryview, offset: int) -> tuple[dict[str, NDArray[Any]], int]:
    row = {}
    try:
        for name, kind in element.properties.items():
            length = 1
            if kind.length_type is not None:
                length = abs(int(np.frombuffer(body, kind.length_type, 1, offset)[0]))
                offset += kind.length_type.itemsize
            row[name] = np.frombuffer(body, kind.type, length, offset)
            offset += row[name].nbytes
    except (ValueError, OverflowError):
        raise cut_short(f"in its {element.name} rows") from None
    return row, offset
