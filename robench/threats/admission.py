"""The referee's reading of what an attack returned, and its check against the threat."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from robench.clouds import Clouds, NotCloudsError
from robench.threats.convex import lengths
from robench.threats.distances import COUNTS, DISTANCES
from robench.threats.projection import RADIUS, allowed_radius
from robench.threats.threat import Threat

_RELATIVE_SLACK = 1e-4
_MOST_ROUNDING_SLACK = 5e-3
_FLOAT32_STEP = torch.finfo(torch.float32).eps


def admit(threat: Threat, clean: Tensor, result: Any) -> tuple[Clouds, list[str]]:
    """The clouds to judge, and each sample's violation ("" for none).

    A sample that breaks the threat is replaced by its clean cloud. Row `i` of what is returned is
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
    admitted, violations = [], []
    # One sample at a time, so that no sum depends on the batch.
    for original, cloud in zip(clean.split(1), returned, strict=True):
        cloud = Clouds(cloud.points.detach().to(clean), cloud.mask.to(clean.device))
        only_drops = "moves" not in threat.allows and not isinstance(result, Clouds)
        shorter = cloud.points.shape[1] < clean.shape[1]
        if shorter or (only_drops and threat.dropped):
            cloud = _match_rows(original[0], cloud.unbind()[0])
        broken = violation(threat, original, cloud)
        if shorter and broken.startswith("added"):
            broken += "; to move and drop points at once, return Clouds with a mask"
        violations.append(broken)
        admitted.append(Clouds.of(original) if violations[-1] else cloud)
    return Clouds.join(admitted), violations


def admit_queries(
    threat: Threat, clean: Tensor, clouds: Clouds, violations: list[str], passes: Iterable[int]
) -> tuple[Clouds, list[str]]:
    """What `admit` gave, with each sample that took too many passes a violation too."""
    over = [
        f"queries: {count}, over {threat.queries}" if count > (threat.queries or count) else ""
        for count in passes
    ]
    kept = [Clouds.of(clean[[row]]) if text else clouds[[row]] for row, text in enumerate(over)]
    return Clouds.join(kept), [one or other for one, other in zip(violations, over, strict=True)]


def _match_rows(clean: Tensor, cloud: Tensor) -> Clouds:
    """Tell kept points from added ones by exact match. Each clean point matches once."""
    unmatched = defaultdict(list)
    for row, point in reversed(list(enumerate(clean.tolist()))):
        unmatched[tuple(point)].append(row)
    kept, new = [], []
    for row, point in enumerate(cloud.tolist()):
        if twins := unmatched.get(tuple(point)):
            kept.append(twins.pop())
        else:
            new.append(row)
    points = torch.cat([clean, cloud[new]])
    mask = torch.arange(len(points), device=clean.device) >= len(clean)
    mask[kept] = True
    return Clouds(points[None], mask[None])


def violation(threat: Threat, clean: Tensor, cloud: Clouds) -> str:
    """How one cloud `[1, M, 3]` breaks the threat, or ""."""
    if not cloud.mask.any():
        return "no points"
    if not cloud.points[cloud.mask].isfinite().all():
        return "not finite"
    if threat.unbounded:
        return ""
    clean, cloud = clean.double(), Clouds(cloud.filled().double(), cloud.mask)
    unnamed = {"added": 0, "dropped": 0} | ({} if "moves" in threat.allows else {"moved": 0})
    limits = unnamed | threat.limits
    for name, count in COUNTS.items():
        if name in limits and (value := int(count(clean, cloud))) > limits[name]:
            return f"{name}: {value} points, over {limits[name]}"
    radius = torch.full_like(cloud.points[..., :1], RADIUS)
    radius[:, : clean.shape[1]] = allowed_radius(clean)
    if (lengths(cloud.points) > radius * (1 + _RELATIVE_SLACK))[cloud.mask].any():
        return f"radius: a point lies outside {RADIUS}"
    for name, distance in DISTANCES.items():
        if name not in limits:
            continue
        limit, size = limits[name], float(distance(clean, cloud))
        if size > limit * (1 + _RELATIVE_SLACK):
            # Under a tiny limit, rounding the coordinates themselves is what counts.
            rounding = float(distance(clean, clean * (1 + _FLOAT32_STEP)))
            if size > limit * (1 + _RELATIVE_SLACK) + min(rounding, limit * _MOST_ROUNDING_SLACK):
                return f"{name}: {size:.6g}, over {limit:g}"
    return ""
