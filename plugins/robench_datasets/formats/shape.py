"""What a reader returns, and the checks that all formats share."""

from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robench_datasets.common import MOST_POINTS_IN_A_FILE
from robench_datasets.sources.places import FileFaultError

XYZ = ("x", "y", "z")
NORMAL_NAMES = (("nx", "ny", "nz"), ("normal_x", "normal_y", "normal_z"))
# Products of four coordinates, as in a squared area, must still fit a double.
_LARGEST_COORDINATE = 1e60


class Shape(NamedTuple):
    """A cloud, or with `triangles` a mesh, in the file's own units and precision."""

    points: NDArray[Any]
    normals: NDArray[Any] | None = None
    triangles: NDArray[np.int64] | None = None
    parts: NDArray[np.int64] | None = None


class Triangles:
    """Polygons, cut into fans as they are added."""

    def __init__(self) -> None:
        self._corners = array("q")

    def add(self, polygon: Sequence[int]) -> None:
        for last in range(2, len(polygon)):
            self._corners.extend((polygon[0], polygon[last - 1], polygon[last]))
        if len(self._corners) > 3 * MOST_POINTS_IN_A_FILE:
            check_count(len(self._corners) // 3, "triangles")

    def array(self) -> NDArray[np.int64] | None:
        return np.asarray(self._corners, np.int64).reshape(-1, 3) if self._corners else None


def check_count(count: int, what: str = "points") -> None:
    if count < 0:
        raise FileFaultError(f"its header declares {count} {what}; write the file again")
    if count > MOST_POINTS_IN_A_FILE:
        raise FileFaultError(
            f"{count:,} {what} are past the limit of {MOST_POINTS_IN_A_FILE:,} a file; thin it out"
        )


def cut_short(what: str) -> FileFaultError:
    return FileFaultError(f"the file is cut short ({what}); fetch or write it again")


def from_fields(records: NDArray[Any]) -> Shape:
    """The cloud in an array with the fields x, y and z."""
    fields = {
        name.lower(): records[name]
        for name in records.dtype.names or ()
        if records.dtype[name].kind in "iuf"
    }
    points, *normals = (
        np.column_stack([fields[name] for name in names]) if fields.keys() >= set(names) else None
        for names in (XYZ, *NORMAL_NAMES)
    )
    if points is None:
        raise FileFaultError(f"it has no x, y and z, only {', '.join(fields) or 'other data'}")
    return Shape(points, next((found for found in normals if found is not None), None))


def are_normals(vectors: NDArray[Any]) -> bool:
    """Whether unnamed columns are normals and not colours: nearly all rows have length 1."""
    if vectors.shape[-1] != 3 or not vectors.size:
        return False
    return bool(np.mean(np.abs(np.linalg.norm(vectors, axis=-1) - 1) < 0.01) >= 0.9)


def checked(shape: Shape) -> Shape:
    points, triangles = shape.points, shape.triangles
    if not len(points):
        raise FileFaultError("it has no points; fetch or write it again")
    if not (finite := np.isfinite(points).all(axis=1)).all():
        raise FileFaultError(
            f"point {finite.argmin() + 1} has a NaN or infinite coordinate; remove such points"
        )
    if max(-float(points.min()), float(points.max())) > _LARGEST_COORDINATE:
        raise FileFaultError(f"it has coordinates past {_LARGEST_COORDINATE:g}, so it is damaged")
    if triangles is not None and not 0 <= triangles.min() <= triangles.max() < len(points):
        raise FileFaultError(f"a face names a vertex that is not among its {len(points):,}")
    return shape
