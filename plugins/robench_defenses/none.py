"""No defense."""

from torch import Tensor


def no_defense(points: Tensor) -> Tensor:
    """Leave the cloud as it is."""
    return points
