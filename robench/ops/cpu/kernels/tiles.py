"""Layers on a tile: up to `ROWS` rows of activations, which stay in the CPU's cache.

Channels come in panels of 64. A tile is `[panels, ROWS, 64]`, and its mask `nonzero`
`[panels, ROWS]` has a bit for each channel that is not zero. Products skip the other channels:
about half after a ReLU, and nearly all in the backward pass of a max pool. Weights are
`[output panels, input panels, 64, 64]`, so that one block fits the first-level cache.
"""

from robench.ops.cpu.kernels import Array, helper
from robench.ops.cpu.kernels.lanes import (
    LANES,
    broadcast,
    clear_lowest_bit,
    fill,
    fma,
    load,
    lowest_bit,
    maximum,
    store,
    update_argmax,
    where,
)

ROWS = 64


@helper
def multiply(
    tile: Array, nonzero: Array, rows: int, weights: Array, bias: Array, out: Array
) -> None:
    """One output panel: `weights` `[input panels, 64, 64]`, `bias` `[64]`, `out` `[ROWS, 64]`."""
    for panel in range(len(weights)):
        for row in range(rows):
            bits = nonzero[panel, row]
            if panel and not bits:
                continue
            sums = load(out, (row,)) if panel else load(bias, (0,))
            while bits:
                lane = lowest_bit(bits)
                sums = fma(broadcast(tile, (panel, row, lane)), load(weights, (panel, lane)), sums)
                bits = clear_lowest_bit(bits)
            store(out, (row,), sums)


@helper
def activate(panel: Array, nonzero: Array, positive: Array, rows: int, slope: float) -> None:
    """A leaky ReLU on one panel, which records the `positive` channels for backward."""
    for row in range(rows):
        values = load(panel, (row,))
        if slope:
            values = maximum(values * fill(slope), values)
            positive[row] = values > fill(0)
            nonzero[row] = values != fill(0)
        else:
            values = maximum(fill(0), values)
            positive[row] = nonzero[row] = values != fill(0)
        store(panel, (row,), values)


@helper
def activate_backward(
    panel: Array, nonzero: Array, positive: Array, rows: int, slope: float
) -> None:
    """The gradient of `activate`. Channels outside `nonzero` are left with stale values."""
    for row in range(rows):
        values = load(panel, (row,))
        nonzero[row] = (values != fill(0)) & (-1 if slope else positive[row])
        if 0 < slope < 1:
            store(panel, (row,), where(positive[row], values, values * fill(slope)))


@helper
def pool(panel: Array, rows: int, top: int, best: Array, argmax: Array) -> None:
    """Update the running maximum `best` `[64]` with a panel whose first row is number `top`."""
    if not top:
        store(best, (0,), load(panel, (0,)))
        store(argmax, (0,), fill(0))
    values, indices = load(best, (0,)), load(argmax, (0,))
    for row in range(rows):
        values, indices = update_argmax(values, indices, load(panel, (row,)), fill(top + row))
    store(best, (0,), values)
    store(argmax, (0,), indices)


@helper
def unpool(tile: Array, nonzero: Array, rows: int, top: int, grad: Array, argmax: Array) -> None:
    """Add each channel's gradient `[panels, 64]` to its argmax row, if that is in this tile."""
    for panel in range(len(grad)):
        indices = load(argmax, (panel,))
        bits = (fill(top) <= indices) & (indices < fill(top + rows))
        bits &= load(grad, (panel,)) != fill(0)
        while bits:
            lane = lowest_bit(bits)
            row = int(argmax[panel, lane]) - top
            earlier = tile[panel, row, lane] if nonzero[panel, row] >> lane & 1 else 0
            tile[panel, row, lane] = earlier + grad[panel, lane]
            nonzero[panel, row] |= 1 << lane
            bits = clear_lowest_bit(bits)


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
