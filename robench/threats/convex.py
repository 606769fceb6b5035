"""Euclidean projections of offsets `[B, N, 3]` onto the convex limits and their intersections."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.linalg import vector_norm

Projection = Callable[[Tensor], Tensor]

_MOST_SWEEPS = 300
_SETTLED = 1e-6


def lengths(offsets: Tensor) -> Tensor:
    """Each row's length, `[B, N, 1]`."""
    return vector_norm(offsets, dim=-1, keepdim=True)


def onto_linf(offsets: Tensor, limit: float) -> Tensor:
    return offsets.clamp(-limit, limit)


def onto_shift(offsets: Tensor, limit: float | Tensor) -> Tensor:
    length = lengths(offsets)
    return offsets * torch.where(length > limit, limit / length, 1)


def onto_l2(offsets: Tensor, limit: float | Tensor) -> Tensor:
    """Scale offsets down to a norm, which may be one for each cloud, `[B, 1, 1]`."""
    norm = vector_norm(offsets, dim=(1, 2), keepdim=True, dtype=torch.float64)
    return offsets * torch.where(norm > limit, limit / norm, 1).to(offsets.dtype)


def onto_total_shift(offsets: Tensor, limit: float | Tensor) -> Tensor:
    """Shorten every move by one amount, as in Duchi et al.'s projection onto the L1 ball."""
    length = lengths(offsets.double())
    rank = torch.arange(1, offsets.shape[1] + 1, device=offsets.device)[:, None]
    excess = (length.sort(1, descending=True).values.cumsum(1) - limit) / rank
    cut = excess.amax(1, keepdim=True).clamp_min(0)
    return offsets * torch.where(length > cut, 1 - cut / length, 0).to(offsets.dtype)


# In this order each keeps the ones before it, since all of them only shrink coordinates.
CONVEX_LIMITS: dict[str, Callable[..., Tensor]] = {
    "linf": onto_linf,
    "shift": onto_shift,
    "l2": onto_l2,
    "total_shift": onto_total_shift,
}


def in_turn(offsets: Tensor, projections: Sequence[Projection]) -> Tensor:
    """Apply each projection once."""
    for projection in projections:
        offsets = projection(offsets)
    return offsets


def onto_intersection(offsets: Tensor, projections: Sequence[Projection]) -> Tensor:
    """Dykstra's algorithm. Each cloud stops on its own, so its batch does not matter."""
    if len(projections) < 2:
        return in_turn(offsets, projections)
    corrections = [torch.zeros_like(offsets) for _ in projections]
    settled = offsets.new_zeros(len(offsets), 1, 1, dtype=torch.bool)
    tolerance = _SETTLED * offsets.abs().amax((1, 2), keepdim=True)
    result = offsets
    for _ in range(_MOST_SWEEPS):
        change = torch.zeros_like(tolerance)
        for turn, projection in enumerate(projections):
            corrected = offsets + corrections[turn]
            projected = projection(corrected)
            corrections[turn] = corrected - projected
            change += (projected - offsets).abs().amax((1, 2), keepdim=True)
            offsets = projected
        result = torch.where(settled, result, offsets)
        settled |= change <= tolerance
        if settled.all():
            break
    return result
