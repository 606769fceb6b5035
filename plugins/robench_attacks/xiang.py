"""Xiang et al.'s perturbation, and their added points."""

from typing import Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from robench import Batch, Model, Threat, about, ops, toolkit
from robench_attacks.counts import allowed

CITATION = "Xiang, Qi, Li, Generating 3D adversarial point clouds, CVPR 2019"

# The authors' first and largest weight, for each distance.
_WEIGHTS = {"chamfer": (5e3, 4e4), "hausdorff": (200.0, 900.0)}
# A copy must differ from its point by more than rounding, or it loses every tie in a max pool.
_INITIAL_NOISE = 1e-4


@about(citation=CITATION, changes="moves", goal="minimal", targeted=True, stops_early=True)
def perturb(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    rounds: PositiveInt = 10,
    steps: PositiveInt = 500,
    lr: PositiveFloat = 0.01,
    first_weight: PositiveFloat = 10.0,
    most_weight: PositiveFloat = 80.0,
) -> Tensor:
    """Fool the model with the smallest L2 distance, by a binary search on its weight.

    Args:
        rounds: The number of binary search steps on the weight.
        steps: The number of Adam steps in each round.
        lr: Adam's learning rate.
        first_weight: The weight that the binary search starts with.
        most_weight: The upper bound of the binary search.
    """
    clean = batch.points

    return toolkit.minimise(
        model,
        toolkit.Aim.of(batch, threat),
        lambda: toolkit.ProjectedAdam.near(batch, threat, lr=lr),
        lambda points: toolkit.l2(clean, points),
        rounds=rounds,
        steps=steps,
        first=first_weight,
        most=most_weight,
    )


def critical_points(model: Model, batch: Batch, threat: Threat, count: int) -> Tensor:
    """The `count` points with the largest gradient, largest first; repeated if there are fewer."""
    _, gradient = toolkit.aim_gradient(model, batch.points, toolkit.Aim.of(batch, threat))
    order = gradient.norm(dim=-1).argsort(dim=1, descending=True, stable=True)
    return ops.gather(batch.points, order[:, torch.arange(count) % order.shape[1]])


def adding_optimiser(batch: Batch, threat: Threat, new: Tensor, lr: float) -> toolkit.ProjectedAdam:
    """An optimiser of the points `new`, which follow the clean ones."""
    start = torch.cat([batch.points, new + _INITIAL_NOISE * batch.draws.normal(*new.shape[1:])], 1)
    return toolkit.ProjectedAdam(threat, batch.points, start, lr=lr)


@about(citation=CITATION, changes="adds", goal="minimal", targeted=True, stops_early=True)
def add(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    points: PositiveInt = 512,
    distance: Literal["chamfer", "hausdorff"] = "chamfer",
    rounds: PositiveInt = 10,
    steps: PositiveInt = 500,
    lr: PositiveFloat = 0.01,
) -> Tensor:
    """Add independent points, as near to the surface as possible, to fool the model.

    They start on the points with the largest gradient, as in IF-Defense's code.

    Args:
        points: The number of points to add, if the threat allows that many.
        distance: The mean or the largest squared distance from a new point to the clean cloud.
        rounds: The number of binary search steps on that distance's weight.
        steps: The number of Adam steps in each round.
        lr: Adam's learning rate.
    """
    clean = batch.points
    if not (count := allowed(points, threat.added)):
        return clean
    initial_points = critical_points(model, batch, threat, count)

    def penalty(cloud: Tensor) -> Tensor:
        gaps = toolkit.gaps(cloud[:, -count:], clean).square()
        return gaps.mean(1) if distance == "chamfer" else gaps.amax(1)

    first, most = _WEIGHTS[distance]
    return toolkit.minimise(
        model,
        toolkit.Aim.of(batch, threat),
        lambda: adding_optimiser(batch, threat, initial_points, lr),
        penalty,
        rounds=rounds,
        steps=steps,
        first=first,
        most=most,
    )
