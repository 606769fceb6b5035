"""The way back inside a whole threat."""

from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor

from robench.threats.convex import CONVEX_LIMITS, in_turn, lengths, onto_intersection, onto_shift
from robench.threats.distances import DISTANCES, closest, gaps

RADIUS = 1.5

Limits = Mapping[str, float]

_JUST_INSIDE = 1 - 1e-5
_NEAR_THE_EDGE = 0.98
_MOST_RETREATS = 12


def allowed_radius(clean: Tensor) -> Tensor:
    """How far out each point may lie, `[B, N, 1]`: 1.5, or where it is already."""
    return lengths(clean).clamp_min(RADIUS)


@torch.no_grad()
def project(limits: Limits, clean: Tensor, points: Tensor) -> Tensor:
    """See `Threat.project`."""
    size = clean.shape[1]
    points = points[:, : size + int(limits.get("added", 0))]
    # An added point's home is the nearest clean point: there it costs nothing.
    home = clean
    if points.shape[1] > size:
        points = torch.cat([points[:, :size], onto_shift(points[:, size:], RADIUS)], 1)
        home = torch.cat([clean, closest(points[:, size:], clean)], 1)
    wanted = points - home
    offsets = wanted
    if "hausdorff" in limits:
        stray = points - closest(points, clean)
        offsets = offsets + (onto_shift(stray, limits["hausdorff"] * _JUST_INSIDE) - stray)
    offsets = torch.cat([_project_moves(limits, clean, offsets[:, :size]), offsets[:, size:]], 1)
    if "hausdorff" in limits:
        offsets = _close_gaps(limits["hausdorff"], clean, home, offsets)
    if "chamfer" in limits:
        offsets = _retreat(partial(_share_spent, limits, clean, home), offsets)
    return torch.where(offsets == wanted, points, _moved_by(home, offsets))


def _moved_by(home: Tensor, offsets: Tensor) -> Tensor:
    """`home + offsets`, rounded towards home, so that rounding never spends budget."""
    points = home + offsets
    return torch.where((points - home).abs() > offsets.abs(), points.nextafter(home), points)


def _project_moves(limits: Limits, clean: Tensor, offsets: Tensor) -> Tensor:
    convex = {
        name: partial(onto, limit=limits[name])
        for name, onto in CONVEX_LIMITS.items()
        if name in limits
    }
    radius = allowed_radius(clean)

    def onto_radius(offsets: Tensor) -> Tensor:
        points = clean + offsets
        return offsets + (onto_shift(points, radius) - points)

    if (count := int(limits.get("moved", clean.shape[1]))) < clean.shape[1]:
        per_point = [convex[name] for name in ("linf", "shift") if name in convex]
        remainder = offsets - onto_intersection(offsets, [*per_point, onto_radius])
        gain = lengths(offsets).square() - lengths(remainder).square()
        chosen = torch.zeros_like(gain).scatter_(1, gain.topk(count, dim=1).indices, 1.0)
        offsets = offsets * chosen

    projections = list(convex.values())
    result = onto_intersection(offsets, projections)
    # The radius seldom binds, so it joins in only for the clouds where it does.
    outside = (lengths(clean + result) > radius).any(1)[:, 0]
    if outside.any():
        exact = onto_intersection(offsets, [*projections, onto_radius])
        exact = _stop_at_radius(clean, in_turn(exact, projections), radius)
        result = torch.where(outside[:, None, None], exact, result)
    # An intersection is reached only in the limit; this last pass makes sure.
    return in_turn(result, projections) if len(projections) > 1 else result


def _stop_at_radius(clean: Tensor, offsets: Tensor, radius: Tensor) -> Tensor:
    """Shorten each move to where it meets the sphere, which keeps every other limit."""
    square = lengths(offsets).square()
    along = (clean * offsets).sum(-1, keepdim=True)
    room = (radius.square() - lengths(clean).square()).clamp_min(0)
    share = ((along.square() + square * room).sqrt() - along) / square
    return offsets * torch.where(lengths(clean + offsets) > radius, share.clamp(0, 1), 1)


def _close_gaps(limit: float, clean: Tensor, home: Tensor, offsets: Tensor) -> Tensor:
    """Call back each point that strays too far, or whose home is left too far from any point."""
    recalled = onto_shift(offsets, limit * _JUST_INSIDE)
    called = torch.zeros_like(offsets[..., 0], dtype=torch.bool)
    while True:
        points = _moved_by(home, offsets)
        late = gaps(points, clean) > limit
        late[:, : clean.shape[1]] |= gaps(clean, points) > limit
        if not (late & ~called).any():
            return offsets
        called |= late
        offsets = torch.where(called[..., None], recalled, offsets)


def _share_spent(limits: Limits, clean: Tensor, home: Tensor, offsets: Tensor) -> Tensor:
    """The larger share of the Chamfer and Hausdorff limits that these offsets use."""
    points = _moved_by(home, offsets)
    shares = [
        (DISTANCES[name](clean, points) / limits[name]).nan_to_num(nan=0.0)
        for name in ("chamfer", "hausdorff")
        if name in limits
    ]
    return torch.stack(shares).amax(0)


def _retreat(share_spent: Callable[[Tensor], Tensor], offsets: Tensor) -> Tensor:
    """Scale each cloud's offsets down to just inside the limit, by a bracketed secant search."""
    high_share = share_spent(offsets)
    high = torch.ones_like(high_share)
    done = high_share <= 1
    low, low_share = done.to(high.dtype), torch.zeros_like(high)
    aim = (1 + _NEAR_THE_EDGE) / 2
    for attempt in range(_MOST_RETREATS):
        if done.all():
            break
        # Nearest distances saturate, which stalls a secant; every third try bisects instead.
        between = 0.5 if attempt % 3 == 2 else (aim - low_share) / (high_share - low_share)
        scale = torch.where(done, low, low + (high - low) * between)
        share = share_spent(offsets * scale[:, None, None])
        inside = share <= 1
        low, low_share = torch.where(inside, scale, low), torch.where(inside, share, low_share)
        high, high_share = torch.where(inside, high, scale), torch.where(inside, high_share, share)
        done |= inside & (share >= _NEAR_THE_EDGE)
    return offsets * low[:, None, None]
