"""A victim and clouds that cost next to nothing."""

import numpy as np
import torch
from torch import Tensor, nn

from robench.base.data import Dataset

DEFAULT_SIZE = 1024

# An ellipsoid's class is its longest axis.
_RADII = 0.75 + 0.25 * np.eye(3)


class ToyVictim(nn.Module):
    """Predicts the axis along which a cloud spreads most."""

    def forward(self, points: Tensor) -> Tensor:
        # Cloud by cloud, so that not even rounding depends on the batch.
        return torch.stack([20 * (cloud - cloud.mean(0)).square().mean(0) for cloud in points])


def toy_dataset(size: int = DEFAULT_SIZE) -> Dataset:
    """Three ellipsoids, one of each of the toy victim's classes."""
    directions = np.random.default_rng(0).normal(size=(len(_RADII), size, 3))
    points = directions / np.linalg.norm(directions, axis=2, keepdims=True) * _RADII[:, None]
    return Dataset("toy", points, np.arange(len(points)))


def degenerate_dataset() -> Dataset:
    """Clouds whose points coincide, lie on a line, and lie in a plane."""
    toy = toy_dataset()
    kept_axes = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0]], np.float32)
    return Dataset("degenerate", toy.points * kept_axes[:, None], toy.labels)
