"""Steps and starting points that fit a threat's budget, whichever limits it has."""

from math import inf, sqrt

import torch
from torch import Tensor
from torch.linalg import vector_norm
from torch.nn.functional import normalize

from robench.base.errors import RobenchError
from robench.tensors.clouds import Clouds
from robench.tensors.draws import Draws
from robench.threats.admission import admit
from robench.threats.builtin import MAX_POINT_STEP, BuiltInLimit, Count, Shift
from robench.threats.geometry import normalised
from robench.threats.limit import Limit
from robench.threats.threat import Threat

# How far `feasible_gradient` looks ahead for a limit, as a fraction of the budget.
_LOOKAHEAD = 0.1
# Decides the step where no limit bounds how far a point moves.
_NO_DISTANCE_LIMIT = Shift("shift", inf)


def _built_in(threat: Threat) -> list[BuiltInLimit]:
    return [limit for limit in threat.constraints if isinstance(limit, BuiltInLimit)]


def point_reach(threat: Threat, size: int) -> float:
    """How far one point of a cloud of `size` points may move if no other does; at most 1."""
    radii = (min(limit.point_radius, limit.l2_radius(size)) for limit in _built_in(threat))
    return min([MAX_POINT_STEP, *radii])


def _tightest_limits(threat: Threat, size: int, movers: int | None = None) -> list[Limit]:
    """The limits that may decide a step: the tightest built-in distance, and those of plugins."""
    limits = threat.constraints
    built_in = [limit for limit in limits if isinstance(limit, BuiltInLimit)]
    others = [limit for limit in limits if not isinstance(limit, BuiltInLimit)]
    if others and all(isinstance(limit, Count) for limit in built_in):
        return others
    candidates = [_NO_DISTANCE_LIMIT, *built_in]
    per_point = min(candidates, key=lambda limit: limit.point_radius)
    summed = min(candidates, key=lambda limit: limit.l2_radius(size))
    movers = min(movers or size, size if threat.moved is None else threat.moved)
    is_tighter = summed.l2_radius(size) < per_point.point_radius * sqrt(movers)
    return [summed if is_tighter else per_point, *others]


def _smallest(candidates: list[Tensor], origin: Tensor | float = 0.0) -> Tensor:
    """For each sample, the candidate `[B, N, 3]` that is nearest to the origin."""
    if len(candidates) == 1:
        return candidates[0]
    stacked = torch.stack(candidates)
    nearest = vector_norm(stacked - origin, dim=(2, 3), keepdim=True).argmin(0, keepdim=True)
    return stacked.take_along_dim(nearest, 0)[0]


def steepest(
    threat: Threat, gradient: Tensor, movers: int | None = None, *, points: Tensor | None = None
) -> Tensor:
    """The step of steepest ascent along `gradient` `[B, N, 3]`, about as long as the budget.

    The tightest limit decides. The step is the gradient's sign under `linf`. Under `shift`,
    `hausdorff` or `moved` alone, each point's gradient is normalised separately. Under `l2`,
    `total_shift` and `chamfer`, the whole gradient is normalised.

    Args:
        threat: The limits.
        gradient: The direction in which to ascend.
        movers: The number of points that share the budget, if not all that the threat allows.
        points: The clouds that the step starts from. A limit from a plugin needs them.
    """
    limits = _tightest_limits(threat, gradient.shape[1], movers)
    if points is None and not isinstance(limits[-1], BuiltInLimit):
        raise RobenchError(f"under the limit '{limits[-1].name}', toolkit.steepest needs points=")
    # The built-in limits do not read the points.
    start = gradient if points is None else points.detach()
    return _smallest([limit.steepest(gradient, start) for limit in limits])


def random_start(threat: Threat, clean: Tensor, draws: Draws) -> Tensor:
    """Random clouds to start an attack from, about half of the budget away. Project them next."""
    limits = _tightest_limits(threat, clean.shape[1])
    return _smallest([limit.random_start(clean, draws) for limit in limits], clean)


def typical_step(threat: Threat, clean: Tensor) -> Tensor:
    """A steepest step `[1, N, 3]` that moves every point, to read the scale of the budget from.

    It starts from a fixed random cloud, so that it does not depend on the batch.
    """
    noise = torch.randn(2, 1, *clean.shape[1:], generator=torch.Generator().manual_seed(0))
    gradient, points = noise.to(clean)
    return steepest(threat, gradient.sign(), points=normalize(points, dim=-1))


def capped_rate(threat: Threat, clean: Tensor, lr: float) -> float:
    """The learning rate, lowered if one Adam step on every coordinate would exceed the budget."""
    if threat.unbounded:
        return lr
    return min(lr, float(typical_step(threat, clean).abs().max()))


def admitted(threat: Threat, clean: Tensor, clouds: Tensor | Clouds) -> Tensor:
    """Which clouds the referee would accept as within the threat, as a bool `[B]`."""
    return torch.tensor([not text for text in admit(threat, clean, clouds)[1]], device=clean.device)


def feasible_gradient(threat: Threat, clean: Tensor, points: Tensor, gradient: Tensor) -> Tensor:
    """A gradient for descent, without the component that the projection would undo.

    Far from the limits it is `gradient` itself. Projected Adam needs it: with the plain gradient
    it converges to the gradient's sign, which wastes much of an L2 budget.
    """
    if threat.unbounded:
        return gradient
    step = steepest(threat, gradient, points=points)
    length = _LOOKAHEAD * vector_norm(step, dim=(1, 2), keepdim=True)
    ahead = points - length * normalised(gradient, (1, 2))
    blocked = ((ahead - threat.project(clean, ahead)) / length).nan_to_num(0.0, 0.0, 0.0)
    return gradient + blocked * vector_norm(gradient, dim=(1, 2), keepdim=True)


def budget_share(threat: Threat, clean: Tensor, points: Tensor) -> Tensor:
    """The largest fraction of `l2`, `total_shift` or `chamfer` that each cloud uses, or else 0."""
    share, attacked = clean.new_zeros(len(clean)), Clouds.of(points.detach())
    for limit in _built_in(threat):
        if limit.l2_radius(clean.shape[1]) < inf:
            share = share.fmax(limit.distance(clean, attacked) / limit.budget)
    return share


def top_points(scores: Tensor, count: int) -> Tensor:
    """A bool mask `[B, N]` of each cloud's `count` highest scores. Ties go to the earlier point."""
    chosen = scores.argsort(dim=1, descending=True, stable=True)[:, :count]
    return torch.zeros_like(scores, dtype=torch.bool).scatter_(1, chosen, True)
