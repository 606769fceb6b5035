"""Layers on a tile: up to `ROWS` rows of activations, which stay in the CPU's cache.

Channels come in panels of 64. A tile is `[panels, ROWS, 64]`, and its `live` `[panels, ROWS]` has a
bit for each channel that is not zero. Products visit live channels only, which skips about half
the work after a ReLU, and nearly all of it on the way back from a max pool. Weights are
`[output panels, input panels, 64, 64]`, so that one block fits the first-level cache.
"""

from robench.ops.tuned.kernels import Array, helper
from robench.ops.tuned.kernels.lanes import (
    LANES,
    contest,
    fill,
    first,
    fma,
    greater,
    load,
    rest,
    spread,
    store,
    where,
)

ROWS = 64


@helper
def multiply(tile: Array, live: Array, rows: int, weights: Array, bias: Array, out: Array) -> None:
    """One output panel: `weights` `[input panels, 64, 64]`, `bias` `[64]`, `out` `[ROWS, 64]`."""
    for panel in range(len(weights)):
        for row in range(rows):
            bits = live[panel, row]
            if panel and not bits:
                continue
            sums = load(out, (row,)) if panel else load(bias, (0,))
            while bits:
                lane = first(bits)
                sums = fma(spread(tile, (panel, row, lane)), load(weights, (panel, lane)), sums)
                bits = rest(bits)
            store(out, (row,), sums)


@helper
def activate(panel: Array, live: Array, positive: Array, rows: int, slope: float) -> None:
    """A leaky ReLU on one panel, noting which channels were `positive` for the way back."""
    for row in range(rows):
        values = load(panel, (row,))
        if slope:
            values = greater(values * fill(slope), values)
            positive[row] = values > fill(0)
            live[row] = values != fill(0)
        else:
            values = greater(fill(0), values)
            positive[row] = live[row] = values != fill(0)
        store(panel, (row,), values)


@helper
def gate(panel: Array, live: Array, positive: Array, rows: int, slope: float) -> None:
    """The gradient of `activate`. Channels that are not live are left with stale values."""
    for row in range(rows):
        values = load(panel, (row,))
        live[row] = (values != fill(0)) & (-1 if slope else positive[row])
        if 0 < slope < 1:
            store(panel, (row,), where(positive[row], values, values * fill(slope)))


@helper
def pool(panel: Array, rows: int, top: int, best: Array, winners: Array) -> None:
    """Carry a maximum `best` `[64]` over a panel whose first row is number `top`."""
    if not top:
        store(best, (0,), load(panel, (0,)))
        store(winners, (0,), fill(0))
    values, places = load(best, (0,)), load(winners, (0,))
    for row in range(rows):
        values, places = contest(values, places, load(panel, (row,)), fill(top + row))
    store(best, (0,), values)
    store(winners, (0,), places)


@helper
def unpool(tile: Array, live: Array, rows: int, top: int, grad: Array, winners: Array) -> None:
    """Add each channel's gradient `[panels, 64]` to its winner, if that is in this tile."""
    for panel in range(len(grad)):
        places = load(winners, (panel,))
        bits = (fill(top) <= places) & (places < fill(top + rows))
        bits &= load(grad, (panel,)) != fill(0)
        while bits:
            lane = first(bits)
            row = int(winners[panel, lane]) - top
            earlier = tile[panel, row, lane] if live[panel, row] >> lane & 1 else 0
            tile[panel, row, lane] = earlier + grad[panel, lane]
            live[panel, row] |= 1 << lane
            bits = rest(bits)


@helper
def read(matrix: Array, tile: Array) -> None:
    """Copy the rows of a matrix of any width into a tile."""
    whole, extra = matrix.shape[1] // LANES, matrix.shape[1] % LANES
    for row in range(len(matrix)):
        for panel in range(whole):
            store(tile, (panel, row), load(matrix, (row, panel * LANES)))
        if extra:
            store(tile, (whole, row), fill(0))
            for lane in range(extra):
                tile[whole, row, lane] = matrix[row, whole * LANES + lane]


@helper
def write(tile: Array, matrix: Array) -> None:
    """Copy a tile into the rows of a matrix of any width."""
    whole, extra = matrix.shape[1] // LANES, matrix.shape[1] % LANES
    for row in range(len(matrix)):
        for panel in range(whole):
            store(matrix, (row, panel * LANES), load(tile, (panel, row)))
        for lane in range(extra):
            matrix[row, whole * LANES + lane] = tile[whole, row, lane]
