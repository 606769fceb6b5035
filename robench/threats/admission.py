"""The referee's check of an attack's result against the threat."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from robench.tensors.clouds import Clouds, NotCloudsError
from robench.threats.builtin import Added, Count, Dropped, Moved
from robench.threats.geometry import lengths
from robench.threats.limit import RELATIVE_TOLERANCE, Limit
from robench.threats.projection import RADIUS, allowed_radius
from robench.threats.threat import Threat


def admit(threat: Threat, clean: Tensor, result: Any) -> tuple[Clouds, list[str]]:
    """Return the clouds to judge, and each sample's violation ("" for none).

    A sample that breaks the threat is replaced by its clean cloud. Row `i` of a returned cloud is
    point `i`, and missing rows hold zeros.
    """
    try:
        clouds = Clouds.of(result)
        if len(clouds) != len(clean):
            raise NotCloudsError(f"{len(clouds)} clouds for {len(clean)} samples")
    except NotCloudsError as error:
        return Clouds.of(clean.clone()), [f"wrong shape: {error}"] * len(clean)

    if isinstance(result, Clouds):
        returned = [clouds[row : row + 1] for row in range(len(clouds))]
    else:
        returned = [Clouds.of(cloud[None]) for cloud in clouds.unbind()]
    only_drops = "moves" not in threat.allows and not isinstance(result, Clouds)
    counts, distances = _checks_of(threat)
    admitted, violations = [], []
    # One sample at a time, so that no sum depends on the batch.
    for original, cloud in zip(clean.split(1), returned, strict=True):
        cloud = Clouds(cloud.points.detach().to(clean), cloud.mask.to(clean.device))
        shorter = cloud.points.shape[1] < clean.shape[1]
        if shorter or (only_drops and threat.dropped):
            cloud = _match_rows(original[0], cloud.unbind()[0])
        problem = _unusable(cloud)
        if not (problem or threat.unbounded):
            problem = _violation(counts, distances, *in_float64(original, cloud))
        if shorter and problem.startswith("added"):
            problem += "; to move and drop points at once, return Clouds with a mask"
        violations.append(problem)
        admitted.append(Clouds.of(original) if violations[-1] else cloud)
    return Clouds.join(admitted), violations


def admit_queries(
    threat: Threat, clean: Tensor, clouds: Clouds, violations: list[str], passes: Iterable[int]
) -> tuple[Clouds, list[str]]:
    """Extend the result of `admit`: a sample that used too many queries is a violation too."""
    over = [
        f"queries: {count}, over {threat.queries}" if count > (threat.queries or count) else ""
        for count in passes
    ]
    kept = [Clouds.of(clean[[row]]) if text else clouds[[row]] for row, text in enumerate(over)]
    return Clouds.join(kept), [one or other for one, other in zip(violations, over, strict=True)]


def _match_rows(clean: Tensor, cloud: Tensor) -> Clouds:
    """Distinguish kept points from added ones by exact match. Each clean point matches once."""
    unmatched = defaultdict(list)
    for row, point in reversed(list(enumerate(clean.tolist()))):
        unmatched[tuple(point)].append(row)
    kept, new = [], []
    for row, point in enumerate(cloud.tolist()):
        if matches := unmatched.get(tuple(point)):
            kept.append(matches.pop())
        else:
            new.append(row)
    points = torch.cat([clean, cloud[new]])
    mask = torch.arange(len(points), device=clean.device) >= len(clean)
    mask[kept] = True
    return Clouds(points[None], mask[None])


def in_float64(clean: Tensor, attacked: Clouds) -> tuple[Tensor, Clouds]:
    """The clouds as the referee measures them. A missing row repeats an existing point."""
    return clean.double(), Clouds(attacked.filled().double(), attacked.mask)


def _checks_of(threat: Threat) -> tuple[list[Limit], list[Limit]]:
    """Its counts and its distances. A kind of change that it does not name has the count 0."""
    counts: list[Limit] = [
        Added("added", threat.added or 0),
        Dropped("dropped", threat.dropped or 0),
    ]
    if threat.moved is not None or "moves" not in threat.allows:
        counts.insert(0, Moved("moved", threat.moved or 0))
    return counts, [limit for limit in threat.constraints if not isinstance(limit, Count)]


def _unusable(cloud: Clouds) -> str:
    if not cloud.mask.any():
        return "no points"
    return "" if cloud.points[cloud.mask].isfinite().all() else "not finite"


def _violation(counts: list[Limit], distances: list[Limit], clean: Tensor, cloud: Clouds) -> str:
    """Describe how one cloud `[1, M, 3]` breaks a limit, or return ""."""
    for count in counts:
        if (found := int(count.distance(clean, cloud))) > count.budget:
            return f"{count.name}: {found} points, over {count.budget}"
    radius = torch.full_like(cloud.points[..., :1], RADIUS)
    radius[:, : clean.shape[1]] = allowed_radius(clean)
    if (lengths(cloud.points) > radius * (1 + RELATIVE_TOLERANCE))[cloud.mask].any():
        return f"radius: a point lies outside {RADIUS}"
    for limit in distances:
        if not limit.permits(distance := limit.distance(clean, cloud), clean):
            return f"{limit.name}: {float(distance):.6g}, over {limit.budget:g}"
    return ""
