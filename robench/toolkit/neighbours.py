"""Distances from each point to its neighbours in the same cloud, and tangent planes."""

import torch
from torch import Tensor

from robench import ops


def to_neighbours(points: Tensor, k: int) -> Tensor:
    """The vectors from each point to its `k` nearest neighbours: `[B, N, k, 3]`."""
    fixed = points.detach().float()
    return ops.gather(points, ops.knn(fixed, fixed, k + 1)[..., 1:]) - points[:, :, None]


def spread(points: Tensor, k: int, *, squared: bool = True) -> Tensor:
    """Each point's mean distance to its `k` nearest neighbours, `[B, N]`, or 0 if it has none."""
    vectors = to_neighbours(points, k)
    distances = vectors.square().sum(-1) if squared else torch.linalg.vector_norm(vectors, dim=-1)
    return distances.sum(-1) / max(1, distances.shape[-1])


def outliers(spreads: Tensor, alpha: float) -> Tensor:
    """A mask of the values more than `alpha` standard deviations above their cloud's mean."""
    if spreads.shape[1] < 2:
        return torch.zeros_like(spreads, dtype=torch.bool)
    # Where all spreads are equal, their mean can round to just under them.
    mean = spreads.mean(1, keepdim=True).fmax(spreads.amin(1, keepdim=True))
    return spreads > mean + alpha * spreads.std(1, keepdim=True)


def tangential(vectors: Tensor, normals: Tensor) -> Tensor:
    """The component of each vector that lies in its point's tangent plane."""
    return vectors - (vectors * normals).sum(-1, keepdim=True) * normals
