"""How `auto` searches when points may be dropped."""

from dataclasses import dataclass

import torch
from torch import Tensor

from robench import Clouds, Threat, ops, toolkit
from robench_attacks.auto.problem import Problem, where

# Three variants of a point's saliency, a row each. The columns weight the gain in loss if it moved
# to the centre, the gain if it moved onto its kept neighbours, and the mean of their gains.
_VARIANTS = torch.tensor([[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 1.0, 3.0]])
_NEIGHBOURS, _CANDIDATES = 6, 32
# Each round of refinement restores this fraction of the dropped points, and then drops as many
# again in this many passes.
_RESTORED_FRACTION, _PASSES_PER_ROUND = 0.15, 3


@dataclass(frozen=True)
class Dropping:
    """Drops `count` points, or as many of them as the threat's other limits allow."""

    threat: Threat
    count: int
    variant_count = len(_VARIANTS)

    def unchanged(self, clean: Tensor) -> Clouds:
        return Clouds.of(clean)

    def ascend(self, problem: Problem, start: Clouds | None, passes: int) -> Clouds:
        """Drop points greedily. From a start, repeatedly restore some points and drop others."""
        neighbours = ops.knn(problem.clean, problem.clean, _CANDIDATES + 1)[..., 1:]
        if start is None:
            return self._drop_greedily(problem, Clouds.of(problem.clean), neighbours, passes)
        best, score = start, problem.score_and_gradient(start)[0]
        for _ in range((passes - 1) // (_PASSES_PER_ROUND + 1)):
            restored = self._restore(problem, best)
            tried = self._drop_greedily(problem, restored, neighbours, _PASSES_PER_ROUND)
            found = problem.score_and_gradient(tried)[0]
            # On a random model, the best score would mostly reflect a lucky draw.
            better = (found > score) | problem.model.is_random
            best, score = where(better, tried, best), found.where(better, score)
        return best

    def mutate(self, problem: Problem, clouds: Clouds) -> Clouds:
        """Restore some points, and drop a random patch instead."""
        restored = self._restore(problem, clouds, _RESTORED_FRACTION / 2)
        centre = ops.gather(problem.clean, problem.draws.integers(problem.clean.shape[1], 1))
        return self._drop_highest(problem, restored, -(problem.clean - centre).norm(dim=2), 1)

    def _restore(
        self, problem: Problem, clouds: Clouds, fraction: float = _RESTORED_FRACTION
    ) -> Clouds:
        priorities = problem.draws.uniform(problem.clean.shape[1]) - clouds.mask.float()
        restored = toolkit.top_points(priorities, max(1, round(fraction * self.count)))
        return Clouds(problem.clean, clouds.mask | restored)

    def _drop_greedily(
        self, problem: Problem, clouds: Clouds, neighbours: Tensor, passes: int
    ) -> Clouds:
        for left in range(min(passes, self.count), 0, -1):
            scores = _gains(problem, clouds, neighbours, problem.score_and_gradient(clouds)[1])
            clouds = self._drop_highest(problem, clouds, scores, left)
        return clouds

    def _drop_highest(self, problem: Problem, clouds: Clouds, scores: Tensor, parts: int) -> Clouds:
        """Drop the points that score highest: `1 / parts` of those that may still be dropped."""
        allowed = self.count - (~clouds.mask).sum(1, keepdim=True)
        ranks = scores.where(clouds.mask, -torch.inf).argsort(1, descending=True).argsort(1)
        fewer = Clouds(problem.clean, clouds.mask & (ranks >= -(-allowed // parts)))
        if not self.threat.drops_affect_distances:
            return fewer
        return where(toolkit.admitted(self.threat, problem.clean, fewer), fewer, clouds)


def _gains(problem: Problem, clouds: Clouds, neighbours: Tensor, gradient: Tensor) -> Tensor:
    """Estimate the gain in loss from dropping each point, by treating that as a move."""
    clean, kept = problem.clean, clouds.mask
    to_centre, to_neighbours, smooth = _VARIANTS.to(clean)[problem.variants].T[..., None]
    is_kept = kept.gather(1, neighbours.flatten(1)).view_as(neighbours)
    weights = (is_kept & (is_kept.cumsum(2) <= _NEIGHBOURS)).float()
    weights = weights / weights.sum(2, keepdim=True).clamp_min(1)
    inward = (weights[..., None] * (ops.gather(clean, neighbours) - clean[:, :, None])).sum(2)
    outward = clean - clean.where(kept[..., None], torch.nan).nanmedian(1, keepdim=True).values
    gains = to_neighbours * (gradient * inward).sum(2)
    gains = gains - to_centre * outward.norm(dim=2) * (gradient * outward).sum(2)
    of_neighbours = gains.gather(1, neighbours.flatten(1)).view_as(neighbours)
    return gains + smooth * (weights * of_neighbours).sum(2)
