"""Runs the members of `auto`, and keeps each sample's best cloud."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from robench import Clouds
from robench_attacks.auto.problem import NO_TARGET, Member, Problem, where

# A success needs a margin far above rounding error, so that the referee agrees with it.
_MIN_MARGIN = 1e-3
# A random model scores a cloud on this many draws. A success must hold on twice as many.
_DRAWS = 6


@dataclass(frozen=True)
class Candidate:
    """A cloud for each sample, with its margin and the variant and target class that found it."""

    clouds: Clouds
    margins: Tensor
    variants: Tensor
    targets: Tensor

    def replaced_by(self, other: "Candidate", chosen: Tensor) -> "Candidate":
        """`other` for the `chosen` samples, and this candidate for the rest."""
        return Candidate(
            where(chosen, other.clouds, self.clouds),
            other.margins.where(chosen, self.margins),
            other.variants.where(chosen, self.variants),
            other.targets.where(chosen, self.targets),
        )


class Ensemble:
    """Runs members on the `active` samples, within a limit on each sample's passes."""

    def __init__(self, problem: Problem, unchanged: Clouds, max_passes: int) -> None:
        self.problem, self._max_passes = problem, max_passes
        self._draws = _DRAWS if problem.model.is_random else 1
        with torch.no_grad():
            self.clean_logits = problem.model.averaged(_DRAWS)(problem.clean)
        lowest = torch.full_like(problem.clean[:, 0, 0], -torch.inf)
        self.empty = Candidate(unchanged, lowest, problem.variants, problem.targets)
        self.best = self.empty
        self.active = torch.ones_like(problem.variants, dtype=torch.bool)
        self.fooled = ~self.active

    def run(
        self,
        member: Member,
        passes: int,
        start: Candidate | None = None,
        *,
        variant: Tensor | int | None = None,
        target: Tensor | int = NO_TARGET,
    ) -> Candidate:
        """Run one member. By default each sample uses the variant that has done best on it."""
        zeros = torch.zeros_like(self.best.variants)
        variants = self.best.variants if variant is None else zeros + variant
        problem = replace(self.problem, variants=variants, targets=zeros + target)
        affordable = problem.model.passes + passes + 2 * self._draws <= self._max_passes
        if not len(rows := (self.active & affordable).nonzero()[:, 0]):
            return self.empty
        found = member(problem[rows], start.clouds[rows] if start else None, passes)
        per_draw = self._margins(problem[rows], found)
        success = (per_draw > _MIN_MARGIN).all(1)
        if self._draws > 1 and success.any():
            again = self._margins(problem[rows[success]], found[success])
            success[success.clone()] = (again > _MIN_MARGIN).all(1)

        clouds, margins = self.empty.clouds.clone(), self.empty.margins.clone()
        clouds.points[rows], clouds.mask[rows] = found.points, found.mask
        margins[rows] = per_draw.mean(1)
        candidate = Candidate(clouds, margins, variants, problem.targets)
        newly_fooled = torch.zeros_like(self.fooled)
        newly_fooled[rows] = success
        self.best = self.best.replaced_by(candidate, newly_fooled | (margins > self.best.margins))
        self.fooled, self.active = self.fooled | newly_fooled, self.active & ~newly_fooled
        return candidate

    def _margins(self, problem: Problem, clouds: Clouds) -> Tensor:
        return torch.stack([problem.margins(clouds) for _ in range(self._draws)], 1)
