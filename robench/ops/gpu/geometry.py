"""The GPU kernels of the geometric operators."""

from typing import Any

import torch
import triton
from torch import Tensor

from robench import ops
from robench.ops.geometry import distance_scores, query_chunks
from robench.ops.gpu.kernels import geometry as kernels
from robench.ops.gpu.launch import launch
from robench.ops.supported import is_xyz, supports_ball_query, supports_knn

# A program holds a whole cloud in registers, and `knn` passes over it once for each neighbour.
_MAX_POINTS, _MAX_NEIGHBOURS = 16384, 64
_TILE = 4096


@ops.knn.register("gpu")
def knn(queries: Tensor, points: Tensor, k: int) -> Tensor | None:
    if not supports_knn(queries, points, k) or points.shape[1] > _MAX_POINTS or k > _MAX_NEIGHBOURS:
        return None
    k = min(k, points.shape[1])
    if is_xyz(points):
        return _for_each_query(kernels.knn, queries, points, k)
    points = points.detach()
    found = [
        _for_each_query(kernels.smallest, distance_scores(chunk, points), points, k)
        for chunk in query_chunks(queries.detach(), points)
    ]
    return torch.cat(found, dim=1)


@ops.ball_query.register("gpu")
def ball_query(centres: Tensor, points: Tensor, radius: float, k: int) -> Tensor | None:
    if not supports_ball_query(centres, points, radius, k) or max(points.shape[1], k) > _MAX_POINTS:
        return None
    limit, slots = float(radius * radius), triton.next_power_of_2(k)
    return _for_each_query(kernels.ball_query, centres, points, k, limit=limit, SLOTS=slots)


@ops.farthest_points.register("gpu")
def farthest_points(points: Tensor, count: int) -> Tensor | None:
    if not is_xyz(points) or points.shape[1] > _MAX_POINTS or count < 1:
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
    """Without FMA, products round as in the reference operator, so the same points are chosen."""
    padded = max(64, triton.next_power_of_2(size))
    return {"SIZE": padded, "num_warps": max(4, padded // 1024), "enable_fp_fusion": False}
