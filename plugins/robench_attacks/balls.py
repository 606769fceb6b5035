"""The balls that `minimal` searches in, one for each distance. Each sample has its own radius."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from robench import toolkit

# The longest step of a point when only the number of moved points is minimised.
_MAX_POINT_STEP = 0.3


@dataclass(frozen=True)
class Ball:
    """Offsets are `[B, N, 3]`, and sizes and radii `[B]`.

    Attributes:
        distance: The distance to minimise, between the clean and the attacked clouds.
        size: The norm of the offsets that the radius bounds.
        estimate: From a gradient and an increase of the loss `[B]`, the radius that it would need.
        step: The longest step along a gradient, for a radius.
        project: The nearest offsets within a radius.
    """

    distance: Callable[[Tensor, Tensor], Tensor]
    size: Callable[[Tensor], Tensor]
    estimate: Callable[[Tensor, Tensor], Tensor]
    step: Callable[[Tensor, Tensor], Tensor]
    project: Callable[[Tensor, Tensor], Tensor]


def _lengths(offsets: Tensor) -> Tensor:
    return offsets.norm(dim=-1)


def _norm(offsets: Tensor) -> Tensor:
    return offsets.norm(dim=(1, 2))


def _along(gradient: Tensor, length: Tensor) -> Tensor:
    return length[:, None, None] * normalize(gradient.flatten(1), eps=1e-30).view_as(gradient)


def _keep_longest(offsets: Tensor, count: Tensor) -> Tensor:
    ranks = _lengths(offsets).argsort(dim=1, descending=True, stable=True).argsort(1)
    return offsets * (ranks < count[:, None].round().clamp_min(1))[..., None]


def _sparse_step(gradient: Tensor, _count: Tensor) -> Tensor:
    return _MAX_POINT_STEP * gradient / _lengths(gradient).amax(1).clamp_min(1e-30)[:, None, None]


BALLS = {
    "l2": Ball(
        toolkit.l2,
        _norm,
        lambda gradient, increase: increase / _norm(gradient),
        _along,
        lambda offsets, radius: toolkit.onto_l2(offsets, radius[:, None, None]),
    ),
    # The sum of the moves bounds the Chamfer distance, and unlike it makes a convex ball.
    "chamfer": Ball(
        toolkit.chamfer,
        lambda offsets: _lengths(offsets).sum(1),
        lambda gradient, increase: increase / _lengths(gradient).amax(1),
        lambda gradient, radius: _along(gradient, radius.clamp_max(1.0) / 2),
        lambda offsets, radius: toolkit.onto_total_shift(offsets, radius[:, None, None]),
    ),
    "moved": Ball(
        toolkit.moved,
        lambda offsets: offsets.any(-1).sum(1).float(),
        lambda gradient, increase: torch.ones_like(increase),
        _sparse_step,
        _keep_longest,
    ),
}
