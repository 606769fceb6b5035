"""Tuned forms of the geometric operators. Each returns None for what its kernels do not cover."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, from_numpy
from torch.autograd import Function
from torch.autograd.function import once_differentiable

from robench.ops.tuned import threads
from robench.ops.tuned.arrays import array, blocks, empty, padded, panels, tile_scratch
from robench.ops.tuned.kernels import Array, geometry
from robench.ops.tuned.kernels.lanes import LANES
from robench.ops.tuned.kernels.tiles import ROWS

# Beyond these a squared length, or its inverse, leaves the range of float32.
_SHORTEST, _LONGEST = 1e-18, 1e18


def knn(queries: Tensor, points: Tensor, k: int) -> Tensor | None:
    if not _alike(queries, points) or points.shape[2] < 3:
        return None
    clouds, size, channels = points.shape
    if not 1 <= (k := min(k, size)) <= LANES:
        return None
    out, length = empty(*queries.shape[:2], k, dtype=np.int64), panels(size) * LANES

    def scratch() -> tuple[Array, ...]:
        return empty(length), empty(length + LANES), np.empty(length, np.int64)

    if channels > 3:
        points, tiles = points.detach(), tile_scratch(channels, size)
        norms = padded(points.square().sum(dim=2) / 2, math.inf).unflatten(1, (-1, LANES))
        threads.run(
            geometry.feature_knn,
            clouds * -(-queries.shape[1] // ROWS),
            *(array(queries), blocks(points.mT), array(norms), out),
            scratch=lambda: scratch() + tiles(),
        )
        return from_numpy(out)
    tasks, args = clouds * queries.shape[1], (array(queries), _axes(points), out)
    if k == 1:
        threads.run(geometry.nearest, tasks, *args, scratch=lambda: (empty(length),))
    else:
        threads.run(geometry.knn, tasks, *args, scratch=scratch)
    return from_numpy(out)


def farthest_points(points: Tensor, count: int) -> Tensor | None:
    if not _in_space(points) or count < 1:
        return None
    gaps = padded(points.new_full(points.shape[:2], math.inf), -1)
    out = empty(len(points), count, dtype=np.int64)
    threads.run(geometry.farthest_points, len(out), array(points), _axes(points), array(gaps), out)
    return from_numpy(out)


def ball_query(centres: Tensor, points: Tensor, radius: float, k: int) -> Tensor | None:
    if not _alike(centres, points) or not _in_space(points) or k < 1 or not abs(radius) < _LONGEST:
        return None
    out = empty(*centres.shape[:2], k, dtype=np.int64)
    tasks, limit = out.size // k, float(radius * radius)
    threads.run(geometry.ball_query, tasks, array(centres), _axes(points), limit, out)
    return from_numpy(out)


def density(points: Tensor, bandwidth: float) -> Tensor | None:
    if not _in_space(points) or isinstance(bandwidth, Tensor):
        return None
    return _Density.apply(points, float(bandwidth)) if _SHORTEST < bandwidth < _LONGEST else None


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
            geometry.gaussian_pulls,
            grad.numel(),
            *(array(points), axes, ctx.rate, array(padded(grad)), out),
            scratch=lambda: (empty(axes.shape[2]),),
        )
        return from_numpy(out) / (points.shape[1] * ctx.variance), None


def _axes(points: Tensor) -> Array:
    return array(padded(points.detach().mT, torch.inf))


def _in_space(points: Tensor) -> bool:
    return points.ndim == 3 and points.shape[2] == 3


def _alike(queries: Tensor, points: Tensor) -> bool:
    return queries.ndim == points.ndim == 3 and queries.shape[::2] == points.shape[::2]
