"""PCD, the Point Cloud Library's format: ascii, binary or binary_compressed."""

import struct
from io import BytesIO
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from robench_datasets.common import MOST_FILE_BYTES
from robench_datasets.formats.lines import MOST_COLUMNS, Lines, split_header
from robench_datasets.formats.shape import Shape, check_count, cut_short, from_fields
from robench_datasets.sources.places import FileFaultError

if TYPE_CHECKING:
    from pypcd4 import MetaData

_SIZES = struct.Struct("<II")
# LZF's longest reference gives 264 bytes for 3.
_MOST_EXPANSION = 88


def read_pcd(data: bytes) -> Shape:
    header, body = split_header(data, b"data") or (data, None)
    lines = Lines(header)
    facts, record = _header(lines)
    check_count(facts.points)
    if body is None:
        # As doubles, whatever the header says: map coordinates have more digits than a float.
        records = lines.records(lines.take(facts.points, "points"), record.names or ())
        lines.end()
    elif facts.data == "binary":
        if (fitting := len(body) // record.itemsize) < facts.points:
            raise cut_short(f"{fitting:,} of {facts.points:,} points")
        records = np.frombuffer(body, record, facts.points)
    else:
        records = _decompressed(facts, body, facts.points * record.itemsize)
    cloud = from_fields(records)
    if facts.height <= 1:
        return cloud
    # A depth image marks the pixels that saw nothing with NaN.
    seen = ~np.isnan(cloud.points).all(axis=1)
    return Shape(cloud.points[seen], None if cloud.normals is None else cloud.normals[seen])


def _header(lines: Lines) -> tuple["MetaData", np.dtype]:
    from pypcd4 import MetaData

    entries: dict[str, list[str]] = {}
    for line in lines:
        keyword, *values = line.split() or [""]
        entries[keyword.upper()] = values
        if "DATA" in entries or len(entries) > len(MetaData.model_fields):
            break
    if "DATA" not in entries:
        raise FileFaultError("its header has no line `DATA`: it is cut short, or not a PCD file")
    # Older versions differ only in what they may leave out.
    entries.pop("VERSION", None)
    entries.setdefault("COUNT", ["1"] * len(entries.get("FIELDS", ())))
    entries.setdefault("WIDTH", entries.get("POINTS", []))
    try:
        facts = MetaData.parse_header([" ".join([key, *values]) for key, values in entries.items()])
        if not 0 < sum(facts.count) <= MOST_COLUMNS or not facts.fields:
            raise ValueError
        return facts, facts.build_dtype()
    except (ValueError, IndexError, KeyError):
        raise FileFaultError(
            "its header's FIELDS, SIZE, TYPE, COUNT, POINTS and DATA are incomplete or disagree"
        ) from None


def _decompressed(facts: "MetaData", body: memoryview, size: int) -> NDArray[Any]:
    from pypcd4 import PointCloud

    if len(body) < _SIZES.size:
        raise cut_short("no data after its header")
    packed, unpacked = _SIZES.unpack_from(body)
    if len(body) - _SIZES.size < packed:
        raise cut_short(f"{len(body) - _SIZES.size:,} of {packed:,} compressed bytes")
    damaged = FileFaultError("its compressed data is damaged, or is not what its header declares")
    if unpacked != size or size > min(_MOST_EXPANSION * packed, MOST_FILE_BYTES):
        raise damaged
    try:
        stream: Any = BytesIO(facts.compose_header().encode() + body)
        return PointCloud.from_fileobj(stream).pc_data
    except (ValueError, TypeError, RuntimeError):
        raise damaged from None
