"""Kernels for neighbours and sampling. Ties go to the lowest index, and NaN is farthest.

`count` queries search `size` points, which are padded to `SIZE`. A program takes `ROWS` queries of
one cloud, and writes `k` indices for each.
"""

# Triton compiles annotations too, and knows only its own.
# ruff: noqa: ANN001, ANN201, ANN202
# mypy: allow-untyped-defs

import triton
import triton.language as tl

_INFINITY = tl.constexpr(float("inf"))
_LARGEST = tl.constexpr(3.0e38)


@triton.jit
def _queries(count, ROWS: tl.constexpr):
    """This program's cloud, its queries' rows among all clouds', and which of those exist."""
    programs = tl.cdiv(count, ROWS)
    cloud = (tl.program_id(0) // programs).to(tl.int64)
    rows = tl.program_id(0) % programs * ROWS + tl.arange(0, ROWS)
    return cloud, cloud * count + rows, rows < count


@triton.jit
def _load(points, rows, exist):
    at = points + 3 * rows
    return tl.load(at, exist, 0.0), tl.load(at + 1, exist, 0.0), tl.load(at + 2, exist, 0.0)


@triton.jit
def _squared_distances(queries, points, count, size, ROWS: tl.constexpr, SIZE: tl.constexpr):
    cloud, rows, exist = _queries(count, ROWS)
    columns = tl.arange(0, SIZE)
    x, y, z = _load(points, cloud * size + columns, columns < size)
    u, v, w = _load(queries, rows, exist)
    dx, dy, dz = u[:, None] - x[None, :], v[:, None] - y[None, :], w[:, None] - z[None, :]
    return dx * dx + dy * dy + dz * dz


@triton.jit
def _select(scores, out, count, size, k, ROWS: tl.constexpr, SIZE: tl.constexpr):
    """Write the `k` lowest scores' indices. Only padding and chosen points are infinite."""
    _, rows, exist = _queries(count, ROWS)
    columns = tl.arange(0, SIZE)[None, :]
    scores = tl.where(columns < size, tl.where(scores < _LARGEST, scores, _LARGEST), _INFINITY)
    for rank in range(k):
        chosen = tl.argmin(scores, 1)
        tl.store(out + rows * k + rank, chosen, exist)
        scores = tl.where(columns == chosen[:, None], _INFINITY, scores)


@triton.jit
def knn(queries, points, out, count, size, k, ROWS: tl.constexpr, SIZE: tl.constexpr):
    scores = _squared_distances(queries, points, count, size, ROWS, SIZE)
    _select(scores, out, count, size, k, ROWS, SIZE)


@triton.jit
def smallest(ranks, points, out, count, size, k, ROWS: tl.constexpr, SIZE: tl.constexpr):
    """`knn` from precomputed `ranks` `[B, count, size]`. It does not read the points."""
    _, rows, exist = _queries(count, ROWS)
    columns = tl.arange(0, SIZE)[None, :]
    scores = tl.load(ranks + rows[:, None] * size + columns, exist[:, None] & (columns < size), 0.0)
    _select(scores, out, count, size, k, ROWS, SIZE)


@triton.jit
def ball_query(
    centres, points, out, count, size, k, limit,
    ROWS: tl.constexpr, SIZE: tl.constexpr, SLOTS: tl.constexpr,
):  # fmt: skip
    """`limit` is the squared radius, and `SLOTS` is `k`, padded."""
    _, rows, exist = _queries(count, ROWS)
    columns, slots = tl.arange(0, SIZE)[None, :], tl.arange(0, SLOTS)[None, :]
    distances = _squared_distances(centres, points, count, size, ROWS, SIZE)
    inside = (distances <= limit) & (columns < size)
    ranks, members = tl.cumsum(inside.to(tl.int32), 1), out + rows[:, None] * k
    tl.store(members + ranks - 1, columns, exist[:, None] & inside & (ranks <= k))
    first = tl.min(tl.where(inside, columns, size), 1) % size
    unfilled = (slots >= tl.max(ranks, 1)[:, None]) & (slots < k)
    tl.store(members + slots, first[:, None], exist[:, None] & unfilled)


@triton.jit
def farthest_points(points, out, size, count, SIZE: tl.constexpr):
    """`out` starts as zeros. A program takes a cloud."""
    cloud, columns = tl.program_id(0).to(tl.int64), tl.arange(0, SIZE)
    own = points + 3 * cloud * size
    x, y, z = _load(own, columns, columns < size)
    min_distances, latest = tl.where(columns < size, _INFINITY, -1.0), 0
    for step in range(1, count):
        at = own + 3 * latest
        dx, dy, dz = x - tl.load(at), y - tl.load(at + 1), z - tl.load(at + 2)
        distances = dx * dx + dy * dy + dz * dz
        min_distances = tl.where(distances < min_distances, distances, min_distances)
        latest = tl.argmax(min_distances, 0).to(tl.int32)
        tl.store(out + cloud * count + step, latest)
