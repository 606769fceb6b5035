"""PCD, the Point Cloud Library's format, through pypcd4: ascii, binary or binary_compressed."""

import struct
from io import BytesIO
from itertools import islice
from typing import Any

import numpy as np

from robench.io.files import MAX_BYTES, BadFileError, FilePath, cut_short, parsing, read_bytes
from robench.io.lines import MAX_COLUMNS, Lines, split_header
from robench.io.shape import NORMAL_NAMES, XYZ, Shape, check_count, from_fields

SUFFIXES = (".pcd",)

_USED_FIELDS = {*XYZ, *NORMAL_NAMES[0], *NORMAL_NAMES[1]}
_MAX_HEADER_LINES = 20
# LZF compresses by a factor of at most 88: a reference of 3 bytes expands to 264.
_MAX_EXPANSION = 88


def read(file: FilePath) -> Shape:
    # Imported on use, as it builds pydantic models.
    from pypcd4 import MetaData, PointCloud

    text, body = split_header(read_bytes(file), b"data")
    lines = Lines(text)
    del text
    try:
        header = MetaData(**_header(lines))
        record = header.build_dtype()
    except (ValueError, IndexError, KeyError):
        raise BadFileError(
            "its header's FIELDS, SIZE, TYPE, COUNT, POINTS and DATA are incomplete or disagree"
        ) from None
    check_count(header.points)
    if body is None:
        # Read as float64 whatever the header says, as geographic coordinates need the precision.
        names = [name if name in _USED_FIELDS else None for name in record.names]
        records = lines.records(lines.take(header.points, "points"), names)
        lines.end()
        return from_fields(records)
    size = header.points * record.itemsize
    if header.data == "binary":
        if len(body) < size:
            raise cut_short(f"{len(body) // record.itemsize:,} of {header.points:,} points")
        return from_fields(np.frombuffer(body, record, header.points))
    with parsing("PCD"):
        packed, unpacked = struct.unpack_from("<II", body)
        if unpacked != size or size > min(_MAX_EXPANSION * min(packed, len(body)), MAX_BYTES):
            raise ValueError("its compressed data is not what its header declares")
        stream: Any = BytesIO(header.compose_header().encode() + body)
        return from_fields(PointCloud.from_fileobj(stream).pc_data)


def _header(lines: Lines) -> dict[str, Any]:
    """The header for pypcd4, which is stricter than PCL, completed with PCL's defaults."""
    entries: dict[str, list[str]] = {}
    for line in islice(lines, _MAX_HEADER_LINES):
        keyword, *values = line.lower().split() or [""]
        entries[keyword] = values
        if keyword == "data":
            break
    else:
        raise BadFileError("its header has no line `DATA`: it is cut short, or not a PCD file")
    names = entries.get("fields") or entries["columns"]
    if not set(XYZ) <= set(names):
        raise BadFileError(f"it has no x, y and z, only {', '.join(names[:8])}")
    sizes, types, counts = (
        entries.get(key, [default] * len(names))
        for key, default in (("size", "4"), ("type", "f"), ("count", "1"))
    )
    encoding = entries["data"][0]
    fields = [
        # Unused fields are numbered, as their names may repeat.
        (name if name in _USED_FIELDS else f"unused{at}", size, kind.upper(), int(count))
        for at, (name, size, kind, count) in enumerate(
            zip(names, sizes, types, counts, strict=True)
        )
        # PCL ignores fields of COUNT 0, and compresses no padding.
        if int(count) > 0 and (name != "_" or encoding != "binary_compressed")
    ]
    if not 0 < sum(field[3] for field in fields) <= MAX_COLUMNS:
        raise ValueError
    if "points" in entries:
        points = int(entries["points"][0])
    else:
        points = int(entries["width"][0]) * int(entries.get("height", ["1"])[0])
    columns = dict(zip(("fields", "size", "type", "count"), zip(*fields, strict=True), strict=True))
    return {**columns, "points": points, "width": points, "data": encoding}
