"""Keeping each sample's best cloud, and its count of passes."""

from dataclasses import replace

import torch
from torch import Tensor

from robench import Clouds
from robench_attacks.auto.field import Field, Member, either

# Far over what rounding does to a margin, so that the judge finds the same.
_CLEAR = 1e-3
# The draws on which a random model scores a cloud. A success must hold on twice as many.
_DRAWS = 6


class Entry:
    """A cloud for each sample, with its margin and the style and rival that made it."""

    def __init__(self, clouds: Clouds, margins: Tensor, styles: Tensor, rivals: Tensor) -> None:
        self.clouds, self.margins, self.styles, self.rivals = clouds, margins, styles, rivals

    def improved_by(self, other: "Entry", chosen: Tensor | None = None) -> "Entry":
        """The better of the two for each sample, or `other` for the `chosen`."""
        chosen = other.margins > self.margins if chosen is None else chosen
        return Entry(
            either(chosen, other.clouds, self.clouds),
            other.margins.where(chosen, self.margins),
            other.styles.where(chosen, self.styles),
            other.rivals.where(chosen, self.rivals),
        )


class Contest:
    """Runs members on the samples that still stand, within a limit on each one's passes."""

    def __init__(self, field: Field, unchanged: Clouds, limit: int) -> None:
        self.field, self._limit = field, limit
        self._draws = _DRAWS if field.model.is_random else 1
        with torch.no_grad():
            self.clean_logits = field.model.averaged(_DRAWS)(field.clean)
        self.nothing = Entry(
            unchanged, torch.full_like(field.clean[:, 0, 0], -torch.inf), field.styles, field.rivals
        )
        self.best = self.nothing
        self.standing = torch.ones_like(field.styles, dtype=torch.bool)
        self.fooled = ~self.standing

    def run(
        self,
        member: Member,
        passes: int,
        start: Entry | None = None,
        *,
        style: Tensor | int | None = None,
        rival: Tensor | int = -1,
    ) -> Entry:
        """One member's result; by default in the style that has done best on each sample."""
        styles = self.best.styles if style is None else torch.zeros_like(self.best.styles) + style
        field = replace(self.field, styles=styles, rivals=torch.zeros_like(styles) + rival)
        affordable = field.model.passes + passes + 2 * self._draws <= self._limit
        if not len(rows := (self.standing & affordable).nonzero()[:, 0]):
            return self.nothing
        found = member(field[rows], start.clouds[rows] if start else None, passes)
        drawn = self._margins(field[rows], found)
        won = (drawn > _CLEAR).all(1)
        if self._draws > 1 and won.any():
            won[won.clone()] = (self._margins(field[rows[won]], found[won]) > _CLEAR).all(1)

        clouds, margins = self.nothing.clouds.clone(), self.nothing.margins.clone()
        clouds.points[rows], clouds.mask[rows] = found.points, found.mask
        margins[rows] = drawn.mean(1)
        entry, newly = Entry(clouds, margins, styles, field.rivals), torch.zeros_like(self.fooled)
        newly[rows] = won
        self.best = self.best.improved_by(entry, newly | (margins > self.best.margins))
        self.fooled, self.standing = self.fooled | newly, self.standing & ~newly
        return entry

    def _margins(self, field: Field, clouds: Clouds) -> Tensor:
        return torch.stack([field.margins(clouds) for _ in range(self._draws)], 1)
