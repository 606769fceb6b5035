"""Triangulating the polygons of a mesh."""

from typing import Any

import mapbox_earcut
import numpy as np
from numpy.typing import ArrayLike, NDArray

from robench.io.shape import check_count, check_indices

# A triangle that faces backwards by less than this share of its polygon's area is rounding error.
_TOLERANCE = 1e-6
# Bounds the memory of the temporary arrays.
_POLYGONS_AT_ONCE = 2**16


def triangulate(points: NDArray[Any], corners: ArrayLike, sizes: ArrayLike) -> NDArray[np.int64]:
    """The triangles `[T, 3]` that cover the polygons, in the same order and facing the same way.

    Args:
        points: The vertices `[N, 3]`.
        corners: The vertex indices of all polygons, one polygon after another.
        sizes: The number of corners of each polygon.
    """
    corners, sizes = np.asarray(corners, np.int64).reshape(-1), np.asarray(sizes, np.int64)
    check_count(int((sizes - 2).clip(0).sum()), "triangles")
    check_indices(corners, len(points))
    if (sizes == 3).all():
        return corners.reshape(-1, 3)
    starts, counts = sizes.cumsum() - sizes, (sizes - 2).clip(0)
    first_triangles = counts.cumsum() - counts
    triangles = np.empty((counts.sum(), 3), np.int64)
    for size in np.unique(sizes[sizes >= 3]).tolist():
        same_size = np.flatnonzero(sizes == size)
        for start in range(0, len(same_size), _POLYGONS_AT_ONCE):
            rows = same_size[start : start + _POLYGONS_AT_ONCE, None]
            polygons = corners[starts[rows] + np.arange(size)]
            triangles[first_triangles[rows] + np.arange(size - 2)] = _triangulate_same_size(
                points, polygons
            )
    return triangles


def _triangulate_same_size(points: NDArray[Any], polygons: NDArray[np.int64]) -> NDArray[np.int64]:
    """Triangles `[P, size - 2, 3]` for polygons `[P, size]`.

    A fan from the first corner covers a polygon exactly unless one of its triangles faces
    backwards. Only such polygons go to earcut, which takes one at a time.
    """
    size = polygons.shape[1]
    triangles = polygons[:, [(0, last - 1, last) for last in range(2, size)]]
    edges = points[polygons].astype(np.float64) - points[polygons[:, :1]]
    fan_normals = np.cross(edges[:, 1:-1], edges[:, 2:])
    normals = fan_normals.sum(axis=1)
    facing = np.einsum("pti,pi->pt", fan_normals, normals)
    concave = np.flatnonzero(facing.min(axis=1) < -_TOLERANCE * facing.sum(axis=1))

    # Seen along its normal, each polygon runs anticlockwise, even if it is not quite planar.
    normals = normals[concave] / np.linalg.norm(normals[concave], axis=1, keepdims=True)
    across = np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)])
    outlines = edges[concave] @ np.stack([across, np.cross(normals, across)], axis=2)
    # Earcut skips repeated and collinear corners. Their triangles stay (0, 0, 0), without area.
    ears = np.zeros((len(concave), 3 * (size - 2)), np.int64)
    ring_ends = np.array([size], np.uint32)
    for row, outline in enumerate(outlines):
        found = mapbox_earcut.triangulate_float64(outline, ring_ends)
        ears[row, : len(found)] = found
    chosen = np.take_along_axis(polygons[concave], ears, axis=1)
    triangles[concave] = chosen.reshape(-1, size - 2, 3)
    return triangles
