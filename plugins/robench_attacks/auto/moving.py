"""`auto`'s members for moving points, and for adding them."""

from dataclasses import dataclass
from math import cos, pi

import torch
from torch import Tensor
from torch.nn.functional import normalize

from robench import Clouds, Threat, ops, toolkit
from robench_attacks.auto.field import Field

# Each style's weights: of the neighbours' gradients, of sharpening, and of the outlier gate.
_STYLES = torch.tensor([[4.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]])
_NEIGHBOURS = 8
# A step's length as a share of the budget: from the clean cloud, from an earlier result, at last.
_FRESH, _RESUMED, _LAST = 0.8, 0.25, 0.015
# On a random model each step sees one draw, and this much of the ones before.
_MOMENTUM = 0.75
_GATE_WIDTH = 0.12
_PATCH, _MUTATION = 6, 0.15


@dataclass(frozen=True)
class Moving:
    """Rows past the clean ones are the `added` points."""

    threat: Threat
    added: int
    style_count = len(_STYLES)

    def unchanged(self, clean: Tensor) -> Clouds:
        points = torch.cat([clean, clean.new_zeros(len(clean), self.added, 3)], 1)
        exists = torch.arange(points.shape[1], device=clean.device) < clean.shape[1]
        return Clouds(points, exists.repeat(len(clean), 1))

    def climb(self, field: Field, start: Clouds | None, passes: int) -> Clouds:
        clean, size = field.clean, field.clean.shape[1]
        shared, sharp, gated = _STYLES.to(clean)[field.styles].T[..., None, None]
        near = ops.knn(clean, clean, _NEIGHBOURS) if shared.any() and self._moves else None
        points = self._resumed(field, start) if start else clean
        if self.added and not start:
            points, passes = self._seeded(field), passes - 1
        best, way = toolkit.Best(points), torch.zeros_like(points)
        for step in range(passes):
            merit, gradient = field.slope(Clouds.of(points))
            best.offer(points, merit)
            # Both of these bend the way to the optimum, so they fade before the end.
            early = max(0.0, 1 - step / (0.7 * passes))
            dead = ~gradient[:, size:].any(2, keepdim=True)
            if gated.any():
                gradient = gradient + gated * _gate(points, gradient)
            if near is not None:
                gradient[:, :size] += early * shared * ops.gather(gradient[:, :size], near).mean(2)
            gradient = _unit(gradient)
            gradient = _unit(gradient * gradient.norm(dim=2, keepdim=True) ** (early * sharp))
            way = gradient + _MOMENTUM * way if field.model.is_random else gradient
            first = _RESUMED if start else _FRESH
            length = _LAST + (first - _LAST) * (1 + cos(pi * step / passes)) / 2
            moved = self._stepped(clean, points, length * (1 - sharp / 2), way)
            if self.added and early:
                moved[:, size:] = self._recruits(field, moved, gradient).where(
                    dead, moved[:, size:]
                )
            points = self.threat.project(clean, moved)
        # The best of noisy scores would be the luckiest.
        return Clouds.of(points if field.model.is_random else best.or_else(points))

    def mutate(self, field: Field, clouds: Clouds) -> Clouds:
        """Shift a small patch, mostly around a point that has been changed already."""
        points, size = self._resumed(field, clouds), field.clean.shape[1]
        changed = torch.ones_like(points[..., 0])
        changed[:, :size] = (points[:, :size] - field.clean).norm(dim=2) + 1e-6 * self._moves
        centre = ops.gather(points, _drawn(field, changed, 1))
        patch = toolkit.top_points(-(points - centre).norm(dim=2), _PATCH)
        way = patch[..., None] * field.draws.normal(1, 3)
        moved = self._stepped(field.clean, points, _MUTATION, way)
        return Clouds.of(self.threat.project(field.clean, moved))

    @property
    def _moves(self) -> bool:
        return "moves" in self.threat.allows

    @property
    def _reach(self) -> float:
        """How far from the surface an added point is of use."""
        return min(1.0, self.threat.limits.get("hausdorff", 1.0))

    def _resumed(self, field: Field, start: Clouds) -> Tensor:
        return self.threat.project(field.clean, start.filled())

    def _stepped(
        self, clean: Tensor, points: Tensor, length: Tensor | float, way: Tensor
    ) -> Tensor:
        size, limit = clean.shape[1], self.threat.moved
        own = way[:, :size] * self._moves
        if limit:
            taken = (points[:, :size] != clean).any(2)
            own = own * toolkit.top_points(own.norm(dim=2) + 1e9 * taken, limit)[..., None]
        new = self._reach * normalize(way[:, size:], dim=2, eps=1e-30)
        own = toolkit.steepest(self.threat, own, points=points[:, :size])
        return points + length * torch.cat([own, new], 1)

    def _seeded(self, field: Field) -> Tensor:
        gradient = field.slope(Clouds.of(field.clean))[1]
        new = self._recruits(field, field.clean, gradient)
        return self.threat.project(field.clean, torch.cat([field.clean, new], 1))

    def _recruits(self, field: Field, points: Tensor, gradient: Tensor) -> Tensor:
        """New points ahead of the clean ones that have a gradient. A max pool hides the rest."""
        size = field.clean.shape[1]
        parents = _drawn(field, _unit(gradient[:, :size]).square().sum(2), self.added)
        ahead = normalize(ops.gather(gradient, parents), dim=2, eps=1e-30)
        noise = field.draws.normal(self.added, 3)
        return ops.gather(points, parents) + self._reach * (0.5 * ahead + 0.1 * noise)


def _unit(gradient: Tensor) -> Tensor:
    return normalize(gradient.double().flatten(1), eps=1e-300).view_as(gradient).float()


def _drawn(field: Field, weights: Tensor, count: int) -> Tensor:
    """Indices in proportion to their weights, without repeats while there are others."""
    keys = (weights + 1e-30) / -field.draws.uniform(weights.shape[1]).log()
    return keys.argsort(1, descending=True).repeat(1, -(-count // weights.shape[1]))[:, :count]


@torch.enable_grad()
def _gate(points: Tensor, gradient: Tensor) -> Tensor:
    """What the gradient misses behind outlier removal: that points come and go.

    To delete a point is much like moving it onto its neighbour. So each point that helps the
    attack is drawn under SOR's threshold, and each that hinders it is pushed over.
    """
    if points.shape[1] < 3:
        return torch.zeros_like(points)
    points = points.detach().requires_grad_()
    near = ops.knn(points, points, 3)[..., 1:]
    vectors = ops.gather(points, near) - points[:, :, None]
    spread = vectors.square().sum(3).mean(2) + 1e-12
    threshold = (spread.mean(1, keepdim=True) + 1.1 * spread.std(1, keepdim=True)).detach()
    borrowed = gradient.where((spread <= threshold)[..., None], ops.gather(gradient, near).sum(2))
    worth = -(borrowed * vectors.detach()[:, :, 0]).sum(2)
    stays = torch.sigmoid((1 - (spread / threshold).sqrt()) / _GATE_WIDTH)
    return torch.autograd.grad((worth * stays).sum(), points)[0]
