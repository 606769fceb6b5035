"""Triton forms of the geometric operators. Each returns None for what it does not cover."""

from typing import Any

import torch
import triton
from torch import Tensor

from robench.ops.coverage import fits_balls, fits_knn, in_space
from robench.ops.geometry import distance_ranks, parts
from robench.ops.gpu.kernels import geometry as kernels
from robench.ops.gpu.launch import launch

# A program holds a whole cloud in registers, and `knn` passes over it once for each neighbour.
_MOST_POINTS, _MOST_NEIGHBOURS = 16384, 64
_TILE = 4096


def knn(queries: Tensor, points: Tensor, k: int) -> Tensor | None:
    if not fits_knn(queries, points, k) or points.shape[1] > _MOST_POINTS or k > _MOST_NEIGHBOURS:
        return None
    k = min(k, points.shape[1])
    if in_space(points):
        return _for_each_query(kernels.knn, queries, points, k)
    points = points.detach()
    found = [
        _for_each_query(kernels.smallest, distance_ranks(part, points), points, k)
        for part in parts(queries.detach(), points)
    ]
    return torch.cat(found, dim=1)


def ball_query(centres: Tensor, points: Tensor, radius: float, k: int) -> Tensor | None:
    if not fits_balls(centres, points, radius, k) or max(points.shape[1], k) > _MOST_POINTS:
        return None
    limit, places = float(radius * radius), triton.next_power_of_2(k)
    return _for_each_query(kernels.ball_query, centres, points, k, limit=limit, PLACES=places)


def farthest_points(points: Tensor, count: int) -> Tensor | None:
    if not in_space(points) or points.shape[1] > _MOST_POINTS or count < 1:
        return None
    size, out = points.shape[1], points.new_zeros(len(points), count, dtype=torch.int64)
    launch(kernels.farthest_points, (len(out),), points, out, size, count, **_settings(size))
    return out


def _for_each_query(kernel: Any, queries: Tensor, points: Tensor, k: int, **more: Any) -> Tensor:
    (clouds, count, _), size = queries.shape, points.shape[1]
    out, settings = queries.new_empty(clouds, count, k, dtype=torch.int64), _settings(size)
    rows = max(1, _TILE // settings["SIZE"])
    grid = (clouds * triton.cdiv(count, rows),)
    launch(kernel, grid, queries, points, out, count, size, k, ROWS=rows, **settings, **more)
    return out


def _settings(size: int) -> dict[str, Any]:
    """Unfused products round as the plain form's do, so the same points are chosen."""
    padded = max(64, triton.next_power_of_2(size))
    return {"SIZE": padded, "num_warps": max(4, padded // 1024), "enable_fp_fusion": False}
