"""Pointwise gradients in expectation over transformations."""

from math import radians

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from robench import Batch, Model, Threat, about, toolkit
from robench_attacks.rotations import about_axis


@about(
    citation="Yang, Zhang, Fang, Ni, Liu, Tian, Adversarial attack and defense on point sets, "
    "arXiv 1902.10899",
    changes="moves",
    targeted=True,
)
def eotpg(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    steps: PositiveInt = 10,
    views: PositiveInt = 10,
    degrees: NonNegativeFloat = 10.0,
    jitter: NonNegativeFloat = 0.01,
) -> Tensor:
    """Run I-FGM on the mean gradient of rotated and jittered copies.

    No code or defaults are published, so these are robench's. Under `unbounded` it uses the
    budget l2=2.

    Args:
        steps: The number of gradient steps. The step size is the budget divided by it.
        views: The number of copies in each step.
        degrees: The largest rotation about the up axis, in either direction.
        jitter: The standard deviation of the noise on each coordinate.
    """
    threat, aim, draws = threat.or_else(l2=2.0), toolkit.Aim.of(batch, threat), batch.draws

    def mean_gradient(points: Tensor) -> tuple[None, Tensor]:
        total = torch.zeros_like(points)
        for _ in range(views):
            rotation = about_axis(2, (2 * draws.uniform() - 1) * radians(degrees))
            view = points @ rotation + jitter * draws.normal(*points.shape[1:])
            total += toolkit.aim_gradient(model, view, aim)[1] @ rotation.mT
        return None, total

    return toolkit.ascend(
        model, batch, threat, steps=steps, step_size=1 / steps, steer=mean_gradient
    )
