"""Neighbours and samples from k-d trees, for clouds on which brute force is slower."""

import numpy as np
import torch

from robench.ops.cpu import threads
from robench.ops.cpu.arrays import empty, panels
from robench.ops.cpu.kernels import Array, leaves
from robench.ops.cpu.kernels.lanes import LANES


def knn(queries: Array, axes: Array, out: Array) -> None:
    """Fill `out` `[B, Q, k]`, and overwrite `axes`."""
    order, boxes = _build(axes)
    threads.run(
        leaves.knn,
        out.shape[0] * out.shape[1],
        *(queries, axes, order, boxes, out),
        scratch=lambda: (empty(LANES), empty(boxes.shape[3]), np.empty(out.shape[2], np.int64)),
    )


def farthest_points(points: Array, axes: Array, out: Array) -> None:
    """Fill `out` `[B, count]`, and overwrite `axes`. The points must be finite."""
    order, boxes = _build(axes)
    threads.run(
        leaves.farthest_points,
        len(out),
        *(points, axes, order, boxes, out),
        scratch=lambda: (empty(axes.shape[2]), empty(boxes.shape[3])),
    )


def scipy_knn(queries: Array, points: Array, out: Array) -> None:
    """Fill `out` `[B, Q, k]` from SciPy's full tree. All values must be finite."""
    from scipy.spatial import KDTree  # It is slow to import.

    for cloud_queries, cloud, found in zip(queries, points, out, strict=True):
        tree = KDTree(cloud, balanced_tree=False)
        _, index = tree.query(cloud_queries, found.shape[1], workers=torch.get_num_threads())
        found[:] = index.reshape(found.shape)


def _build(axes: Array) -> tuple[Array, Array]:
    clouds, _, length = axes.shape
    order = np.empty((clouds, length), np.int32)
    boxes = np.full((clouds, 2, 3, panels(length // LANES) * LANES), np.inf, np.float32)

    def scratch() -> tuple[Array, ...]:
        return empty(length), np.empty((2, length), np.int32), np.empty(leaves.BINS + 1, np.int32)

    threads.run(leaves.build, clouds, axes, order, boxes, scratch=scratch)
    return order, boxes
