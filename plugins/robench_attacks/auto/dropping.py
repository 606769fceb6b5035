"""`auto`'s members for dropping points."""

from dataclasses import dataclass

import torch
from torch import Tensor

from robench import Clouds, Threat, ops, toolkit
from robench_attacks.auto.field import Field, either

# Each style's weights: of a move to the centre, of one to the nearest kept points, and of the
# neighbours' scores.
_STYLES = torch.tensor([[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 1.0, 3.0]])
_NEIGHBOURS, _CANDIDATES = 6, 32
# The share of the dropped points that a round of mending brings back, and its passes.
_RESTORED, _ROUND = 0.15, 3


@dataclass(frozen=True)
class Dropping:
    """Every cloud that it returns keeps to the threat, and lacks `count` points if it may."""

    threat: Threat
    count: int
    style_count = len(_STYLES)

    def unchanged(self, clean: Tensor) -> Clouds:
        return Clouds.of(clean)

    def climb(self, field: Field, start: Clouds | None, passes: int) -> Clouds:
        """Drop greedily; or bring some points of the start back and drop anew, time after time."""
        near = ops.knn(field.clean, field.clean, _CANDIDATES + 1)[..., 1:]
        if start is None:
            return self._refilled(field, Clouds.of(field.clean), near, passes)
        best, merit = start, field.slope(start)[0]
        for _ in range((passes - 1) // (_ROUND + 1)):
            tried = self._refilled(field, self._restored(field, best), near, _ROUND)
            found = field.slope(tried)[0]
            # The best of noisy scores would be the luckiest.
            better = (found > merit) | field.model.is_random
            best, merit = either(better, tried, best), found.where(better, merit)
        return best

    def mutate(self, field: Field, clouds: Clouds) -> Clouds:
        """Bring some points back, and drop a patch in their place."""
        restored = self._restored(field, clouds, _RESTORED / 2)
        centre = ops.gather(field.clean, field.draws.integers(field.clean.shape[1], 1))
        return self._without(field, restored, -(field.clean - centre).norm(dim=2), 1)

    def _restored(self, field: Field, clouds: Clouds, share: float = _RESTORED) -> Clouds:
        lots = field.draws.uniform(field.clean.shape[1]) - clouds.mask.float()
        back = toolkit.top_points(lots, max(1, round(share * self.count)))
        return Clouds(field.clean, clouds.mask | back)

    def _refilled(self, field: Field, clouds: Clouds, near: Tensor, passes: int) -> Clouds:
        for left in range(min(passes, self.count), 0, -1):
            scores = _gains(field, clouds, near, field.slope(clouds)[1])
            clouds = self._without(field, clouds, scores, left)
        return clouds

    def _without(self, field: Field, clouds: Clouds, scores: Tensor, parts: int) -> Clouds:
        """Drop the points that score highest: one of `parts` shares of what may still go."""
        allowed = self.count - (~clouds.mask).sum(1, keepdim=True)
        places = scores.where(clouds.mask, -torch.inf).argsort(1, descending=True).argsort(1)
        fewer = Clouds(field.clean, clouds.mask & (places >= -(-allowed // parts)))
        if not self.threat.drops_affect_distances:
            return fewer
        return either(toolkit.admitted(self.threat, field.clean, fewer), fewer, clouds)


def _gains(field: Field, clouds: Clouds, near: Tensor, gradient: Tensor) -> Tensor:
    """What the loss would gain from each point's removal, taken as a move to where it hides."""
    clean, kept = field.clean, clouds.mask
    central, local, shared = _STYLES.to(clean)[field.styles].T[..., None]
    there = kept.gather(1, near.flatten(1)).view_as(near)
    weights = (there & (there.cumsum(2) <= _NEIGHBOURS)).float()
    weights = weights / weights.sum(2, keepdim=True).clamp_min(1)
    inward = (weights[..., None] * (ops.gather(clean, near) - clean[:, :, None])).sum(2)
    outward = clean - clean.where(kept[..., None], torch.nan).nanmedian(1, keepdim=True).values
    gains = local * (gradient * inward).sum(2)
    gains = gains - central * outward.norm(dim=2) * (gradient * outward).sum(2)
    return gains + shared * (weights * gains.gather(1, near.flatten(1)).view_as(near)).sum(2)
