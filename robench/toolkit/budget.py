"""Sizing moves to a threat, whichever limits it has."""

from math import inf, sqrt

import torch
from torch import Tensor
from torch.linalg import vector_norm

from robench.clouds import Clouds
from robench.threats.admission import admit
from robench.threats.distances import DISTANCES
from robench.threats.threat import Threat

# Where nothing limits a point's move: the radius of the clean clouds.
_FREE_MOVE = 1.0
# How far ahead a limit is felt, as a share of the budget.
_PROBE = 0.1


def _point_limit(threat: Threat) -> float:
    limit = threat.limits.get
    return min(limit("linf", inf) * sqrt(3), limit("shift", inf), limit("hausdorff", inf))


def _whole_limit(threat: Threat, size: int) -> float:
    """The L2 radius of the limits that sum over points; Chamfer's is a rule of thumb."""
    limit = threat.limits.get
    return min(limit("l2", inf), limit("total_shift", inf), limit("chamfer", inf) * sqrt(size))


def point_reach(threat: Threat, size: int) -> float:
    """How far one point of a cloud of `size` can usefully move, if it moves alone."""
    return min(_point_limit(threat), _whole_limit(threat, size), _FREE_MOVE)


def _unit(vectors: Tensor, dim: int | tuple[int, int]) -> Tensor:
    norm = vector_norm(vectors, dim=dim, keepdim=True, dtype=torch.float64)
    return (vectors / norm).nan_to_num(0.0, 0.0, 0.0).to(vectors.dtype)


def steepest(threat: Threat, gradient: Tensor, movers: int | None = None) -> Tensor:
    """The steepest move along `gradient` `[B, N, 3]` that about spans the budget.

    It follows the tightest limit: the gradient's sign for `linf`, each point's own direction for
    `shift`, `hausdorff` or `moved` alone, and the whole gradient's direction for the sums. `movers`
    is the number of points that share the budget, if not all that the threat allows.
    """
    size = gradient.shape[1]
    movers = min(movers or size, size if threat.moved is None else threat.moved)
    per_point, whole = _point_limit(threat), _whole_limit(threat, size)
    if whole < per_point * sqrt(movers):
        return whole * _unit(gradient, (1, 2))
    if threat.linf is not None and threat.linf * sqrt(3) <= per_point:
        return threat.linf * gradient.nan_to_num().sign()
    return min(per_point, _FREE_MOVE) * _unit(gradient, 2)


def capped_rate(threat: Threat, clean: Tensor, lr: float) -> float:
    """Adam's rate, lowered so that one step of every coordinate does not overshoot the budget."""
    if threat.unbounded:
        return lr
    return min(lr, float(steepest(threat, torch.ones_like(clean[:1])).max()))


def admitted(threat: Threat, clean: Tensor, clouds: Tensor | Clouds) -> Tensor:
    """Which clouds the referee would let pass, as a bool `[B]`."""
    return torch.tensor([not text for text in admit(threat, clean, clouds)[1]], device=clean.device)


def feasible_gradient(threat: Threat, clean: Tensor, points: Tensor, gradient: Tensor) -> Tensor:
    """A gradient to descend, without the part that only pushes against the limits.

    Away from the limits it is `gradient` itself. Adam needs it: fed the plain gradient and then
    projected, it settles on the gradient's sign, which wastes much of an L2 budget.
    """
    if threat.unbounded:
        return gradient
    probe = _PROBE * vector_norm(steepest(threat, gradient), dim=(1, 2), keepdim=True)
    ahead = points - probe * _unit(gradient, (1, 2))
    blocked = ((ahead - threat.project(clean, ahead)) / probe).nan_to_num(0.0, 0.0, 0.0)
    return gradient + blocked * vector_norm(gradient, dim=(1, 2), keepdim=True)


def budget_share(threat: Threat, clean: Tensor, points: Tensor) -> Tensor:
    """The largest share that each cloud uses of `l2`, `total_shift` or `chamfer`; 0 with none."""
    share = clean.new_zeros(len(clean))
    for name in threat.limits.keys() & {"l2", "total_shift", "chamfer"}:
        share = share.fmax(DISTANCES[name](clean, points.detach()) / threat.limits[name])
    return share


def top_points(scores: Tensor, count: int) -> Tensor:
    """A bool mask `[B, N]` of each cloud's `count` highest scores. Ties go to the earlier point."""
    chosen = scores.argsort(dim=1, descending=True, stable=True)[:, :count]
    return torch.zeros_like(scores, dtype=torch.bool).scatter_(1, chosen, True)
