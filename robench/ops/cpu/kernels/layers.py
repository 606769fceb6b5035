"""Kernels for single layers. `tiles` and `nonzero` are scratch for two tiles: input and output."""

import numpy as np

from robench.ops.cpu.kernels import Array, kernel
from robench.ops.cpu.kernels.lanes import LANES, fill, load, maximum, store, update_argmax, where
from robench.ops.cpu.kernels.tiles import (
    ROWS,
    activate,
    multiply,
    pool,
    read,
    unpool,
    write,
)


@kernel
def checksum(words: Array) -> int:
    """A hash of 32-bit words that depends on their order, at the speed of memory."""
    digest, key = np.uint64(0), np.uint32(0)
    for place in range(len(words)):
        key = np.uint32(key + np.uint32(0x9E3779B1))
        mixed = np.uint64(np.uint32(words[place] + key))
        digest += mixed * mixed
    return digest  # type: ignore[return-value]


@kernel
def product(
    values: Array, weights: Array, bias: Array, slope: float, out: Array, height: int,
    tiles: Array, nonzero: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """`values` `[G, R, C]` times each group's own weights, then a bias and a leaky ReLU.

    A task is `height` rows of one group.
    """
    tasks = (values.shape[1] + height - 1) // height
    for task in range(start, stop):
        group, top = task // tasks, task % tasks * height
        rows = min(height, values.shape[1] - top)
        read(values[group, top : top + rows], tiles[0])
        for panel in range(weights.shape[2]):
            for row in range(rows):
                nonzero[0, panel, row] = load(tiles, (0, panel, row)) != fill(0)
        for panel in range(weights.shape[1]):
            multiply(
                tiles[0], nonzero[0], rows, weights[group, panel], bias[panel], tiles[1, panel]
            )
            if slope != 1:
                activate(tiles[1, panel], nonzero[1, panel], nonzero[1, panel], rows, slope)
        write(tiles[1], out[group, top : top + rows])


@kernel
def max_sum_forward(
    values: Array, weights: Array, bias: Array, slope: float,
    best: Array, argmax: Array, sums: Array, positive: Array,
    tiles: Array, nonzero: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """A layer on `[B, N, C]`, and its maximum and sum `[B, panels, 64]`. A task is a cloud."""
    for cloud in range(start, stop):
        for top in range(0, values.shape[1], ROWS):
            rows, out = min(ROWS, values.shape[1] - top), tiles[1, 0]
            read(values[cloud, top : top + rows], tiles[0])
            for panel in range(weights.shape[1]):
                for row in range(rows):
                    nonzero[0, panel, row] = load(tiles, (0, panel, row)) != fill(0)
            for panel in range(len(weights)):
                multiply(tiles[0], nonzero[0], rows, weights[panel], bias[panel], out)
                activate(out, nonzero[1, 0], positive[cloud, panel, top:], rows, slope)
                pool(out, rows, top, best[cloud, panel], argmax[cloud, panel])
                partial = fill(0)
                for row in range(rows):
                    partial = partial + load(out, (row,))
                store(sums, (cloud, panel), load(sums, (cloud, panel)) + partial)


@kernel
def max_sum_backward(
    grad_max: Array, grad_positive: Array, shared: Array, argmax: Array, positive: Array,
    weights: Array, out: Array, tiles: Array, nonzero: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """The input gradient of `max_sum_forward`.

    Each channel sends one gradient to its argmax row and one to every row where it was positive.
    `shared` is the part that is equal for all rows, already multiplied by the weights.
    """
    for cloud in range(start, stop):
        for top in range(0, out.shape[1], ROWS):
            rows = min(ROWS, out.shape[1] - top)
            for panel in range(weights.shape[1]):
                for row in range(rows):
                    store(tiles, (0, panel, row), load(grad_positive, (cloud, panel)))
                    nonzero[0, panel, row] = positive[cloud, panel, top + row]
            unpool(tiles[0], nonzero[0], rows, top, grad_max[cloud], argmax[cloud])
            for panel in range(len(weights)):
                bias = shared[cloud, panel]
                multiply(tiles[0], nonzero[0], rows, weights[panel], bias, tiles[1, panel])
            write(tiles[1], out[cloud, top : top + rows])


@kernel
def gather_max_forward(
    values: Array, index: Array, shift: Array, slope: float, out: Array, argmax: Array,
    start: int, stop: int,
) -> None:  # fmt: skip
    """A leaky ReLU of `shift` plus each group's maximum of `values`. A task is a group."""
    for task in range(start, stop):
        cloud, group = task // index.shape[1], task % index.shape[1]
        for channel in range(0, values.shape[2], LANES):
            best, best_row = fill(-np.inf), fill(index[cloud, group, 0])
            for member in range(index.shape[2]):
                row = index[cloud, group, member]
                best, best_row = update_argmax(
                    best, best_row, load(values, (cloud, row, channel)), fill(row)
                )
            best = best + load(shift, (cloud, group, channel))
            store(out, (cloud, group, channel), maximum(best * fill(slope), best))
            store(argmax, (cloud, group, channel), best_row)


@kernel
def gather_max_backward(
    grad: Array, out: Array, slope: float, argmax: Array, grad_values: Array, grad_shift: Array,
    start: int, stop: int,
) -> None:  # fmt: skip
    """The gradients of `gather_max_forward`. A task is a cloud."""
    for cloud in range(start, stop):
        for row in range(grad_values.shape[1]):
            for channel in range(0, grad.shape[2], LANES):
                store(grad_values, (cloud, row, channel), fill(0))
        for group in range(grad.shape[1]):
            for channel in range(0, grad.shape[2], LANES):
                at = (cloud, group, channel)
                given = load(grad, at)
                store(grad_shift, at, where(load(out, at) > fill(0), given, given * fill(slope)))
            for channel in range(grad.shape[2]):
                best_row = np.uint32(argmax[cloud, group, channel])
                grad_values[cloud, best_row, channel] += grad_shift[cloud, group, channel]
