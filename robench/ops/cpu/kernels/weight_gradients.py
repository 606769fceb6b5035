"""Kernels for the weight gradients of a pooled layer, which only its argmax rows contribute to.

`grad` and `argmax` are `[G, C]`: each group's gradient, and the row of each channel's maximum.
"""

from robench.ops.cpu.kernels import Array, kernel
from robench.ops.cpu.kernels.lanes import LANES, fill, load, store


@kernel
def mark(grad: Array, argmax: Array, needed: Array, start: int, stop: int) -> None:
    """Set `needed` `[G, K]` for the members that take a gradient. A task is a group."""
    for group in range(start, stop):
        for channel in range(grad.shape[1]):
            needed[group, argmax[group, channel]] |= grad[group, channel] != 0


@kernel
def backward(
    grad: Array, argmax: Array, rows: Array, inputs: Array, weight: Array,
    grad_inputs: Array, grad_weight: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """Adds to both gradients. `rows` `[G, K]` finds a member in `inputs`. A task is a panel."""
    for group in range(len(grad)):
        for channel in range(grad.shape[1]):
            if grad[group, channel] == 0:
                continue
            given, row = fill(grad[group, channel]), rows[group, argmax[group, channel]]
            for panel in range(start, stop):
                at_row, at_channel = (row, panel * LANES), (channel, panel * LANES)
                for_input, for_weight = (
                    given * load(weight, at_channel),
                    given * load(inputs, at_row),
                )
                store(grad_inputs, at_row, load(grad_inputs, at_row) + for_input)
                store(grad_weight, at_channel, load(grad_weight, at_channel) + for_weight)
