"""Random changes to training clouds. The draws come from torch's CPU generator, on any device."""

import math

import torch
from torch import Tensor

from robench import ops

DESCRIPTION = (
    "shuffle; mirrors and quarter turns about z, any angle for a fifth; axis scales 0.8 to 1.25; "
    "scale 0.85 to 1.15; shift 0.1; of the batches of whole clouds, a quarter cut to 3/4 farthest "
    "points and an eighth to 9/16 random ones"
)


def shuffled(points: Tensor, keep: int | None = None) -> Tensor:
    """Each cloud `[B, N, 3]` in a random order, cut to `keep` points."""
    order = torch.rand(points.shape[:2]).argsort(dim=1)[:, :keep]
    return ops.gather(points, order.to(points.device))


def thinned(points: Tensor) -> Tensor:
    """Shuffled clouds, now and then with fewer points."""
    luck, size = float(torch.rand(())), points.shape[1]
    if luck < 1 / 4:
        return ops.gather(points, ops.farthest_points(points, math.ceil(size * 3 / 4)))
    return points[:, : math.ceil(size * 9 / 16)] if luck < 3 / 8 else points


def posed(points: Tensor) -> Tensor:
    """Each cloud mirrored, turned about z, stretched and shifted."""
    count = len(points)
    quarters = torch.randint(4, (count,)) * math.pi / 2
    angle = torch.where(torch.rand(count) < 1 / 5, _uniform(0, math.tau, count), quarters)
    matrix = torch.eye(3).repeat(count, 1, 1)
    matrix[:, 0, 0] = matrix[:, 1, 1] = angle.cos()
    matrix[:, 0, 1], matrix[:, 1, 0] = angle.sin(), -angle.sin()
    matrix[:, 0] *= torch.randint(2, (count, 1)) * 2 - 1
    matrix *= _uniform(0.8, 1.25, count, 1, 3) * _uniform(0.85, 1.15, count, 1, 1)
    shift = _uniform(-0.1, 0.1, count, 1, 3)
    return points @ matrix.to(points.device) + shift.to(points.device)


def _uniform(low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(low, high)
