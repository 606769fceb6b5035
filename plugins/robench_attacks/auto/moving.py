"""How `auto` searches when points may be moved or added."""

from dataclasses import dataclass
from math import cos, pi

import torch
from torch import Tensor
from torch.nn.functional import normalize

from robench import Clouds, Threat, ops, toolkit
from robench_attacks.auto.problem import Problem

# Three variants of PGD, a row each. The columns weight three changes to the gradient: smoothing it
# over neighbours, concentrating it on its largest points, and adding a term for outlier removal.
_VARIANTS = torch.tensor([[4.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]])
_NEIGHBOURS = 8
# Step sizes, as fractions of the budget. The first depends on whether the run starts from the
# clean cloud or from an earlier result. It decays to the last along a cosine.
_FIRST_STEP, _FIRST_STEP_RESUMED, _LAST_STEP = 0.8, 0.25, 0.015
# On a random model each step uses one draw, and momentum averages over the draws.
_MOMENTUM = 0.75
# The width of the sigmoid that stands in for SOR's hard threshold.
_SIGMOID_WIDTH = 0.12
_PATCH_SIZE, _MUTATION_STEP = 6, 0.15


@dataclass(frozen=True)
class Moving:
    """Moves points. The `added` points are the rows after the clean ones."""

    threat: Threat
    added: int
    variant_count = len(_VARIANTS)

    def unchanged(self, clean: Tensor) -> Clouds:
        points = torch.cat([clean, clean.new_zeros(len(clean), self.added, 3)], 1)
        exists = torch.arange(points.shape[1], device=clean.device) < clean.shape[1]
        return Clouds(points, exists.repeat(len(clean), 1))

    def ascend(self, problem: Problem, start: Clouds | None, passes: int) -> Clouds:
        clean, size = problem.clean, problem.clean.shape[1]
        smooth, concentrate, outlier_term = _VARIANTS.to(clean)[problem.variants].T[..., None, None]
        neighbours = ops.knn(clean, clean, _NEIGHBOURS) if smooth.any() and self._moves else None
        points = self._projected(problem, start) if start else clean
        if self.added and not start:
            points, passes = self._with_new_points(problem), passes - 1
        best, direction = toolkit.Best(points), torch.zeros_like(points)
        for step in range(passes):
            score, gradient = problem.score_and_gradient(Clouds.of(points))
            best.offer(points, score)
            # Smoothing and concentrating bias the gradient, so they fade out before the end.
            fade = max(0.0, 1 - step / (0.7 * passes))
            no_gradient = ~gradient[:, size:].any(2, keepdim=True)
            if outlier_term.any():
                gradient = gradient + outlier_term * _outlier_gradient(points, gradient)
            if neighbours is not None:
                smoothed = ops.gather(gradient[:, :size], neighbours).mean(2)
                gradient[:, :size] += fade * smooth * smoothed
            gradient = _unit(gradient)
            gradient = _unit(gradient * gradient.norm(dim=2, keepdim=True) ** (fade * concentrate))
            direction = gradient + _MOMENTUM * direction if problem.model.is_random else gradient
            first = _FIRST_STEP_RESUMED if start else _FIRST_STEP
            step_size = _LAST_STEP + (first - _LAST_STEP) * (1 + cos(pi * step / passes)) / 2
            moved = self._step(clean, points, step_size * (1 - concentrate / 2), direction)
            if self.added and fade:
                replacements = self._new_points(problem, moved, gradient)
                moved[:, size:] = replacements.where(no_gradient, moved[:, size:])
            points = self.threat.project(clean, moved)
        # On a random model, the best score would mostly reflect a lucky draw.
        return Clouds.of(points if problem.model.is_random else best.or_else(points))

    def mutate(self, problem: Problem, clouds: Clouds) -> Clouds:
        """Shift a small patch, mostly around a point that has been changed already."""
        points, size = self._projected(problem, clouds), problem.clean.shape[1]
        changed = torch.ones_like(points[..., 0])
        changed[:, :size] = (points[:, :size] - problem.clean).norm(dim=2) + 1e-6 * self._moves
        centre = ops.gather(points, _sample(problem, changed, 1))
        patch = toolkit.top_points(-(points - centre).norm(dim=2), _PATCH_SIZE)
        direction = patch[..., None] * problem.draws.normal(1, 3)
        moved = self._step(problem.clean, points, _MUTATION_STEP, direction)
        return Clouds.of(self.threat.project(problem.clean, moved))

    @property
    def _moves(self) -> bool:
        return "moves" in self.threat.allows

    @property
    def _max_distance(self) -> float:
        """The largest useful distance of an added point from the surface."""
        return min(1.0, self.threat.limits.get("hausdorff", 1.0))

    def _projected(self, problem: Problem, start: Clouds) -> Tensor:
        return self.threat.project(problem.clean, start.filled())

    def _step(
        self, clean: Tensor, points: Tensor, step_size: Tensor | float, direction: Tensor
    ) -> Tensor:
        size, limit = clean.shape[1], self.threat.moved
        original = direction[:, :size] * self._moves
        if limit:
            has_moved = (points[:, :size] != clean).any(2)
            movable = toolkit.top_points(original.norm(dim=2) + 1e9 * has_moved, limit)
            original = original * movable[..., None]
        new = self._max_distance * normalize(direction[:, size:], dim=2, eps=1e-30)
        original = toolkit.steepest(self.threat, original, points=points[:, :size])
        return points + step_size * torch.cat([original, new], 1)

    def _with_new_points(self, problem: Problem) -> Tensor:
        gradient = problem.score_and_gradient(Clouds.of(problem.clean))[1]
        new = self._new_points(problem, problem.clean, gradient)
        return self.threat.project(problem.clean, torch.cat([problem.clean, new], 1))

    def _new_points(self, problem: Problem, points: Tensor, gradient: Tensor) -> Tensor:
        """Place new points along the gradients of clean ones. Elsewhere a max pool ignores them."""
        size = problem.clean.shape[1]
        parents = _sample(problem, _unit(gradient[:, :size]).square().sum(2), self.added)
        ahead = normalize(ops.gather(gradient, parents), dim=2, eps=1e-30)
        noise = problem.draws.normal(self.added, 3)
        return ops.gather(points, parents) + self._max_distance * (0.5 * ahead + 0.1 * noise)


def _unit(gradient: Tensor) -> Tensor:
    return normalize(gradient.double().flatten(1), eps=1e-300).view_as(gradient).float()


def _sample(problem: Problem, weights: Tensor, count: int) -> Tensor:
    """Sample indices in proportion to their weights, without replacement until all are used."""
    keys = (weights + 1e-30) / -problem.draws.uniform(weights.shape[1]).log()
    return keys.argsort(1, descending=True).repeat(1, -(-count // weights.shape[1]))[:, :count]


@torch.enable_grad()
def _outlier_gradient(points: Tensor, gradient: Tensor) -> Tensor:
    """A term that the gradient through outlier removal lacks: which points are removed.

    Removing a point has much the same effect as moving it onto its neighbour. So each point that
    helps the attack is pulled below SOR's threshold, and each that hinders it is pushed above.
    """
    if points.shape[1] < 3:
        return torch.zeros_like(points)
    points = points.detach().requires_grad_()
    neighbours = ops.knn(points, points, 3)[..., 1:]
    vectors = ops.gather(points, neighbours) - points[:, :, None]
    spread = vectors.square().sum(3).mean(2) + 1e-12
    threshold = (spread.mean(1, keepdim=True) + 1.1 * spread.std(1, keepdim=True)).detach()
    # A removed point has no gradient, so it uses those of its neighbours.
    is_kept = (spread <= threshold)[..., None]
    effective = gradient.where(is_kept, ops.gather(gradient, neighbours).sum(2))
    benefit = -(effective * vectors.detach()[:, :, 0]).sum(2)
    keep_probability = torch.sigmoid((1 - (spread / threshold).sqrt()) / _SIGMOID_WIDTH)
    return torch.autograd.grad((benefit * keep_probability).sum(), points)[0]
