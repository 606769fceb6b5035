"""Gather, subtract the centre, run a chain of layers and pool, one tile at a time.

Level 0 is `source[index] - offset`, and level `d` is the output of layer `d - 1`; `slopes` has each
level's activation. `weights` and `biases` are padded to a fixed length, so that one compilation
serves every depth. Backward needs only `positive` `[G, levels, panels, K]` and `argmax`.

With `argmax` `[G, panels, 64]`, the result is the maximum before the last activation, in the same
shape. With an empty `argmax` it is every row, `[G, K, C]`. `G` counts the groups of all clouds.
"""

from robench.ops.cpu.kernels import Array, helper, kernel
from robench.ops.cpu.kernels.lanes import LANES, fill, load, store, where
from robench.ops.cpu.kernels.tiles import (
    ROWS,
    activate,
    activate_backward,
    multiply,
    pool,
    read,
    unpool,
    write,
)


@helper
def _unpadded_size(members: Array) -> int:
    """A ball query pads with its first point, which cannot change a maximum."""
    size = len(members)
    while size > 1 and members[size - 1] == members[0]:
        size -= 1
    return size


@kernel
def forward(
    source: Array, offset: Array, index: Array,
    weights: tuple[Array, ...], biases: tuple[Array, ...], slopes: Array,
    out: Array, argmax: Array, positive: Array, tiles: Array, nonzero: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """A task is a group."""
    depth, pooled = len(slopes) - 1, len(argmax) > 0
    for group in range(start, stop):
        cloud, members = group // (len(index) // len(source)), index[group]
        size = _unpadded_size(members) if pooled else len(members)
        for top in range(0, size, ROWS):
            rows = min(ROWS, size - top)
            for level in range(depth + 1):
                here, before = level & 1, ~level & 1
                for panel in range(len(weights[level - 1]) if level else offset.shape[1] // LANES):
                    values = tiles[here, panel]
                    if level:
                        block, bias = weights[level - 1][panel], biases[level - 1][panel]
                        multiply(tiles[before], nonzero[before], rows, block, bias, values)
                    else:
                        for row in range(rows):
                            point = load(source, (cloud, members[top + row], panel * LANES))
                            store(values, (row,), point - load(offset, (group, panel * LANES)))
                    if pooled and level == depth:
                        pool(values, rows, top, out[group, panel], argmax[group, panel])
                    else:
                        signs = positive[group, level, panel, top:]
                        activate(values, nonzero[here, panel], signs, rows, slopes[level])
            if not pooled:
                write(tiles[depth & 1], out[group, top : top + rows])


@kernel
def backward(
    grad: Array, index: Array, weights: tuple[Array, ...], slopes: Array, argmax: Array,
    positive: Array, zero: Array, grad_source: Array, grad_offset: Array,
    tiles: Array, nonzero: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """Adds to `grad_source` and `grad_offset`; `weights` are transposed. A task is a cloud."""
    depth, pooled = len(slopes) - 1, len(argmax) > 0
    groups = len(index) // len(grad_source)
    for group in range(start * groups, stop * groups):
        cloud, members = group // groups, index[group]
        size = _unpadded_size(members) if pooled else len(members)
        for top in range(0, size, ROWS):
            rows, last = min(ROWS, size - top), depth & 1
            if pooled:
                for panel in range(grad.shape[1]):
                    for row in range(rows):
                        nonzero[last, panel, row] = 0
                unpool(tiles[last], nonzero[last], rows, top, grad[group], argmax[group])
            else:
                read(grad[group, top : top + rows], tiles[last])
            for level in range(depth - pooled, -1, -1):
                here, after = level & 1, ~level & 1
                panels = len(weights[level]) if level < depth else -(-grad.shape[2] // LANES)
                for panel in range(panels):
                    values, signs = tiles[here, panel], positive[group, level, panel, top:]
                    if level < depth:
                        block = weights[level][panel]
                        multiply(tiles[after], nonzero[after], rows, block, zero, values)
                    activate_backward(values, nonzero[here, panel], signs, rows, slopes[level])
            for panel in range(grad_offset.shape[1] // LANES):
                centre = load(grad_offset, (group, panel * LANES))
                for row in range(rows):
                    if nonzero[0, panel, row]:
                        given = where(nonzero[0, panel, row], load(tiles, (0, panel, row)), fill(0))
                        at = (cloud, members[top + row], panel * LANES)
                        store(grad_source, at, load(grad_source, at) + given)
                        centre = centre - given
                store(grad_offset, (group, panel * LANES), centre)
