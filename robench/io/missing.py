"""Leaving out the points at which a scanner measured nothing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from robench.io.files import BadFileError
from robench.io.shape import Shape

# Products of four coordinates, as in a squared area, must still fit a double.
_MAX_COORDINATE = 1e60
_NEIGHBOURS = 256


def without_missing_returns(shape: Shape) -> Shape:
    """The shape with only measured, finite points. A mesh keeps all its vertices.

    Scanners store a missing return as (0, 0, 0), or with a NaN or infinite coordinate.
    """
    points = shape.points
    x, y, z = points.T
    missing = ~(np.isfinite(x) & np.isfinite(y) & np.isfinite(z))
    if shape.triangles is not None and missing.any():
        raise BadFileError(
            f"vertex {missing.argmax() + 1} has a NaN or infinite coordinate; repair the mesh"
        )
    zero = (x == 0) & (y == 0) & (z == 0)
    if shape.triangles is None and zero.any():
        others = points[~(missing | zero)].astype(np.float64)
        if not len(others) or not _is_origin_real(int(zero.sum()), others):
            missing |= zero
    if missing.all():
        raise BadFileError(
            "all its points are missing returns, NaN or (0, 0, 0); remove that cloud"
        )
    shape = shape.take(~missing) if missing.any() else shape
    if max(-float(shape.points.min()), float(shape.points.max())) > _MAX_COORDINATE:
        raise BadFileError(f"it has coordinates past {_MAX_COORDINATE:g}, so it is damaged")
    return shape


@np.errstate(over="ignore")
def _is_origin_real(copies: int, others: NDArray[Any]) -> bool:
    """Whether the points at (0, 0, 0) belong to the object, as a corner of a CAD model does.

    Then the origin is near the other points, and is not stored far more often than they are.
    """
    low, high = others.min(axis=0), others.max(axis=0)
    if np.linalg.norm(np.clip(0, low, high)) > np.linalg.norm(high - low):
        return False
    if copies == 1:
        return True
    count = min(_NEIGHBOURS, len(others))
    nearest = others[np.argpartition(np.einsum("ni,ni->n", others, others), count - 1)[:count]]
    # A CAD export may repeat every vertex. This is the mean number of copies of a nearby point.
    repeats = np.unique(nearest, axis=0, return_counts=True)[1]
    mean_repeats = np.square(repeats).sum() / count
    return bool(mean_repeats >= 1.5 and copies <= 3 * repeats.max())
