"""Centring clouds, and scaling them to the unit sphere."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# This is three times the error in a radius that rounding to int8 causes.
_TOLERANCE = 0.02


def is_normalised(points: NDArray[Any]) -> NDArray[np.bool_]:
    """Which clouds have their mean at the origin and their farthest point at radius 1."""
    offsets = _lengths(np.einsum("bni->bi", points) / points.shape[1])
    radii = _lengths(points).max(axis=1)
    return np.asarray((offsets <= _TOLERANCE) & is_unit(radii))


def is_unit(radius: Any) -> Any:
    return abs(radius - 1) <= _TOLERANCE


def normalised(cloud: NDArray[Any]) -> tuple[NDArray[np.float64], float]:
    """One cloud, centred and scaled, and its radius before: 0 if its points all coincide."""
    centred = cloud.astype(np.float64) - cloud[0]
    centred -= centred.mean(axis=0)
    radius = float(_lengths(centred).max())
    return (centred / radius, radius) if 0 < radius < np.inf else (centred, 0.0)


def unit_normals(normals: NDArray[Any]) -> NDArray[Any] | None:
    """The normals at length 1; None if any has no direction, so that they are estimated."""
    lengths = _lengths(normals)[..., None]
    return normals / lengths if (np.isfinite(lengths) & (lengths > 0)).all() else None


def _lengths(vectors: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.sqrt(np.einsum("...i,...i->...", vectors, vectors)))
