"""Rotations, for row vectors."""

import torch
from torch import Tensor


def about_axis(axis: int, angles: Tensor) -> Tensor:
    """Matrices `[..., 3, 3]` that rotate by `angles` `[...]` about one coordinate axis."""
    first, second = (axis + 1) % 3, (axis + 2) % 3
    matrices = torch.eye(3, device=angles.device).repeat(*angles.shape, 1, 1)
    matrices[..., first, first] = matrices[..., second, second] = angles.cos()
    matrices[..., first, second], matrices[..., second, first] = angles.sin(), -angles.sin()
    return matrices
