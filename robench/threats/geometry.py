"""Offsets and nearest neighbours, from which the limits compute their distances."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

    from robench.tensors.clouds import Clouds


def l2_norm(
    values: Tensor, dim: int | tuple[int, int], *, keepdim: bool = False, float64: bool = False
) -> Tensor:
    # `Tensor.norm` would need no import, but takes several times as long on a small cloud.
    import torch

    dtype = torch.float64 if float64 else None
    return torch.linalg.vector_norm(values, dim=dim, keepdim=keepdim, dtype=dtype)


def as_clouds(attacked: Tensor | Clouds) -> Clouds:
    from robench.tensors.clouds import Clouds

    return Clouds.of(attacked)


def offsets(clean: Tensor, attacked: Tensor | Clouds) -> Tensor:
    """How each original point moved, `[B, N, 3]`. A dropped point has the offset zero."""
    import torch

    size = clean.shape[1]
    if isinstance(attacked, torch.Tensor):
        return attacked[:, :size] - clean
    return (attacked.points[:, :size] - clean).where(attacked.mask[:, :size, None], 0)


def lengths(vectors: Tensor) -> Tensor:
    """The length of each vector, `[B, N, 1]`."""
    return l2_norm(vectors, -1, keepdim=True)


def clip_lengths(vectors: Tensor, max_length: float | Tensor) -> Tensor:
    """Shorten each vector that is longer than `max_length`."""
    length = lengths(vectors)
    return vectors * (max_length / length).where(length > max_length, 1)


def normalised(vectors: Tensor, dim: int | tuple[int, int]) -> Tensor:
    """Scale to unit L2 norm, in float64 so that a tiny gradient survives. Zero stays zero."""
    norm = l2_norm(vectors, dim, keepdim=True, float64=True)
    return (vectors / norm).nan_to_num(0.0, 0.0, 0.0).to(vectors.dtype)


def closest(queries: Tensor, points: Tensor) -> Tensor:
    """For each query, its nearest neighbour among the points: `[B, Q, 3]`."""
    from robench import ops

    index = ops.knn(queries.detach().float(), points.detach().float(), 1)[..., 0]
    return ops.gather(points, index)


def gaps(queries: Tensor, points: Tensor) -> Tensor:
    """Each query's distance to its nearest neighbour among the points: `[B, Q]`."""
    return l2_norm(queries - closest(queries, points), -1)
