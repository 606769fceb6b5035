"""Projected gradient ascent."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from robench.threats.threat import Threat
from robench.toolkit.aim import Aim, log_odds
from robench.toolkit.batch import Batch
from robench.toolkit.budget import steepest, top_points
from robench.toolkit.model import Model

Loss = Callable[[Tensor, Tensor], Tensor]
Steer = Callable[[Tensor], tuple[Tensor | None, Tensor]]


class Best:
    """Each sample's best cloud so far, in `points`, and its score, in `scores`."""

    def __init__(self, points: Tensor) -> None:
        self.points = points.detach().clone()
        self.scores = points.new_full((len(points),), -torch.inf)

    def offer(self, points: Tensor, scores: Tensor) -> None:
        """Keep the clouds whose score is higher than any before."""
        better = scores > self.scores
        self.points = torch.where(better[:, None, None], points.detach(), self.points)
        self.scores = torch.where(better, scores.detach(), self.scores)

    def or_else(self, points: Tensor) -> Tensor:
        """The best clouds, and these for the samples that have none."""
        return torch.where(self.scores.isneginf()[:, None, None], points.detach(), self.points)


def loss_gradient(
    model: Callable[[Tensor], Tensor], points: Tensor, labels: Tensor, loss: Loss = log_odds
) -> tuple[Tensor, Tensor]:
    """The logits, and the gradient of each sample's loss: zero where the model gives none."""
    points = points.detach().requires_grad_()
    with torch.enable_grad():
        logits = model(points)
        total = loss(logits, labels).sum()
    (gradient,) = torch.autograd.grad(total, points, materialize_grads=True)
    return logits.detach(), gradient.nan_to_num(0.0, 0.0, 0.0)


def aim_gradient(
    model: Model, points: Tensor, aim: Aim, loss: Loss = log_odds
) -> tuple[Tensor, Tensor]:
    """As `loss_gradient`, but towards the aim: down the target's loss, if there is a target."""
    logits, gradient = loss_gradient(model, points, aim.classes, loss)
    return logits, aim.sign * gradient


def gradient_norms(model: Model, batch: Batch) -> Tensor:
    """The length of each clean point's loss gradient, `[B, N]`."""
    return loss_gradient(model, batch.points, batch.labels)[1].norm(dim=-1)


def ascend(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    steps: int,
    step_size: float,
    start: Tensor | None = None,
    movable: Tensor | None = None,
    constrain: Callable[[Tensor], Tensor] | None = None,
    loss: Loss = log_odds,
    steer: Steer | None = None,
) -> Tensor:
    """Take steepest steps, project each, and return the cloud that had the best margin.

    On a random model that would pick the luckiest draw, so there the last cloud is returned.

    Args:
        model: The model to fool.
        batch: The clean samples.
        threat: The limits; not `unbounded`.
        steps: All are taken: a cloud on the decision boundary would survive no defense.
        step_size: Each step's length, as a share of the budget.
        start: Where to begin, in place of the clean cloud.
        movable: A bool mask `[B, N]` of the points that may move. Under a `moved` limit the
            default is the points with the largest gradient at the start.
        constrain: The attack's own constraint, applied before each projection.
        loss: What to raise; under a targeted threat, what to lower for the target.
        steer: From the clouds to their logits and the way to go, in place of the loss's gradient.
            If it gives None for the logits, the last cloud is returned.
    """
    clean, aim = batch.points, Aim.of(batch, threat)
    steer = steer or partial(aim_gradient, model, aim=aim, loss=loss)
    points = clean if start is None else threat.project(clean, start)
    best = Best(points)
    for step in range(steps):
        logits, gradient = steer(points)
        if step and logits is not None:
            best.offer(points, aim.margin(logits))
        if movable is None and threat.moved is not None:
            movable = top_points(gradient.norm(dim=-1), threat.moved)
        if movable is None:
            points = points + step_size * steepest(threat, gradient, points=points)
        else:
            movers = int(movable.sum(1).max())
            move = steepest(threat, gradient * movable[..., None], movers, points=points)
            points = torch.where(movable[..., None], points + step_size * move, clean)
        points = threat.project(clean, constrain(points) if constrain else points)
    if model.is_random:
        return points
    with torch.no_grad():
        best.offer(points, aim.margin(model(points)))
    return best.points
