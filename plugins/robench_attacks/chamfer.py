"""The Chamfer attack."""

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from robench import Batch, Model, Threat, about, toolkit


@about(
    citation="Liu, Yu, Su, Adversarial shape perturbations on 3D point clouds, ECCV Workshops 2020",
    changes="moves",
    goal="minimal",
    targeted=True,
    stops_early=True,
)
def chamfer_attack(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    steps: PositiveInt = 20,
    rounds: PositiveInt = 20,
    lr: PositiveFloat = 0.1,
    l2_weight: NonNegativeFloat = 0.002,
    most_weight: PositiveFloat = 1e4,
) -> Tensor:
    """Fool the model with the smallest Chamfer distance, by a binary search on its weight.

    The penalty is the one-sided, unsquared Chamfer distance from the attacked cloud to the clean
    one. Under a budget each step is projected, and the learning rate is lowered so that one step
    does not exceed it. A sample that no round fools stays clean.

    Args:
        steps: The number of Adam steps in each round.
        rounds: The number of binary search steps on the penalty's weight.
        lr: Adam's largest learning rate.
        l2_weight: The weight of the L2 norm within the penalty.
        most_weight: The upper bound of the binary search.
    """
    clean, aim = batch.points, toolkit.Aim.of(batch, threat)
    lr = toolkit.capped_rate(threat, clean, lr)

    def penalty(clean: Tensor, points: Tensor) -> Tensor:
        return toolkit.gaps(points, clean).mean(1) + l2_weight * toolkit.l2(clean, points)

    def attempt(weights: Tensor) -> tuple[Tensor, Tensor]:
        latent = (1e-4 * batch.draws.normal(*clean.shape[1:])).requires_grad_()
        adam = toolkit.Adam(latent, lr=lr)
        for _ in range(steps):
            points = clean + latent.tanh()
            loss = aim.cross_entropy(model(points)) + weights * penalty(clean, points)
            (gradient,) = torch.autograd.grad(loss.sum(), latent)
            with torch.no_grad():
                adam.step(toolkit.feasible_gradient(threat, clean, points, gradient))
                points = threat.project(clean, clean + latent.tanh())
                latent.copy_((points - clean).clamp(-1 + 1e-6, 1 - 1e-6).atanh())
        return points, aim.margin(model(points)) > 0

    return toolkit.search_weight(attempt, clean, penalty, rounds=rounds, most=most_weight)
