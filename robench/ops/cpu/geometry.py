"""The CPU kernels of the geometric operators, and the choice between brute force and a tree."""

import math
from typing import Any

import numpy as np
from torch import Tensor, from_numpy
from torch.autograd import Function
from torch.autograd.function import once_differentiable

from robench import ops
from robench.ops.cpu import threads, trees
from robench.ops.cpu.arrays import array, blocks, empty, padded, panels, tile_scratch
from robench.ops.cpu.kernels import Array, geometry
from robench.ops.cpu.kernels.lanes import LANES
from robench.ops.cpu.kernels.tiles import ROWS
from robench.ops.supported import MAX_LENGTH, MIN_LENGTH, is_xyz, supports_ball_query, supports_knn

# From these counts on, building a k-d tree is faster than brute force.
_TREE_QUERIES, _TREE_SAMPLES, _TREE_POINTS = 128, 256, 1536
# From these sizes on SciPy's tree is faster: than the kernels, and for k > 64 than the reference.
_SCIPY_POINTS, _SCIPY_POINTS_FOR_MANY = 150_000, 512


@ops.knn.register("cpu")
def knn(queries: Tensor, points: Tensor, k: int) -> Tensor | None:
    if not supports_knn(queries, points, k):
        return None
    size, k = points.shape[1], min(k, points.shape[1])
    out = empty(*queries.shape[:2], k, dtype=np.int64)
    use_tree = is_xyz(points) and queries.shape[1] >= _TREE_QUERIES
    use_scipy = size >= (_SCIPY_POINTS if k <= LANES else _SCIPY_POINTS_FOR_MANY)
    if use_tree and use_scipy and _finite(queries) and _finite(points):
        trees.scipy_knn(array(queries), array(points), out)
    elif k > LANES:
        return None
    elif use_tree and 2 * k * k <= size:
        trees.knn(array(queries), _axes(points), out)
    else:
        _brute_force_knn(queries, points.detach(), out)
    return from_numpy(out)


def _brute_force_knn(queries: Tensor, points: Tensor, out: Array) -> None:
    clouds, size, channels = points.shape
    length = panels(size) * LANES

    def scratch() -> tuple[Array, ...]:
        return empty(length), empty(length + LANES), np.empty(length, np.int64)

    if channels == 3:
        tasks = clouds * queries.shape[1]
        threads.run(geometry.knn, tasks, array(queries), _axes(points), out, scratch=scratch)
        return
    tiles = tile_scratch(channels, size)
    norms = padded(points.square().sum(dim=2) / 2, math.inf).unflatten(1, (-1, LANES))
    threads.run(
        geometry.feature_knn,
        clouds * -(-queries.shape[1] // ROWS),
        *(array(queries), blocks(points.mT), array(norms), out),
        scratch=lambda: scratch() + tiles(),
    )


@ops.farthest_points.register("cpu")
def farthest_points(points: Tensor, count: int) -> Tensor | None:
    if not is_xyz(points) or count < 1:
        return None
    out, axes = empty(len(points), count, dtype=np.int64), _axes(points)
    if points.shape[1] >= _TREE_POINTS and count >= _TREE_SAMPLES and _finite(points):
        trees.farthest_points(array(points), axes, out)
    else:
        min_distances = np.full_like(axes[:, 0], np.inf, order="C")
        min_distances[:, points.shape[1] :] = -1
        threads.run(geometry.farthest_points, len(out), array(points), axes, min_distances, out)
    return from_numpy(out)


@ops.ball_query.register("cpu")
def ball_query(centres: Tensor, points: Tensor, radius: float, k: int) -> Tensor | None:
    if not supports_ball_query(centres, points, radius, k):
        return None
    out = empty(*centres.shape[:2], k, dtype=np.int64)
    tasks, limit = out.size // k, float(radius * radius)
    threads.run(geometry.ball_query, tasks, array(centres), _axes(points), limit, out)
    return from_numpy(out)


@ops.density.register("cpu")
def density(points: Tensor, bandwidth: float) -> Tensor | None:
    if not is_xyz(points) or isinstance(bandwidth, Tensor):
        return None
    return _Density.apply(points, float(bandwidth)) if MIN_LENGTH < bandwidth < MAX_LENGTH else None


class _Density(Function):
    @staticmethod
    def forward(ctx: Any, points: Tensor, bandwidth: float) -> Tensor:
        ctx.save_for_backward(points)
        ctx.variance, ctx.rate = bandwidth**2, -0.5 / bandwidth**2 / math.log(2)
        out = empty(*points.shape[:2])
        threads.run(geometry.gaussian_sums, out.size, array(points), _axes(points), ctx.rate, out)
        return from_numpy(out) / points.shape[1]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        (points,) = ctx.saved_tensors
        axes, out = _axes(points), empty(*points.shape)
        threads.run(
            geometry.gaussian_sums_backward,
            grad.numel(),
            *(array(points), axes, ctx.rate, array(padded(grad)), out),
            scratch=lambda: (empty(axes.shape[2]),),
        )
        return from_numpy(out) / (points.shape[1] * ctx.variance), None


def _axes(points: Tensor) -> Array:
    """A copy of the coordinates, axis by axis, padded with infinity."""
    clouds, size, _ = points.shape
    axes = empty(clouds, 3, panels(size) * LANES)
    axes[..., :size], axes[..., size:] = points.numpy(force=True).swapaxes(1, 2), np.inf
    return axes


def _finite(points: Tensor) -> bool:
    """Whether the points and their squared distances are finite."""
    return bool(np.abs(points.numpy(force=True)).max() < MAX_LENGTH)
