"""Binary search on a penalty's weight."""

from collections.abc import Callable

import torch
from torch import Tensor

from robench.toolkit.ascent import Best


def search_weight(
    attempt: Callable[[Tensor], tuple[Tensor, Tensor]],
    clean: Tensor,
    distance: Callable[[Tensor, Tensor], Tensor],
    *,
    rounds: int,
    most: float,
    first: float | None = None,
) -> Tensor:
    """Bisect each sample's weight: up after a success, down after a failure.

    Args:
        attempt: From weights `[B]` to clouds, and whether each fools the model.
        clean: What is returned for a sample with no success.
        distance: Of the successes, the one with the least `distance(clean, cloud)` is returned.
        rounds: The number of attempts.
        most: The largest weight; the least is 0.
        first: The first weight; by default the middle.
    """
    low, high = clean.new_zeros(len(clean)), clean.new_full((len(clean),), most)
    weights = torch.full_like(low, most / 2 if first is None else first)
    best = Best(clean)
    for _ in range(rounds):
        points, fooled = attempt(weights)
        best.offer(points, torch.where(fooled, -distance(clean, points), -torch.inf))
        low, high = torch.where(fooled, weights, low), torch.where(fooled, high, weights)
        weights = (low + high) / 2
    return best.points
