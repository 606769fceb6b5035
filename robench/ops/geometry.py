"""Reference operators for neighbours, sampling and density. Indices have no gradient."""

from collections.abc import Iterator

import torch
from torch import Tensor

from robench.ops.dispatch import Operator

__all__ = ["ball_query", "density", "farthest_points", "gather", "knn", "nearest"]

_PAIRS_PER_CHUNK = {"cpu": 1 << 20}
_PAIRS_PER_CHUNK_ON_GPU = 1 << 26


@Operator
def gather(values: Tensor, index: Tensor) -> Tensor:
    """Rows of each cloud: `[B, N, C]` and `[B, ...]` give `[B, ..., C]`."""
    channels = values.shape[2]
    rows = values.gather(1, index.flatten(1)[..., None].expand(-1, -1, channels))
    return rows.view(*index.shape, channels)


@Operator
def knn(queries: Tensor, points: Tensor, k: int) -> Tensor:
    """The `k` points `[B, N, C]` nearest to each query `[B, Q, C]`: `[B, Q, min(k, N)]`.

    The nearest comes first, so a point finds itself. Distances come from exact differences when
    `C` is at most 3, and from a matrix product otherwise.
    """
    queries, points = queries.detach(), points.detach()
    measure = _squared_distances if points.shape[2] <= 3 else distance_scores
    k = min(k, points.shape[1])
    found = [
        measure(chunk, points).topk(k, largest=False)[1] for chunk in query_chunks(queries, points)
    ]
    return torch.cat(found, dim=1)


@Operator
def nearest(queries: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """Each query's squared distance to its nearest point, and that point's index: both `[B, Q]`.

    The distance is differentiable in the queries `[B, Q, 3]` and the points `[B, N, 3]`.
    """
    index = knn(queries, points, 1)[..., 0]
    return (queries - gather(points, index)).square().sum(dim=2), index


@Operator
def farthest_points(points: Tensor, count: int) -> Tensor:
    """Farthest-point sampling from point 0: `[B, N, 3]` gives `[B, count]`.

    Once every distinct point is taken, point 0 repeats.
    """
    points = points.detach()
    chosen = points.new_zeros(len(points), count, dtype=torch.int64)
    min_distances = torch.full_like(points[..., 0], torch.inf)
    for step in range(1, count):
        latest = gather.plain(points, chosen[:, step - 1 : step])
        min_distances = torch.minimum(min_distances, _squared_distances(latest, points)[:, 0])
        chosen[:, step] = min_distances.argmax(dim=1)
    return chosen


@Operator
def ball_query(centres: Tensor, points: Tensor, radius: float, k: int) -> Tensor:
    """The first `k` points `[B, N, 3]` within `radius` of each centre `[B, S, 3]`: `[B, S, k]`.

    A short group is padded with its first point, and an empty one with point 0.
    """
    size = points.shape[1]
    ranks = torch.arange(1, k + 1, dtype=torch.int32, device=points.device)
    groups = []
    for chunk in query_chunks(centres.detach(), points):
        inside = _squared_distances(chunk, points.detach()) <= radius * radius
        running = inside.cumsum(dim=2, dtype=torch.int32)
        found = torch.searchsorted(running, ranks.repeat(*chunk.shape[:2], 1))
        groups.append(torch.where(found < size, found, found[..., :1] % size))
    return torch.cat(groups, dim=1)


@Operator
def density(points: Tensor, bandwidth: float) -> Tensor:
    """The mean of `exp(-d^2 / (2 bandwidth^2))` from each point to all: `[B, N, 3]` to `[B, N]`."""
    exponents = (
        _squared_distances(chunk, points) * (-0.5 / bandwidth**2)
        for chunk in query_chunks(points, points)
    )
    # Smaller terms vanish in the sum, and would be slow subnormal numbers.
    return torch.cat([exponent.clamp(min=-60).exp().mean(dim=2) for exponent in exponents], dim=1)


def query_chunks(queries: Tensor, points: Tensor) -> Iterator[Tensor]:
    """The queries, in chunks whose distances to all points take bounded memory."""
    pairs = _PAIRS_PER_CHUNK.get(points.device.type, _PAIRS_PER_CHUNK_ON_GPU)
    yield from queries.split(max(1, pairs // max(1, len(points) * points.shape[1])), dim=1)


def _squared_distances(queries: Tensor, points: Tensor) -> Tensor:
    first, *others = (
        (along[:, :, None] - others.contiguous()[:, None]).square()
        for along, others in zip(queries.unbind(2), points.unbind(2), strict=True)
    )
    return sum(others, first)


def distance_scores(queries: Tensor, points: Tensor) -> Tensor:
    """Squared distances minus each query's squared norm, which does not change their order."""
    return torch.baddbmm(points.square().sum(dim=2)[:, None], queries, points.mT, alpha=-2)
