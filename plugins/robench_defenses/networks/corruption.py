"""Augmentation and corruption of training shapes, which a restoring network learns to undo."""

import torch
from torch import Tensor

from robench import ops
from robench_defenses.sor import sor

# The default training data: procedural solids, densely sampled.
SOLIDS = "shapes:split=train,points=4096,per_class=100"

_MAX_NOISE = 0.012
_MAX_DROPPED = 250


def random_linear_maps(count: int) -> Tensor:
    """Matrices `[count, 3, 3]` that scale the axes, and either permute them or rotate freely."""
    permutations = torch.eye(3)[torch.rand(count, 3).argsort(1)] * torch.randn(count, 1, 3).sign()
    rotations = torch.linalg.qr(torch.randn(count, 3, 3)).Q
    scales = 0.6 + 0.5 * torch.rand(count, 3, 1)
    return scales * torch.where(torch.rand(count, 1, 1) < 0.3, rotations, permutations)


def corrupt(dense: Tensor, size: int) -> Tensor:
    """Sample `size` points of a surface `[1, M, 3]`, add noise, drop some, and apply SOR."""
    points = dense[:, torch.randperm(dense.shape[1])[:size]]
    # Attacks move a few points far and most hardly at all.
    std = _MAX_NOISE * torch.rand(()) ** 2 * torch.empty(1, size, 1).exponential_()
    points = points + std * torch.randn_like(points)
    if torch.rand(()) < 0.6:
        dropped = int(_MAX_DROPPED * size / 1024 * torch.rand(()))
        points = ops.gather(points, _drop_priority(points).argsort(1)[:, : size - dropped])
    return sor(points).unbind()[0][None]


def _drop_priority(points: Tensor) -> Tensor:
    """High near a few random points, or at the extreme points that a max pool depends on."""
    count = int(torch.randint(2, 24, ()))
    if torch.rand(()) < 0.5:
        return -ops.nearest(points, points[:, :count])[0]
    along = points @ torch.randn(3, count)
    return along.argsort(1).argsort(1).amax(2) + 30 * torch.rand(points.shape[:2])
