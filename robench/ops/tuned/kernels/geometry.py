"""Kernels for neighbours, sampling and density.

`axes` `[B, 3, P]` holds each cloud's x, y and z, padded to a multiple of 64 with infinity. NaN
distances count as infinite and ties go to the lowest index, so padding is never chosen.
"""

from typing import Any

import numpy as np

from robench.ops.tuned.kernels import Array, helper, kernel
from robench.ops.tuned.kernels.distances import squared_distances
from robench.ops.tuned.kernels.lanes import (
    LANES,
    count,
    fill,
    first,
    fma,
    greater,
    largest,
    lesser,
    load,
    power_of_two,
    rest,
    spread,
    store,
    total,
)
from robench.ops.tuned.kernels.tiles import ROWS, multiply, read


@helper
def _kth_smallest(values: Array, k: int) -> float:
    """Quickselect among the first 64 values, with the candidates as bits."""
    candidates, bound = -1, np.float32(np.inf)
    while candidates:
        pivot = values[first(candidates)]
        within = load(values, (0,)) <= fill(pivot)
        if count(within) >= k:
            bound = pivot
            candidates &= load(values, (0,)) < fill(pivot)
        else:
            candidates &= ~within
    return bound  # type: ignore[return-value]


@helper
def _select(scores: Array, minima: Any, kept: Array, places: Array, out: Array) -> None:
    """The places of the smallest scores, in order; at most 64 of them.

    The k-th smallest of the lanes' `minima` bounds the k-th score, and few scores are below it.
    """
    k = len(out)
    store(kept, (0,), minima)
    bound, found = fill(_kth_smallest(kept, k)), 0
    for block in range(0, len(scores), LANES):
        bits = load(scores, (block,)) < bound
        while bits:
            places[found] = block + first(bits)
            kept[found] = scores[block + first(bits)]
            found, bits = found + 1, rest(bits)
    store(kept, (found,), fill(np.inf))
    for rank in range(k):
        out[rank] = -1
    for survivor in range(found):
        rank = 0
        for block in range(0, found, LANES):
            rank += count(load(kept, (block,)) < spread(kept, (survivor,)))
        while rank < k and out[rank] >= 0:
            rank += 1
        if rank < k:
            out[rank] = places[survivor]
    for block in range(0, len(scores), LANES):
        bits = load(scores, (block,)) == bound if found < k else 0
        while bits and found < k:
            out[found] = block + first(bits)
            found, bits = found + 1, rest(bits)


@kernel
def knn(
    queries: Array, axes: Array, out: Array, scores: Array, kept: Array, places: Array,
    start: int, stop: int,
) -> None:  # fmt: skip
    """A task is a query."""
    for task in range(start, stop):
        cloud, query = task // queries.shape[1], task % queries.shape[1]
        minima = fill(np.inf)
        for block in range(0, len(scores), LANES):
            distances = squared_distances(axes[cloud], block, queries[cloud, query])
            distances = lesser(distances, fill(np.inf))
            store(scores, (block,), distances)
            minima = lesser(distances, minima)
        _select(scores, minima, kept, places, out[cloud, query])


@kernel
def feature_knn(
    queries: Array, weights: Array, norms: Array, out: Array,
    scores: Array, kept: Array, places: Array, tiles: Array, live: Array, start: int, stop: int,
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
                live[0, panel, row] = -1
        for panel in range(weights.shape[1]):
            block, bias = weights[cloud, panel], norms[cloud, panel]
            multiply(tiles[0], live[0], rows, block, bias, tiles[1, panel])
        for row in range(rows):
            minima = fill(np.inf)
            for panel in range(weights.shape[1]):
                ranks = lesser(load(tiles, (1, panel, row)), fill(np.inf))
                store(scores, (panel * LANES,), ranks)
                minima = lesser(ranks, minima)
            _select(scores, minima, kept, places, out[cloud, top + row])


@kernel
def farthest_points(
    points: Array, axes: Array, gaps: Array, out: Array, start: int, stop: int
) -> None:
    """`gaps` `[B, P]` starts infinite, and negative for padding. A task is a cloud."""
    for cloud in range(start, stop):
        latest = out[cloud, 0] = 0
        for step in range(1, out.shape[1]):
            maxima = fill(0)
            for block in range(0, gaps.shape[1], LANES):
                distances = squared_distances(axes[cloud], block, points[cloud, latest])
                distances = lesser(distances, load(gaps, (cloud, block)))
                store(gaps, (cloud, block), distances)
                maxima = greater(distances, maxima)
            widest = fill(largest(maxima))
            for block in range(0, gaps.shape[1], LANES):
                bits = load(gaps, (cloud, block)) == widest
                if bits:
                    latest = block + first(bits)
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
                members[found] = block + first(bits)
                found, bits = found + 1, rest(bits)
            if found == len(members):
                break
        for place in range(found, len(members)):
            members[place] = members[0]


@helper
def _exp2(exponents: Any) -> Any:
    """`2 ** exponents` for exponents up to 0, kept above the slow subnormal numbers."""
    bounded = greater(exponents, fill(-60))
    # Adding 1.5 * 2^23 rounds a float32 to a whole number.
    whole = (bounded + fill(12582912)) - fill(12582912)
    part = (greater(fill(-60), exponents) - whole) * fill(np.log(2))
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
        out[cloud, point] = total(sums)


@kernel
def gaussian_pulls(
    points: Array, axes: Array, rate: float, grad: Array, out: Array, scores: Array,
    start: int, stop: int,
) -> None:  # fmt: skip
    """`sum_j (g_i + g_j) 2 ** (rate |x_i - x_j|^2) (x_j - x_i)`. A task is a point."""
    for task in range(start, stop):
        cloud, point = task // points.shape[1], task % points.shape[1]
        for block in range(0, len(scores), LANES):
            distances = squared_distances(axes[cloud], block, points[cloud, point])
            both = load(grad, (cloud, block)) + spread(grad, (cloud, point))
            store(scores, (block,), both * _exp2(distances * fill(rate)))
        for padding in range(points.shape[1], len(scores)):
            scores[padding] = 0
        for axis in range(3):
            sums = fill(0)
            for block in range(0, len(scores), LANES):
                apart = load(axes, (cloud, axis, block)) - spread(points, (cloud, point, axis))
                # Padding is infinitely far, and zero times infinity would be NaN.
                sums = fma(lesser(apart, fill(1e38)), load(scores, (block,)), sums)
            out[cloud, point, axis] = total(sums)
