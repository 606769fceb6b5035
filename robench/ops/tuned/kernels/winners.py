"""Kernels for the weight gradients of a pooled layer, which pass through its winners alone.

`grad` and `winners` are `[G, C]`: each group's gradient, and the member that won each channel.
"""

from robench.ops.tuned.kernels import Array, kernel
from robench.ops.tuned.kernels.lanes import LANES, fill, load, store


@kernel
def mark(grad: Array, winners: Array, needed: Array, start: int, stop: int) -> None:
    """Set `needed` `[G, K]` for the members that take a gradient. A task is a group."""
    for group in range(start, stop):
        for channel in range(grad.shape[1]):
            needed[group, winners[group, channel]] |= grad[group, channel] != 0


@kernel
def backward(
    grad: Array, winners: Array, rows: Array, inputs: Array, weight: Array,
    to_inputs: Array, to_weight: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """Adds to both gradients. `rows` `[G, K]` finds a member in `inputs`. A task is a panel."""
    for group in range(len(grad)):
        for channel in range(grad.shape[1]):
            if grad[group, channel] == 0:
                continue
            given, row = fill(grad[group, channel]), rows[group, winners[group, channel]]
            for panel in range(start, stop):
                of_row, of_channel = (row, panel * LANES), (channel, panel * LANES)
                pull, push = given * load(weight, of_channel), given * load(inputs, of_row)
                store(to_inputs, of_row, load(to_inputs, of_row) + pull)
                store(to_weight, of_channel, load(to_weight, of_channel) + push)
