"""What the members of `auto` receive, and the interface that they share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import torch
from torch import Tensor

from robench import Clouds, Draws, Model, Threat, toolkit

NO_TARGET = -1


@dataclass(frozen=True)
class Problem:
    """The samples to attack, and the variant and loss to use on each.

    Attributes:
        variants: Each sample's variant of the search, `[B]`.
        targets: The class `[B]` whose logit is raised above the true one. With `NO_TARGET`, the
            loss is the aim's log-odds.
    """

    model: Model
    clean: Tensor
    aim: toolkit.Aim
    draws: Draws
    threat: Threat
    variants: Tensor
    targets: Tensor

    def __getitem__(self, rows: Tensor) -> "Problem":
        each = {name: part[rows] for name, part in vars(self).items() if name != "threat"}
        return replace(self, **each)

    def loss(self, logits: Tensor) -> Tensor:
        """The loss to maximise."""
        difference = toolkit.logit_difference(logits, self.targets.clamp_min(0), self.aim.classes)
        return difference.where(self.targets != NO_TARGET, self.aim.log_odds(logits))

    def score_and_gradient(self, clouds: Clouds) -> tuple[Tensor, Tensor]:
        """Each cloud's score (higher is better) and the loss's gradient, in one pass."""
        logits, gradient = toolkit.loss_gradient(
            lambda points: self.model(Clouds(points, clouds.mask)),
            clouds.points,
            self.aim.classes,
            lambda logits, _: self.loss(logits),
        )
        margins = self.aim.margin(logits)
        # A success scores higher than every failure, whichever class it reached.
        score = torch.where((self.targets == NO_TARGET) | (margins > 0), margins, self.loss(logits))
        return score.nan_to_num(-torch.inf), gradient

    @torch.no_grad()
    def margins(self, clouds: Clouds) -> Tensor:
        """Each cloud's margin, in one pass. NaN logits count as wrong, as for the referee."""
        return self.aim.margin(self.model(clouds)).nan_to_num(self.aim.sign * 1e9)


# One attack of the ensemble: `member(problem, start, passes)` returns a cloud for each sample.
Member = Callable[[Problem, Clouds | None, int], Clouds]


class Search(Protocol):
    """How to search under one kind of change: moving and adding points, or dropping them."""

    @property
    def variant_count(self) -> int: ...

    def ascend(self, problem: Problem, start: Clouds | None, passes: int) -> Clouds:
        """Gradient ascent from `start`, or from the clean clouds."""

    def mutate(self, problem: Problem, clouds: Clouds) -> Clouds:
        """A random change that stays within the threat."""


def where(condition: Tensor, first: Clouds, second: Clouds) -> Clouds:
    """`torch.where` for clouds, with one condition for each sample."""
    return Clouds(
        first.points.where(condition[:, None, None], second.points),
        first.mask.where(condition[:, None], second.mask),
    )
