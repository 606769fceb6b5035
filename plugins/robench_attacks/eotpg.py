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
    """I-FGM on the mean gradient of turned and jittered copies.

    No code or defaults are published, so these are robench's. Under `unbounded` it takes the
    budget l2=2.

    Args:
        steps: Gradient steps, which together are one budget long.
        views: The copies for each step.
        degrees: The largest turn about the up axis, either way.
        jitter: The standard deviation of the noise on each coordinate.
    """
    threat, aim, draws = threat.or_else(l2=2.0), toolkit.Aim.of(batch, threat), batch.draws

    def over_views(points: Tensor) -> tuple[None, Tensor]:
        total = torch.zeros_like(points)
        for _ in range(views):
            turn = about_axis(2, (2 * draws.uniform() - 1) * radians(degrees))
            view = points @ turn + jitter * draws.normal(*points.shape[1:])
            total += toolkit.aim_gradient(model, view, aim)[1] @ turn.mT
        return None, total

    return toolkit.ascend(model, batch, threat, steps=steps, step_size=1 / steps, steer=over_views)
