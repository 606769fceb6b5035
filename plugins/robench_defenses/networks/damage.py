"""What training does to a dense surface, so that a network learns to undo it."""

import torch
from torch import Tensor

from robench import ops
from robench_defenses.sor import sor

_MOST_NOISE = 0.012
_MOST_LOST = 250


def random_maps(count: int) -> Tensor:
    """Matrices `[count, 3, 3]` that stretch, mirror, and swap the axes or else turn freely."""
    swaps = torch.eye(3)[torch.rand(count, 3).argsort(1)] * torch.randn(count, 1, 3).sign()
    turns = torch.linalg.qr(torch.randn(count, 3, 3)).Q
    stretches = 0.6 + 0.5 * torch.rand(count, 3, 1)
    return stretches * torch.where(torch.rand(count, 1, 1) < 0.3, turns, swaps)


def damaged(dense: Tensor, size: int) -> Tensor:
    """What SOR leaves of `size` samples of a surface `[1, M, 3]`, after noise and losses."""
    points = dense[:, torch.randperm(dense.shape[1])[:size]]
    # Attacks move a few points far and most hardly at all.
    spread = _MOST_NOISE * torch.rand(()) ** 2 * torch.empty(1, size, 1).exponential_()
    points = points + spread * torch.randn_like(points)
    if torch.rand(()) < 0.6:
        lost = int(_MOST_LOST * size / 1024 * torch.rand(()))
        points = ops.gather(points, _exposure(points).argsort(1)[:, : size - lost])
    return sor(points).unbind()[0][None]


def _exposure(points: Tensor) -> Tensor:
    """High around a few random points, or at the far ends that a max pool relies on."""
    count = int(torch.randint(2, 24, ()))
    if torch.rand(()) < 0.5:
        return -ops.nearest(points, points[:, :count])[0]
    along = points @ torch.randn(3, count)
    return along.argsort(1).argsort(1).amax(2) + 30 * torch.rand(points.shape[:2])
