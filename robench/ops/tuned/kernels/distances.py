"""What the geometric kernels share."""

from typing import Any

from robench.ops.tuned.kernels import Array, helper
from robench.ops.tuned.kernels.lanes import load, spread


@helper
def squared_distances(axes: Array, block: int, point: Array) -> Any:
    """From a point to 64 others, rounded as the plain form rounds them."""
    x = load(axes, (0, block)) - spread(point, (0,))
    y = load(axes, (1, block)) - spread(point, (1,))
    z = load(axes, (2, block)) - spread(point, (2,))
    return x * x + y * y + z * z
