"""The projection into several limits at once."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from robench.tensors.clouds import Clouds
from robench.threats.builtin import BuiltInLimit, Chamfer, Hausdorff, Linf, Moved, Norm, Shift
from robench.threats.geometry import clip_lengths, closest, gaps, lengths
from robench.threats.limit import Limit

RADIUS = 1.5

Projection = Callable[[Tensor], Tensor]

_JUST_INSIDE = 1 - 1e-5
# The search for a Chamfer projection ends once this fraction of the budget is used.
_ENOUGH_BUDGET_USED = 0.98
_MAX_SEARCH_STEPS = 12
_MAX_DYKSTRA_SWEEPS = 300
_DYKSTRA_TOLERANCE = 1e-6


def allowed_radius(clean: Tensor) -> Tensor:
    """How far from the origin each point may be, `[B, N, 1]`: 1.5, or as far as it is already."""
    return lengths(clean).clamp_min(RADIUS)


@torch.no_grad()
def project(limits: Sequence[Limit], clean: Tensor, points: Tensor) -> Tensor:
    """Project into all of the limits, and into the allowed radius. See `Threat.project`."""
    built_in = [limit for limit in limits if isinstance(limit, BuiltInLimit)]
    if others := [limit for limit in limits if not isinstance(limit, BuiltInLimit)]:
        return _project_in_turn(others, built_in, clean, points)
    return _project_jointly(built_in, clean, points)


def _project_in_turn(
    others: Sequence[Limit], built_in: Sequence[BuiltInLimit], clean: Tensor, points: Tensor
) -> Tensor:
    """Project into each limit from a plugin, and then into the built-in ones.

    One projection may break an earlier one. For those clouds, a bisection finds the largest
    fraction of the perturbation whose projection is within all limits.
    """
    size, exact = clean.shape[1], clean.double()

    def attempt(start: Tensor) -> tuple[Tensor, Tensor]:
        moved = start[:, :size]
        for limit in others:
            moved = limit.project(clean, moved).to(clean)
        result = _project_jointly(built_in, clean, torch.cat([moved, start[:, size:]], 1))
        attacked = Clouds.of(result.double())
        holds = [limit.permits(limit.distance(exact, attacked), exact) for limit in others]
        return result, torch.stack(holds).all(0)[:, None, None]

    result, done = attempt(points)
    if done.all():
        return result
    origins = _origins(clean, result)
    offsets = points[:, : result.shape[1]] - origins
    result, low = result.where(done, origins), torch.zeros_like(done, dtype=clean.dtype)
    for halvings in range(1, _MAX_SEARCH_STEPS + 1):
        fraction = low + 0.5**halvings
        candidate, holds = attempt(origins + fraction * offsets)
        result, low = candidate.where(holds & ~done, result), fraction.where(holds, low)
    return result


def _origins(clean: Tensor, points: Tensor) -> Tensor:
    """Where each point uses no budget. For an added point, that is the nearest clean point."""
    if points.shape[1] <= (size := clean.shape[1]):
        return clean
    return torch.cat([clean, closest(points[:, size:], clean)], 1)


def _project_jointly(limits: Sequence[BuiltInLimit], clean: Tensor, points: Tensor) -> Tensor:
    size, budgets = clean.shape[1], {limit.name: limit.budget for limit in limits}
    points = points[:, : size + int(budgets.get("added", 0))]
    if adds := points.shape[1] > size:
        points = torch.cat([points[:, :size], clip_lengths(points[:, size:], RADIUS)], 1)
    origins = _origins(clean, points)
    offsets = wanted = points - origins
    if "hausdorff" in budgets:
        # Points farther from the clean cloud than the budget are moved back towards it.
        away = points - closest(points, clean)
        offsets = offsets + (clip_lengths(away, budgets["hausdorff"] * _JUST_INSIDE) - away)
    if adds:
        original = _project_offsets(limits, clean, offsets[:, :size])
        offsets = torch.cat([original, offsets[:, size:]], 1)
    else:
        offsets = _project_offsets(limits, clean, offsets)
    if "hausdorff" in budgets:
        offsets = _enforce_hausdorff(budgets["hausdorff"], clean, origins, offsets)
    if "chamfer" in budgets:
        offsets = _scale_to_fit(partial(_budget_used, limits, clean, origins), offsets)
    return torch.where(offsets == wanted, points, _add_offsets(origins, offsets))


def _add_offsets(origins: Tensor, offsets: Tensor) -> Tensor:
    """`origins + offsets`, rounded towards the origins, so that rounding never uses budget."""
    points = origins + offsets
    return torch.where((points - origins).abs() > offsets.abs(), points.nextafter(origins), points)


def _project_offsets(limits: Sequence[BuiltInLimit], clean: Tensor, offsets: Tensor) -> Tensor:
    """Project the offsets of the original points into the norms, `moved` and the radius."""
    norms = {
        type(limit): partial(limit.project_offsets, limit=limit.budget)
        for limit in limits
        if isinstance(limit, Norm)
    }
    size, radius = clean.shape[1], allowed_radius(clean)

    def onto_radius(offsets: Tensor) -> Tensor:
        points = clean + offsets
        return offsets + (clip_lengths(points, radius) - points)

    count = min((int(limit.budget) for limit in limits if isinstance(limit, Moved)), default=size)
    if count < size:
        # Keep the points whose allowed offsets bring the cloud nearest to the wanted one.
        per_point = [norms[norm] for norm in (Linf, Shift) if norm in norms]
        remainder = offsets - _dykstra(offsets, [*per_point, onto_radius])
        gain = lengths(offsets).square() - lengths(remainder).square()
        chosen = torch.zeros_like(gain).scatter_(1, gain.topk(count, dim=1).indices, 1.0)
        offsets = offsets * chosen

    projections = list(norms.values())
    result = _dykstra(offsets, projections)
    # The radius is seldom reached, so it is included only for the clouds that exceed it.
    outside = (lengths(clean + result) > radius).any(1)[:, 0]
    if outside.any():
        exact = _dykstra(offsets, [*projections, onto_radius])
        exact = _stop_at_radius(clean, _apply_each(exact, projections), radius)
        result = torch.where(outside[:, None, None], exact, result)
    # Dykstra's algorithm only converges to the intersection. One more pass ends inside it.
    return _apply_each(result, projections) if len(projections) > 1 else result


def _apply_each(offsets: Tensor, projections: Sequence[Projection]) -> Tensor:
    for projection in projections:
        offsets = projection(offsets)
    return offsets


def _dykstra(offsets: Tensor, projections: Sequence[Projection]) -> Tensor:
    """Project onto an intersection of convex sets. Each cloud converges independently."""
    if len(projections) < 2:
        return _apply_each(offsets, projections)
    corrections = [torch.zeros_like(offsets) for _ in projections]
    converged = offsets.new_zeros(len(offsets), 1, 1, dtype=torch.bool)
    tolerance = _DYKSTRA_TOLERANCE * offsets.abs().amax((1, 2), keepdim=True)
    result = offsets
    for _ in range(_MAX_DYKSTRA_SWEEPS):
        change = torch.zeros_like(tolerance)
        for index, projection in enumerate(projections):
            corrected = offsets + corrections[index]
            projected = projection(corrected)
            corrections[index] = corrected - projected
            change += (projected - offsets).abs().amax((1, 2), keepdim=True)
            offsets = projected
        result = torch.where(converged, result, offsets)
        converged |= change <= tolerance
        if converged.all():
            break
    return result


def _stop_at_radius(clean: Tensor, offsets: Tensor, radius: Tensor) -> Tensor:
    """Shorten each offset to where it meets the sphere, which breaks no other limit."""
    square = lengths(offsets).square()
    along = (clean * offsets).sum(-1, keepdim=True)
    room = (radius.square() - lengths(clean).square()).clamp_min(0)
    fraction = ((along.square() + square * room).sqrt() - along) / square
    return offsets * torch.where(lengths(clean + offsets) > radius, fraction.clamp(0, 1), 1)


def _enforce_hausdorff(budget: float, clean: Tensor, origins: Tensor, offsets: Tensor) -> Tensor:
    """Clip the offset of each point that is too far from the clean cloud, or leaves a hole."""
    clipped = clip_lengths(offsets, budget * _JUST_INSIDE)
    is_clipped = torch.zeros_like(offsets[..., 0], dtype=torch.bool)
    while True:
        points = _add_offsets(origins, offsets)
        too_far = gaps(points, clean) > budget
        too_far[:, : clean.shape[1]] |= gaps(clean, points) > budget
        if not (too_far & ~is_clipped).any():
            return offsets
        is_clipped |= too_far
        offsets = torch.where(is_clipped[..., None], clipped, offsets)


def _budget_used(
    limits: Sequence[BuiltInLimit], clean: Tensor, origins: Tensor, offsets: Tensor
) -> Tensor:
    """The larger fraction of the Chamfer and Hausdorff budgets that these offsets use."""
    points = _add_offsets(origins, offsets)
    fractions = [
        (limit.distance(clean, points) / limit.budget).nan_to_num(nan=0.0)
        for limit in limits
        if isinstance(limit, Chamfer | Hausdorff)
    ]
    return torch.stack(fractions).amax(0)


def _scale_to_fit(budget_used: Callable[[Tensor], Tensor], offsets: Tensor) -> Tensor:
    """Scale each cloud's offsets down to just inside the budget, by a bracketed secant search."""
    high_used = budget_used(offsets)
    high = torch.ones_like(high_used)
    done = high_used <= 1
    low, low_used = done.to(high.dtype), torch.zeros_like(high)
    target = (1 + _ENOUGH_BUDGET_USED) / 2
    for step in range(_MAX_SEARCH_STEPS):
        if done.all():
            break
        # Nearest-neighbour distances saturate, which stalls a secant. So every third step bisects.
        between = 0.5 if step % 3 == 2 else (target - low_used) / (high_used - low_used)
        scale = torch.where(done, low, low + (high - low) * between)
        used = budget_used(offsets * scale[:, None, None])
        inside = used <= 1
        low, low_used = torch.where(inside, scale, low), torch.where(inside, used, low_used)
        high, high_used = torch.where(inside, high, scale), torch.where(inside, high_used, used)
        done |= inside & (used >= _ENOUGH_BUDGET_USED)
    return offsets * low[:, None, None]
