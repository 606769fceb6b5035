"""Binary search on a penalty's weight."""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

from robench.toolkit.aim import Aim
from robench.toolkit.ascent import Best
from robench.toolkit.model import Model


class Optimiser(Protocol):
    """The interface of `ProjectedAdam`: clouds, and a step that lowers losses computed on them."""

    @property
    def points(self) -> Tensor: ...

    def step(self, losses: Tensor) -> None: ...


def search_weight(
    attempt: Callable[[Tensor], tuple[Tensor, Tensor]],
    clean: Tensor,
    distance: Callable[[Tensor, Tensor], Tensor],
    *,
    rounds: int,
    most: float,
    first: float | None = None,
) -> Tensor:
    """Binary search on each sample's penalty weight: up after a success, down after a failure.

    Args:
        attempt: A function from weights `[B]` to clouds and whether each fools the model.
        clean: What is returned for a sample with no success.
        distance: Of the successes, the one with the smallest `distance(clean, cloud)` is returned.
        rounds: The number of attempts.
        most: The largest weight. If it is infinite, the weight doubles until an attempt fails.
        first: The first weight; by default the middle.
    """
    best = Best(clean)

    def succeeds(weights: Tensor) -> Tensor:
        points, fooled = attempt(weights)
        best.offer(points, torch.where(fooled, -distance(clean, points), -torch.inf))
        return fooled

    weights = clean.new_full((len(clean),), most / 2 if first is None else first)
    _bisect(succeeds, weights, most, rounds)
    return best.points


def minimise(
    model: Model,
    aim: Aim,
    begin: Callable[[], Optimiser],
    distance: Callable[[Tensor], Tensor],
    *,
    rounds: int,
    steps: int,
    first: float,
    most: float,
    loss: Callable[[Tensor], Tensor] | None = None,
) -> Tensor:
    """The C&W attack: minimise `loss + weight * distance`, with a binary search on the weight.

    It returns the successful iterate with the smallest distance, or else the last iterate.

    Args:
        model: The model to fool.
        aim: What counts as success.
        begin: Returns a new optimiser, such as a `ProjectedAdam`, for each round.
        distance: A function from clouds to the penalty `[B]`.
        rounds: The number of weights that are tried.
        steps: The number of steps in each round.
        first: The first weight.
        most: The largest weight, or infinity.
        loss: A function from logits to the loss to minimise, by default `aim.cw_loss`.
    """
    optimiser = begin()
    best = Best(optimiser.points)

    def succeeds(weights: Tensor) -> Tensor:
        nonlocal optimiser
        optimiser, fooled = begin(), torch.zeros_like(weights).bool()
        for _ in range(steps):
            points = optimiser.points
            logits, penalty = model(points), distance(points)
            success = aim.margin(logits) > 0
            best.offer(points, torch.where(success, -penalty, -torch.inf))
            fooled |= success
            optimiser.step((loss or aim.cw_loss)(logits) + weights * penalty)
        return fooled

    _bisect(succeeds, torch.full_like(best.scores, first), most, rounds)
    return best.or_else(optimiser.points)


def _bisect(
    succeeds: Callable[[Tensor], Tensor], weights: Tensor, most: float, rounds: int
) -> None:
    low, high = torch.zeros_like(weights), torch.full_like(weights, most)
    for _ in range(rounds):
        fooled = succeeds(weights)
        low, high = torch.where(fooled, weights, low), torch.where(fooled, high, weights)
        weights = torch.where(high.isinf(), 2 * low, (low + high) / 2)
