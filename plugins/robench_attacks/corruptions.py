"""PointCloud-C's seven corruptions, each at five levels."""

from math import radians
from typing import Any, Literal

import torch
from torch import Tensor

from robench import Batch, Clouds, Draws, Model, Threat, about, ops, toolkit
from robench_attacks.random import in_unit_ball
from robench_attacks.rotations import about_axis

Level = Literal[1, 2, 3, 4, 5]

_MAX_CLUSTERS = 7


def _refuses(threat: Threat, options: dict[str, Any]) -> str | None:
    return None if threat.unbounded else "a corruption's level sets its size; use -t unbounded"


_corruption = about(
    citation="Ren, Pan, Liu, Benchmarking and analyzing point cloud classification under "
    "corruptions, ICML 2022",
    access="none",
    refuses=_refuses,
)


def _count(batch: Batch, of_1024: int) -> int:
    """The published counts are for 1,024 points; other clouds get the same fraction."""
    return round(of_1024 * batch.points.shape[1] / 1024)


def _cluster_of(draws: Draws, count: int) -> Tensor:
    """Assign `count` points at random to between one and seven clusters: `[B, count]`."""
    return (draws.uniform(count) * (1 + draws.integers(_MAX_CLUSTERS, 1))).long()


@_corruption
def scale(model: Model, batch: Batch, threat: Threat, *, level: Level = 3) -> Tensor:
    """Stretch each axis by a random factor, then centre the cloud and scale it to radius 1.

    Args:
        level: Factors lie between 1/S and S, where S is 1.5 + 0.1 times the level.
    """
    largest = 1.5 + 0.1 * level
    points = batch.points * (1 / largest + (largest - 1 / largest) * batch.draws.uniform(1, 3))
    points = points - points.mean(1, keepdim=True)
    return points / points.norm(dim=-1).amax(1).clamp_min(1e-12)[:, None, None]


@_corruption
def jitter(model: Model, batch: Batch, threat: Threat, *, level: Level = 3) -> Tensor:
    """Add Gaussian noise.

    Args:
        level: The standard deviation is 0.01 times the level.
    """
    return batch.points + 0.01 * level * batch.draws.normal(*batch.points.shape[1:])


@_corruption
def rotate(model: Model, batch: Batch, threat: Threat, *, level: Level = 3) -> Tensor:
    """Rotate about each axis by a random angle.

    Args:
        level: The angles are up to 6 degrees times the level, in either direction.
    """
    angles = (2 * batch.draws.uniform(3) - 1) * radians(6 * level)
    x, y, z = (about_axis(axis, angles[:, axis]) for axis in range(3))
    return batch.points @ x @ y @ z


@_corruption
def drop_global(model: Model, batch: Batch, threat: Threat, *, level: Level = 3) -> Clouds:
    """Drop random points.

    Args:
        level: The fraction of the points that is dropped is (level + 1) / 8.
    """
    size = batch.points.shape[1]
    return Clouds(batch.points, batch.draws.permutation(size) >= size * (level + 1) // 8)


@_corruption
def drop_local(model: Model, batch: Batch, threat: Threat, *, level: Level = 3) -> Clouds:
    """Cut between one and seven holes, each around a random point.

    Args:
        level: Each level drops 100 of every 1,024 points.
    """
    points, size = batch.points, batch.points.shape[1]
    clusters = _cluster_of(batch.draws, _count(batch, 100 * level))
    kept = torch.ones_like(points[..., 0], dtype=torch.bool)
    for cluster in range(_MAX_CLUSTERS):
        centre = toolkit.top_points(batch.draws.uniform(size).where(kept, -1), 1)
        distances = (points - points[centre][:, None]).norm(dim=-1).where(kept, torch.inf)
        ranks = distances.argsort(dim=1, stable=True).argsort(1)
        kept &= ranks >= (clusters == cluster).sum(1, keepdim=True)
    return Clouds(points, kept)


@_corruption
def add_global(model: Model, batch: Batch, threat: Threat, *, level: Level = 3) -> Tensor:
    """Add points anywhere in the unit ball.

    Args:
        level: Each level adds 10 points for every 1,024.
    """
    return torch.cat([batch.points, in_unit_ball(batch.draws, _count(batch, 10 * level))], 1)


@_corruption
def add_local(model: Model, batch: Batch, threat: Threat, *, level: Level = 3) -> Tensor:
    """Add between one and seven Gaussian clusters, each around a random point.

    Args:
        level: Each level adds 100 points for every 1,024.
    """
    points, draws = batch.points, batch.draws
    clusters = _cluster_of(draws, count := _count(batch, 100 * level))
    centres = draws.integers(points.shape[1], _MAX_CLUSTERS).gather(1, clusters)
    widths = (0.075 + 0.05 * draws.uniform(_MAX_CLUSTERS)).gather(1, clusters)
    new = ops.gather(points, centres) + widths[..., None] * draws.normal(count, 3)
    return torch.cat([points, new / new.square().sum(-1, keepdim=True).clamp_min(1)], 1)
