"""What the members of `auto` work on, and what they have in common."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import torch
from torch import Tensor

from robench import Clouds, Draws, Model, Threat, toolkit


@dataclass(frozen=True)
class Field:
    """The samples in play, and for each the way in which a member goes about it.

    Attributes:
        styles: Indices into the search's styles, `[B]`.
        rivals: The class whose lead over the true one is raised `[B]`, or -1 for the log-odds.
    """

    model: Model
    clean: Tensor
    aim: toolkit.Aim
    draws: Draws
    threat: Threat
    styles: Tensor
    rivals: Tensor

    def __getitem__(self, rows: Tensor) -> "Field":
        each = {name: part[rows] for name, part in vars(self).items() if name != "threat"}
        return replace(self, **each)

    def loss(self, logits: Tensor) -> Tensor:
        """To raise."""
        lead = toolkit.lead(logits, self.rivals.clamp_min(0), self.aim.classes)
        return lead.where(self.rivals >= 0, self.aim.log_odds(logits))

    def slope(self, clouds: Clouds) -> tuple[Tensor, Tensor]:
        """One pass: how good the cloud is, and the gradient of the loss."""
        logits, gradient = toolkit.loss_gradient(
            lambda points: self.model(Clouds(points, clouds.mask)),
            clouds.points,
            self.aim.classes,
            lambda logits, _: self.loss(logits),
        )
        margins = self.aim.margin(logits)
        # A success outranks every failure, whichever class it reached.
        merit = torch.where((self.rivals < 0) | (margins > 0), margins, self.loss(logits))
        return merit.nan_to_num(-torch.inf), gradient

    @torch.no_grad()
    def margins(self, clouds: Clouds) -> Tensor:
        """One pass. No answer counts as a wrong one, as it does before the judge."""
        return self.aim.margin(self.model(clouds)).nan_to_num(self.aim.sign * 1e9)


# From the field, a start or None, and a number of passes, to a cloud for each sample.
Member = Callable[[Field, Clouds | None, int], Clouds]


class Search(Protocol):
    """The members for one kind of change."""

    @property
    def style_count(self) -> int: ...

    def climb(self, field: Field, start: Clouds | None, passes: int) -> Clouds:
        """Follow the gradient."""

    def mutate(self, field: Field, clouds: Clouds) -> Clouds:
        """A random change that keeps to the threat."""


def either(chosen: Tensor, first: Clouds, second: Clouds) -> Clouds:
    """`first` for the `chosen` samples, and `second` for the rest."""
    return Clouds(
        first.points.where(chosen[:, None, None], second.points),
        first.mask.where(chosen[:, None], second.mask),
    )
