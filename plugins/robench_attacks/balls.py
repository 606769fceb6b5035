"""Balls of offsets whose radius differs from sample to sample, for each way to measure a size."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from robench import toolkit

# The longest step of one point where only their number counts.
_STRIDE = 0.3


@dataclass(frozen=True)
class Ball:
    """Offsets are `[B, N, 3]`, and sizes and radii `[B]`.

    Attributes:
        distance: What is minimised, from the clean clouds and the attacked ones.
        size: The measure of offsets that the radius bounds.
        need: The radius that a gradient `[B, N, 3]` suggests for a rise of the loss `[B]`.
        step: The longest step along a gradient, for a radius.
        shrink: The nearest offsets within a radius.
    """

    distance: Callable[[Tensor, Tensor], Tensor]
    size: Callable[[Tensor], Tensor]
    need: Callable[[Tensor, Tensor], Tensor]
    step: Callable[[Tensor, Tensor], Tensor]
    shrink: Callable[[Tensor, Tensor], Tensor]


def _lengths(offsets: Tensor) -> Tensor:
    return offsets.norm(dim=-1)


def _norm(offsets: Tensor) -> Tensor:
    return offsets.norm(dim=(1, 2))


def _along(gradient: Tensor, length: Tensor) -> Tensor:
    return length[:, None, None] * normalize(gradient.flatten(1), eps=1e-30).view_as(gradient)


def _fewest(offsets: Tensor, count: Tensor) -> Tensor:
    places = _lengths(offsets).argsort(dim=1, descending=True, stable=True).argsort(1)
    return offsets * (places < count[:, None].round().clamp_min(1))[..., None]


def _stride(gradient: Tensor, _count: Tensor) -> Tensor:
    return _STRIDE * gradient / _lengths(gradient).amax(1).clamp_min(1e-30)[:, None, None]


BALLS = {
    "l2": Ball(
        toolkit.l2,
        _norm,
        lambda gradient, rise: rise / _norm(gradient),
        _along,
        lambda offsets, radius: toolkit.onto_l2(offsets, radius[:, None, None]),
    ),
    # The sum of the moves bounds the Chamfer distance, and unlike it makes a convex ball.
    "chamfer": Ball(
        toolkit.chamfer,
        lambda offsets: _lengths(offsets).sum(1),
        lambda gradient, rise: rise / _lengths(gradient).amax(1),
        lambda gradient, radius: _along(gradient, radius.clamp_max(1.0) / 2),
        lambda offsets, radius: toolkit.onto_total_shift(offsets, radius[:, None, None]),
    ),
    "moved": Ball(
        toolkit.moved,
        lambda offsets: offsets.any(-1).sum(1).float(),
        lambda gradient, rise: torch.ones_like(rise),
        _stride,
        _fewest,
    ),
}
