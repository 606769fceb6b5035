"""Xiang et al.'s added objects."""

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from robench import Batch, Model, Threat, about, ops, toolkit
from robench_attacks.rotations import about_axis
from robench_attacks.xiang import CITATION
from robench_attacks.xiang_clusters import allowed_groups, critical_clusters

# A toy airplane as strokes: fuselage, wings, tailplanes and fin.
_STROKES = [
    [(-1, 0, 0), (1, 0, 0)],
    *([(0.25, 0, 0), (-0.2, side * 0.95, 0)] for side in (1, -1)),
    *([(-0.75, 0, 0), (-0.93, side * 0.35, 0)] for side in (1, -1)),
    [(-0.75, 0, 0), (-0.93, 0, 0.35)],
]


def airplane(size: int) -> Tensor:
    """`size` points spread evenly over the toy airplane, within radius 1."""
    starts, ends = torch.tensor(_STROKES).unbind(1)
    dense = starts.lerp(ends, torch.linspace(0, 1, max(size, 64))[:, None, None]).flatten(0, 1)
    return ops.gather(dense[None], ops.farthest_points(dense[None], size))[0]


class _ObjectOptimiser:
    """Adam on each object's offsets, position and rotation about the up axis."""

    def __init__(
        self,
        threat: Threat,
        clean: Tensor,
        template: Tensor,
        positions: Tensor,
        angles: Tensor,
        lr: float,
    ) -> None:
        self._threat, self._clean, self._template = threat, clean, template
        self.offsets = positions.new_zeros(*angles.shape, *template.shape, requires_grad=True)
        self._positions, self._angles = positions.clone().requires_grad_(), angles.requires_grad_()
        self._adam = toolkit.Adam(self.offsets, self._positions, self._angles, lr=lr)

    @property
    def points(self) -> Tensor:
        objects = (self._template + self.offsets) @ about_axis(2, self._angles) + self._positions
        cloud = torch.cat([self._clean, objects.flatten(1, 2)], 1)
        return self._threat.project(self._clean, cloud) + (cloud - cloud.detach())

    def step(self, losses: Tensor) -> None:
        self._adam.descend(losses)


@about(citation=CITATION, changes="adds", goal="minimal", targeted=True, stops_early=True)
def objects(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    objects: PositiveInt = 3,
    size: PositiveInt = 64,
    radius: PositiveFloat = 0.3,
    surface_weight: NonNegativeFloat = 0.2,
    rounds: PositiveInt = 5,
    steps: PositiveInt = 500,
    lr: PositiveFloat = 0.01,
) -> Tensor:
    """Add a few small airplanes near the surface, deformed as little as possible.

    The airplane is robench's own, of six strokes; the authors take one of ModelNet's.

    Args:
        objects: The number of objects.
        size: The number of points in each, reduced if the threat allows fewer.
        radius: The radius of an object.
        surface_weight: The weight of the squared Chamfer distance relative to the deformation (mu).
        rounds: The number of binary search steps on the penalty's weight.
        steps: The number of Adam steps in each round.
        lr: Adam's learning rate.
    """
    clean, (objects, size) = batch.points, allowed_groups(threat, objects, size)
    if not size:
        return clean
    positions = critical_clusters(model, batch, threat, objects, size).mean(2, keepdim=True)
    template, optimisers = radius * airplane(size).to(clean), []

    def begin() -> _ObjectOptimiser:
        angles = 2 * torch.pi * batch.draws.uniform(objects)
        optimisers.append(_ObjectOptimiser(threat, clean, template, positions, angles, lr))
        return optimisers[-1]

    def penalty(cloud: Tensor) -> Tensor:
        surface = toolkit.gaps(cloud[:, clean.shape[1] :], clean).square().mean(1)
        return optimisers[-1].offsets.flatten(1).norm(dim=1) + surface_weight * surface

    aim = toolkit.Aim.of(batch, threat)
    return toolkit.minimise(
        model, aim, begin, penalty, rounds=rounds, steps=steps, first=5.0, most=40.0
    )
