"""Kernels for neighbours, sampling and density.

`axes` `[B, 3, P]` holds each cloud's x, y and z, padded to a multiple of 64 with infinity. NaN
distances count as infinite and ties go to the lowest index, so padding is never chosen.
"""

from typing import Any

import numpy as np

from robench.ops.cpu.kernels import Array, helper, kernel
from robench.ops.cpu.kernels.distances import squared_distances
from robench.ops.cpu.kernels.lanes import (
    LANES,
    broadcast,
    clear_lowest_bit,
    count_bits,
    fill,
    fma,
    load,
    lowest_bit,
    maximum,
    minimum,
    power_of_two,
    reduce_max,
    reduce_sum,
    store,
)
from robench.ops.cpu.kernels.tiles import ROWS, multiply, read


@helper
def _kth_smallest(values: Array, k: int) -> float:
    """Quickselect among the first 64 values, with the candidates as bits."""
    candidates, bound = -1, np.float32(np.inf)
    while candidates:
        pivot = values[lowest_bit(candidates)]
        within = load(values, (0,)) <= fill(pivot)
        if count_bits(within) >= k:
            bound = pivot
            candidates &= load(values, (0,)) < fill(pivot)
        else:
            candidates &= ~within
    return bound  # type: ignore[return-value]


@helper
def _select(scores: Array, minima: Any, kept: Array, indices: Array, out: Array) -> None:
    """The indices of the smallest scores, in order; at most 64 of them.

    The k-th smallest of the lanes' `minima` bounds the k-th score, and few scores are below it.
    """
    k = len(out)
    store(kept, (0,), minima)
    bound, found = fill(_kth_smallest(kept, k)), 0
    for block in range(0, len(scores), LANES):
        bits = load(scores, (block,)) < bound
        while bits:
            indices[found] = block + lowest_bit(bits)
            kept[found] = scores[block + lowest_bit(bits)]
            found, bits = found + 1, clear_lowest_bit(bits)
    store(kept, (found,), fill(np.inf))
    for rank in range(k):
        out[rank] = -1
    for candidate in range(found):
        rank = 0
        for block in range(0, found, LANES):
            rank += count_bits(load(kept, (block,)) < broadcast(kept, (candidate,)))
        while rank < k and out[rank] >= 0:
            rank += 1
        if rank < k:
            out[rank] = indices[candidate]
    for block in range(0, len(scores), LANES):
        bits = load(scores, (block,)) == bound if found < k else 0
        while bits and found < k:
            out[found] = block + lowest_bit(bits)
            found, bits = found + 1, clear_lowest_bit(bits)


@kernel
def knn(
    queries: Array, axes: Array, out: Array, scores: Array, kept: Array, indices: Array,
    start: int, stop: int,
) -> None:  # fmt: skip
    """A task is a query."""
    for task in range(start, stop):
        cloud, query = task // queries.shape[1], task % queries.shape[1]
        minima = fill(np.inf)
        for block in range(0, len(scores), LANES):
            distances = squared_distances(axes[cloud], block, queries[cloud, query])
            distances = minimum(distances, fill(np.inf))
            store(scores, (block,), distances)
            minima = minimum(distances, minima)
        _select(scores, minima, kept, indices, out[cloud, query])


@kernel
def feature_knn(
    queries: Array, weights: Array, norms: Array, out: Array,
    scores: Array, kept: Array, indices: Array, tiles: Array, nonzero: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """`knn` by `|p|^2 / 2 - q.p`, with the points as `weights`. A task is a tile of queries."""
    tasks = (queries.shape[1] + ROWS - 1) // ROWS
    for task in range(start, stop):
        cloud, top = task // tasks, task % tasks * ROWS
        rows = min(ROWS, queries.shape[1] - top)
        read(queries[cloud, top : top + rows], tiles[0])
        for panel in range(weights.shape[2]):
            for row in range(rows):
                store(tiles, (0, panel, row), fill(0) - load(tiles, (0, panel, row)))
                nonzero[0, panel, row] = -1
        for panel in range(weights.shape[1]):
            block, bias = weights[cloud, panel], norms[cloud, panel]
            multiply(tiles[0], nonzero[0], rows, block, bias, tiles[1, panel])
        for row in range(rows):
            minima = fill(np.inf)
            for panel in range(weights.shape[1]):
                values = minimum(load(tiles, (1, panel, row)), fill(np.inf))
                store(scores, (panel * LANES,), values)
                minima = minimum(values, minima)
            _select(scores, minima, kept, indices, out[cloud, top + row])


@kernel
def farthest_points(
    points: Array, axes: Array, min_distances: Array, out: Array, start: int, stop: int
) -> None:
    """`min_distances` `[B, P]` starts infinite, and negative for padding. A task is a cloud."""
    for cloud in range(start, stop):
        latest = out[cloud, 0] = 0
        for step in range(1, out.shape[1]):
            maxima = fill(0)
            for block in range(0, min_distances.shape[1], LANES):
                distances = squared_distances(axes[cloud], block, points[cloud, latest])
                distances = minimum(distances, load(min_distances, (cloud, block)))
                store(min_distances, (cloud, block), distances)
                maxima = maximum(distances, maxima)
            farthest = fill(reduce_max(maxima))
            for block in range(0, min_distances.shape[1], LANES):
                bits = load(min_distances, (cloud, block)) == farthest
                if bits:
                    latest = block + lowest_bit(bits)
                    break
            out[cloud, step] = latest


@kernel
def ball_query(
    centres: Array, axes: Array, limit: float, out: Array, start: int, stop: int
) -> None:
    """`limit` is the squared radius, and finite. A task is a centre."""
    for task in range(start, stop):
        cloud, centre = task // centres.shape[1], task % centres.shape[1]
        members, found = out[cloud, centre], 0
        members[0] = 0
        for block in range(0, axes.shape[2], LANES):
            bits = squared_distances(axes[cloud], block, centres[cloud, centre]) <= fill(limit)
            while bits and found < len(members):
                members[found] = block + lowest_bit(bits)
                found, bits = found + 1, clear_lowest_bit(bits)
            if found == len(members):
                break
        for place in range(found, len(members)):
            members[place] = members[0]


@helper
def _exp2(exponents: Any) -> Any:
    """`2 ** exponents` for exponents up to 0, kept above the slow subnormal numbers."""
    bounded = maximum(exponents, fill(-60))
    # Adding 1.5 * 2^23 rounds a float32 to a whole number.
    whole = (bounded + fill(12582912)) - fill(12582912)
    part = (maximum(fill(-60), exponents) - whole) * fill(np.log(2))
    series = fill(1 / 720)
    for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = fma(series, part, fill(coefficient))
    return series * power_of_two(whole)


@kernel
def gaussian_sums(
    points: Array, axes: Array, rate: float, out: Array, start: int, stop: int
) -> None:
    """`sum_j 2 ** (rate |x_i - x_j|^2)`. A task is a point."""
    for task in range(start, stop):
        cloud, point = task // points.shape[1], task % points.shape[1]
        sums = fill(0)
        for block in range(0, axes.shape[2], LANES):
            distances = squared_distances(axes[cloud], block, points[cloud, point])
            sums = sums + _exp2(distances * fill(rate))
        out[cloud, point] = reduce_sum(sums)


@kernel
def gaussian_sums_backward(
    points: Array, axes: Array, rate: float, grad: Array, out: Array, scores: Array,
    start: int, stop: int,
) -> None:  # fmt: skip
    """`sum_j (g_i + g_j) 2 ** (rate |x_i - x_j|^2) (x_j - x_i)`. A task is a point."""
    for task in range(start, stop):
        cloud, point = task // points.shape[1], task % points.shape[1]
        for block in range(0, len(scores), LANES):
            distances = squared_distances(axes[cloud], block, points[cloud, point])
            both = load(grad, (cloud, block)) + broadcast(grad, (cloud, point))
            store(scores, (block,), both * _exp2(distances * fill(rate)))
        for padding in range(points.shape[1], len(scores)):
            scores[padding] = 0
        for axis in range(3):
            sums = fill(0)
            for block in range(0, len(scores), LANES):
                apart = load(axes, (cloud, axis, block)) - broadcast(points, (cloud, point, axis))
                # Padding is infinitely far, and zero times infinity would be NaN.
                sums = fma(minimum(apart, fill(1e38)), load(scores, (block,)), sums)
            out[cloud, point, axis] = reduce_sum(sums)
