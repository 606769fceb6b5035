"""What AOF and AdvPC share: fooling the model on a cloud, and on another view of it."""

from collections.abc import Callable

import torch
from torch import Tensor

from robench import Batch, Model, Threat, toolkit


def fool_both(
    model: Model,
    batch: Batch,
    threat: Threat,
    view: Callable[[Tensor], Tensor],
    *,
    gamma: float,
    kappa: float,
    rounds: int,
    steps: int,
    lr: float,
) -> Tensor:
    """Return the nearest iterate that succeeds both itself and in its `view`, or else the last."""
    clean, aim = batch.points, toolkit.Aim.of(batch, threat)
    best = toolkit.Best(clean)
    for _ in range(rounds):
        adam = toolkit.ProjectedAdam.near(batch, threat, lr=lr)
        for _ in range(steps):
            own = model(adam.points)
            other = model(view(adam.points)) if gamma else own
            both = (aim.margin(own) > 0) & (aim.margin(other) > 0)
            best.offer(adam.points, torch.where(both, -toolkit.l2(clean, adam.points), -torch.inf))
            adam.step(torch.lerp(aim.cw_loss(own, kappa), aim.cw_loss(other, kappa), gamma))
    return best.or_else(adam.points)
