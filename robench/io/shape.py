"""What a reader returns, and the checks that all formats share."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robench.io.files import BadFileError

XYZ = ("x", "y", "z")
NORMAL_NAMES = (("nx", "ny", "nz"), ("normal_x", "normal_y", "normal_z"))
# The most points or triangles in one file. It is five times the size of a large scan.
MAX_POINTS = 50_000_000


class Shape(NamedTuple):
    """A cloud, or with `triangles` a mesh, in the file's own units and precision."""

    points: NDArray[Any]
    normals: NDArray[Any] | None = None
    triangles: NDArray[np.int64] | None = None
    parts: NDArray[np.int64] | None = None

    def take(self, rows: NDArray[Any]) -> "Shape":
        """Return the cloud of only these rows, with their normals and part labels."""
        normals, parts = (
            None if values is None else values[rows] for values in (self.normals, self.parts)
        )
        return Shape(self.points[rows], normals, parts=parts)


def check_count(count: int, what: str = "points") -> None:
    if count < 0:
        raise BadFileError(f"its header declares {count} {what}; write the file again")
    if count > MAX_POINTS:
        raise BadFileError(
            f"{count:,} {what} are past the limit of {MAX_POINTS:,} a file; subsample it"
        )


def check_indices(indices: NDArray[Any], vertex_count: int) -> None:
    if indices.size and not 0 <= indices.min() <= indices.max() < vertex_count:
        raise BadFileError(f"a face names a vertex that is not among its {vertex_count:,}")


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
        raise BadFileError(f"it has no x, y and z, only {', '.join(fields) or 'other data'}")
    return Shape(points, next((found for found in normals if found is not None), None))


def are_normals(vectors: NDArray[Any]) -> bool:
    """Whether unnamed columns are normals and not colours: nearly all rows have length 1.

    Rows of length 0 or NaN are ignored, as scanners write those where they measured nothing.
    """
    if vectors.shape[-1] != 3:
        return False
    lengths = np.linalg.norm(vectors, axis=-1)
    lengths = lengths[lengths > 0]
    return bool(lengths.size and np.mean(np.abs(lengths - 1) < 0.01) >= 0.9)
