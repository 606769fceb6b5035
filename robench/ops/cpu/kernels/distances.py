"""The distance function that the geometric kernels share."""

from typing import Any

from robench.ops.cpu.kernels import Array, helper
from robench.ops.cpu.kernels.lanes import broadcast, load


@helper
def squared_distances(axes: Array, block: int, point: Array) -> Any:
    """From a point to 64 others, rounded as in the reference operator."""
    x = load(axes, (0, block)) - broadcast(point, (0,))
    y = load(axes, (1, block)) - broadcast(point, (1,))
    z = load(axes, (2, block)) - broadcast(point, (2,))
    return x * x + y * y + z * z
