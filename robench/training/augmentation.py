"""Data augmentation for victims. It draws from torch's CPU generator, whatever the device."""

import math

import torch
from torch import Tensor

from robench import ops

DESCRIPTION = (
    "Points are shuffled. A quarter of the batches keep their 3/4 farthest points, and an eighth "
    "keep 9/16 random ones. Clouds are mirrored and rotated about z by a multiple of 90 degrees "
    "(a fifth by any angle), scaled by 0.8 to 1.25 along each axis and by 0.85 to 1.15 overall, "
    "and translated by up to 0.1."
)


def shuffle(points: Tensor, keep: int | None = None) -> Tensor:
    """Each cloud `[B, N, 3]` in a random order, and only its first `keep` points."""
    order = torch.rand(points.shape[:2]).argsort(dim=1)[:, :keep]
    return ops.gather(points, order.to(points.device))


def subsample(points: Tensor) -> Tensor:
    """For some batches, fewer points: the farthest ones, or the first of the shuffled clouds."""
    draw, size = float(torch.rand(())), points.shape[1]
    if draw < 1 / 4:
        return ops.gather(points, ops.farthest_points(points, math.ceil(size * 3 / 4)))
    return points[:, : math.ceil(size * 9 / 16)] if draw < 3 / 8 else points


def random_affine(points: Tensor) -> Tensor:
    """Each cloud randomly mirrored, rotated about z, scaled and translated."""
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
