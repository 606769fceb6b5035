"""Xiang et al.'s added clusters."""

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from robench import Batch, Model, Threat, about, toolkit
from robench_attacks.counts import allowed
from robench_attacks.xiang import CITATION, adding_optimiser, critical_points

# DBSCAN on the most critical points, as in IF-Defense's code.
_CANDIDATES, _EPS, _MIN_SAMPLES = 128, 0.2, 3


def allowed_groups(threat: Threat, groups: int, size: int) -> tuple[int, int]:
    """The number and size of the groups of points, reduced to what the threat allows."""
    groups = allowed(groups, threat.added)
    return groups, allowed(groups * size, threat.added) // max(1, groups)


def critical_clusters(model: Model, batch: Batch, threat: Threat, groups: int, size: int) -> Tensor:
    """`size` points of each of the largest clusters of critical points: `[B, groups, size, 3]`."""
    candidates = critical_points(model, batch, threat, min(_CANDIDATES, batch.points.shape[1]))
    chosen = []
    for cloud, draw in zip(candidates, batch.draws.uniform(groups, size), strict=True):
        found = _clusters(cloud)
        members = (found[group % len(found)] for group in range(groups))
        picks = zip(members, draw, strict=True)
        chosen.append(
            torch.stack([each[(fraction * len(each)).long()] for each, fraction in picks])
        )
    return torch.stack(chosen)


def _clusters(cloud: Tensor) -> list[Tensor]:
    """DBSCAN's clusters, largest first. If it finds none, the whole cloud is one."""
    near = ((cloud[:, None] - cloud).norm(dim=-1) <= _EPS).cpu().numpy()
    if not (core := near.sum(1) >= _MIN_SAMPLES).any():
        return [cloud]
    _, of_core = connected_components(near[core][:, core], directed=False)
    labels = np.where(near[:, core].any(1), of_core[near[:, core].argmax(1)], -1)
    order = np.argsort(-np.bincount(labels[labels >= 0]), kind="stable")
    return [cloud[torch.from_numpy(labels == label)] for label in order]


@about(citation=CITATION, changes="adds", goal="minimal", targeted=True, stops_early=True)
def clusters(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    clusters: PositiveInt = 3,
    size: PositiveInt = 32,
    surface_weight: NonNegativeFloat = 0.05,
    rounds: PositiveInt = 5,
    steps: PositiveInt = 500,
    lr: PositiveFloat = 0.01,
) -> Tensor:
    """Add a few tight clusters of points near the surface.

    Args:
        clusters: The number of clusters.
        size: The number of points in each, reduced if the threat allows fewer.
        surface_weight: The weight of the squared Chamfer distance relative to the diameters (mu).
        rounds: The number of binary search steps on the penalty's weight.
        steps: The number of Adam steps in each round.
        lr: Adam's learning rate.
    """
    clean, (clusters, size) = batch.points, allowed_groups(threat, clusters, size)
    if not size:
        return clean
    initial_points = critical_clusters(model, batch, threat, clusters, size).flatten(1, 2)

    def penalty(cloud: Tensor) -> Tensor:
        new = cloud[:, clean.shape[1] :]
        grouped = new.unflatten(1, (clusters, size))
        diameters = (grouped[:, :, None] - grouped[:, :, :, None]).norm(dim=-1).amax((2, 3))
        return diameters.sum(1) + surface_weight * toolkit.gaps(new, clean).square().mean(1)

    return toolkit.minimise(
        model,
        toolkit.Aim.of(batch, threat),
        lambda: adding_optimiser(batch, threat, initial_points, lr),
        penalty,
        rounds=rounds,
        steps=steps,
        first=5.0,
        most=30.0,
    )
