"""Neighbours and samples from the leaves of a k-d tree: 64 points each, in a box.

`axes` `[B, 3, P]` holds the points leaf by leaf, `order` `[B, P]` their indices, and `boxes`
`[B, 2, 3, L]` the leaves' lowest and highest corners. A query measures its distance to 64 boxes at
a time and visits few of them. The results are those of brute force, ties and rounding included.
"""

from typing import Any

import numpy as np

from robench.ops.cpu.kernels import Array, helper, kernel
from robench.ops.cpu.kernels.distances import squared_distances
from robench.ops.cpu.kernels.lanes import (
    LANES,
    broadcast,
    clear_lowest_bit,
    fill,
    load,
    lowest_bit,
    maximum,
    minimum,
    reduce_max,
    store,
    where,
)

BINS = 64
# A neighbour's key is its distance's bits, then its index, so that one comparison orders both.
_INDEX_BITS = 32
_NO_NEIGHBOUR = 0x7F800000_7FFFFFFF


@helper
def _reduce_min(values: Any) -> float:
    return -reduce_max(fill(0) - values)


@helper
def _extent(values: Array, start: int, stop: int) -> tuple[float, float]:
    """The lowest and highest of some values, without NaN and the infinite padding."""
    lows, highs = fill(np.inf), fill(-np.inf)
    for block in range(start, stop, LANES):
        part = load(values, (block,))
        lows, highs = minimum(part, lows), maximum(where(part < fill(np.inf), part, highs), highs)
    return _reduce_min(lows), reduce_max(highs)


@helper
def _sort(
    axes: Array, order: Array, start: int, stop: int, spare: Array, indices: Array, counts: Array
) -> None:
    """Sort roughly along the widest axis. Boxes are measured afterwards, so any order is valid."""
    along, low, width = 0, np.float32(0), np.float32(0)
    for axis in range(3):
        lowest, highest = _extent(axes[axis], start, stop)
        if highest - lowest > width:
            along, low, width = axis, np.float32(lowest), np.float32(highest - lowest)
    for block in range(start, stop, LANES):
        scaled = (load(axes, (along, block)) - fill(low)) * fill(BINS / width)
        store(spare, (block,), maximum(minimum(scaled, fill(BINS - 1)), fill(0)))
    for slot in range(BINS + 1):
        counts[slot] = 0
    rows = range(np.uint64(start), np.uint64(stop))
    for row in rows:
        counts[np.uint32(spare[row]) + np.uint32(1)] += 1
    counts[0] = start
    for slot in range(BINS):
        counts[slot + 1] += counts[slot]
    for row in rows:
        target = np.uint32(spare[row])
        indices[0, np.uint32(counts[target])] = row
        counts[target] += 1
        indices[1, row] = order[row]
    for row in rows:
        order[row] = indices[1, np.uint32(indices[0, row])]
    for axis in range(3):
        for block in range(start, stop, LANES):
            store(spare, (block,), load(axes, (axis, block)))
        for row in rows:
            axes[axis, row] = spare[np.uint32(indices[0, row])]


@kernel
def build(
    axes: Array, order: Array, boxes: Array, spare: Array, indices: Array, counts: Array,
    start: int, stop: int,
) -> None:  # fmt: skip
    """Sorts `axes` in place, and fills `order` and `boxes`. A task is a cloud."""
    length = axes.shape[2]
    for cloud in range(start, stop):
        for row in range(length):
            order[cloud, row] = row
        half = LANES
        while 2 * half < length:
            half *= 2
        while half >= LANES:
            for top in range(0, length - half, 2 * half):
                end = min(top + 2 * half, length)
                _sort(axes[cloud], order[cloud], top, end, spare, indices, counts)
            half //= 2
        for leaf in range(length // LANES):
            for axis in range(3):
                corners = _extent(axes[cloud, axis], leaf * LANES, (leaf + 1) * LANES)
                boxes[cloud, 0, axis, leaf], boxes[cloud, 1, axis, leaf] = corners


@helper
def _box_distances(boxes: Array, block: int, point: Array) -> Any:
    """Squared distances to 64 boxes. Rounding keeps order, so no point in one is nearer."""
    gaps = fill(0)
    for axis in range(3):
        at = broadcast(point, (axis,))
        gap = maximum(load(boxes, (0, axis, block)) - at, at - load(boxes, (1, axis, block)))
        gap = maximum(gap, fill(0))
        gaps = gaps + gap * gap
    return gaps


@helper
def _bound(values: Any, k: int) -> Any:
    """A value that at least `k` of 64 values do not exceed."""
    bound = _reduce_min(values)
    for _ in range(k - 1):
        bound = _reduce_min(where(values > fill(bound), values, fill(np.inf)))
    return bound


@helper
def _merge_neighbours(bits: int, scores: Array, members: Array, keys: Array) -> Any:
    """Merge some of a leaf's points into the sorted `keys`, and give the last one's distance."""
    words = scores.view(np.int32)
    while bits:
        lane, bits = lowest_bit(bits), clear_lowest_bit(bits)
        key = np.int64(words[lane]) << _INDEX_BITS | members[lane]
        for rank in range(len(keys)):
            keys[rank], key = min(keys[rank], key), max(keys[rank], key)
    words[0] = keys[len(keys) - 1] >> _INDEX_BITS
    return scores[0]


@kernel
def knn(
    queries: Array, axes: Array, order: Array, boxes: Array, out: Array,
    scores: Array, gaps: Array, keys: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """The nearest leaf bounds the k-th distance. A task is a query."""
    k, leaves = len(keys), axes.shape[2] // LANES
    for task in range(start, stop):
        cloud, query = task // queries.shape[1], task % queries.shape[1]
        point, leaf, least = queries[cloud, query], 0, np.inf
        for block in range(0, len(gaps), LANES):
            found = _box_distances(boxes[cloud], block, point)
            store(gaps, (block,), found)
            gap = _reduce_min(found)
            if gap < least:
                leaf, least = block + lowest_bit(found == fill(gap)), gap
        for rank in range(k):
            keys[rank] = _NO_NEIGHBOUR
        leaf = min(leaf, leaves - 1)  # A query that is not finite can be nearest to padding.
        gaps[leaf] = np.nan  # So that it is not visited twice.
        bound, block, waiting = np.float32(np.inf), -LANES, 0
        while leaf < leaves:
            distances = minimum(squared_distances(axes[cloud], leaf * LANES, point), fill(np.inf))
            store(scores, (0,), distances)
            if block < 0:
                bound = _bound(distances, k)
            bound = _merge_neighbours(
                distances <= fill(bound), scores, order[cloud, leaf * LANES :], keys
            )
            if waiting:
                waiting &= load(gaps, (block,)) <= fill(bound)
            while not waiting and block + LANES < len(gaps):
                block += LANES
                waiting = load(gaps, (block,)) <= fill(bound)
            leaf, waiting = (
                block + lowest_bit(waiting) if waiting else leaves,
                clear_lowest_bit(waiting),
            )
        for rank in range(k):
            out[cloud, query, rank] = keys[rank] & (1 << _INDEX_BITS) - 1


@kernel
def farthest_points(
    points: Array, axes: Array, order: Array, boxes: Array, out: Array, gaps: Array, widest: Array,
    start: int, stop: int,
) -> None:  # fmt: skip
    """A task is a cloud.

    `gaps` holds each point's squared distance to its nearest sample, and `widest` each leaf's
    largest gap. A new sample changes only the leaves that are nearer to it than that.
    """
    for cloud in range(start, stop):
        for row in range(len(gaps)):
            gaps[row] = np.inf if order[cloud, row] < points.shape[1] else -1
        for leaf in range(len(widest)):
            widest[leaf] = np.inf if leaf < len(gaps) // LANES else -1
        latest = out[cloud, 0] = 0
        for step in range(1, out.shape[1]):
            maxima = fill(0)
            for block in range(0, len(widest), LANES):
                bits = _box_distances(boxes[cloud], block, points[cloud, latest]) < load(
                    widest, (block,)
                )
                while bits:
                    leaf, bits = block + lowest_bit(bits), clear_lowest_bit(bits)
                    distances = squared_distances(axes[cloud], leaf * LANES, points[cloud, latest])
                    distances = minimum(distances, load(gaps, (leaf * LANES,)))
                    store(gaps, (leaf * LANES,), distances)
                    widest[leaf] = reduce_max(distances)
                maxima = maximum(load(widest, (block,)), maxima)
            latest = out[cloud, step] = _first_with(
                fill(reduce_max(maxima)), gaps, widest, order[cloud]
            )


@helper
def _first_with(gap: Any, gaps: Array, widest: Array, order: Array) -> int:
    """The lowest index among the points whose gap is the widest of all."""
    lowest = len(order)
    for block in range(0, len(widest), LANES):
        holders = load(widest, (block,)) == gap
        while holders:
            top, holders = (block + lowest_bit(holders)) * LANES, clear_lowest_bit(holders)
            bits = load(gaps, (top,)) == gap
            while bits:
                lowest, bits = min(lowest, order[top + lowest_bit(bits)]), clear_lowest_bit(bits)
    return lowest
