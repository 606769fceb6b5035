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
        """Keep each cloud whose score is the highest so far for its sample."""
        better = scores > self.scores
        self.points = torch.where(better[:, None, None], points.detach(), self.points)
        self.scores = torch.where(better, scores.detach(), self.scores)

    def or_else(self, points: Tensor) -> Tensor:
        """The best clouds, with `points` for the samples that have none."""
        return torch.where(self.scores.isneginf()[:, None, None], points.detach(), self.points)


def loss_gradient(
    model: Callable[[Tensor], Tensor], points: Tensor, labels: Tensor, loss: Loss = log_odds
) -> tuple[Tensor, Tensor]:
    """The logits, and the gradient of each sample's loss. A non-finite entry becomes zero."""
    points = points.detach().requires_grad_()
    with torch.enable_grad():
        logits = model(points)
        total = loss(logits, labels).sum()
    (gradient,) = torch.autograd.grad(total, points, materialize_grads=True)
    return logits.detach(), gradient.nan_to_num(0.0, 0.0, 0.0)


def aim_gradient(
    model: Model, points: Tensor, aim: Aim, loss: Loss = log_odds
) -> tuple[Tensor, Tensor]:
    """Like `loss_gradient`, but under a targeted threat the negative gradient for the target."""
    logits, gradient = loss_gradient(model, points, aim.classes, loss)
    return logits, aim.sign * gradient


def gradient_norms(model: Model, batch: Batch) -> Tensor:
    """The norm of the loss's gradient at each clean point, `[B, N]`."""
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
    """Run projected gradient ascent (PGD), and return the iterate with the largest margin.

    On a random model that margin would reflect a lucky draw, so the last iterate is returned.

    Args:
        model: The model to fool.
        batch: The clean samples.
        threat: The limits. It may not be `unbounded`.
        steps: The number of steps. All are taken, even after a success, since any defense would
            undo a cloud that is just past the decision boundary.
        step_size: The length of a step, as a fraction of the budget.
        start: The clouds to start from, by default the clean ones.
        movable: A bool mask `[B, N]` of the points that may move. Under a `moved` limit the
            default is the points with the largest gradient at the start.
        constrain: The attack's own constraint, applied before each projection.
        loss: The loss to maximise. Under a targeted threat it is minimised for the target class.
        steer: A function from the clouds to their logits and an ascent direction, to use instead
            of the loss's gradient. If its logits are None, the last iterate is returned.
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
