"""Auto-PGD."""

from collections.abc import Callable, Iterator
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor

from robench import Batch, Model, Threat, about, toolkit

_TARGET_CLASSES = 9


@about(
    citation="Croce, Hein, Reliable evaluation of adversarial robustness with an ensemble of "
    "diverse parameter-free attacks, ICML 2020",
    changes="moves",
    targeted=True,
    stops_early=True,
)
def apgd(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    steps: PositiveInt = 100,
    loss: Literal["ce", "targeted-dlr"] = "ce",
) -> Tensor:
    """Run Auto-PGD: PGD with momentum, which halves its step size when the loss stalls.

    Under `unbounded` it uses l2=2.

    Args:
        steps: The number of gradient steps in each run.
        loss: `ce` is APGD-CE, one run on the cross-entropy. `targeted-dlr` is APGD-T, a run on the
            targeted DLR loss towards each of the nine most likely wrong classes.
    """
    threat, aim = threat.or_else(l2=2.0), toolkit.Aim.of(batch, threat)
    best = toolkit.Best(batch.points)
    losses: list[Callable[[Tensor], Tensor]] = [aim.log_odds]
    if loss == "targeted-dlr" and not threat.targeted:
        with torch.no_grad():
            targets = toolkit.top_wrong_classes(model(batch.points), batch.labels, _TARGET_CLASSES)
        losses = [_targeted_dlr(target, batch.labels) for target in targets]
    for each in losses:
        for points, logits in _iterates(model, batch, threat, each, steps):
            best.offer(points, aim.margin(logits))
    return best.points


def _targeted_dlr(targets: Tensor, labels: Tensor) -> Callable[[Tensor], Tensor]:
    def loss(logits: Tensor) -> Tensor:
        top = logits.topk(min(4, logits.shape[1])).values
        scale = top[:, 0] - top[:, -2:].mean(1) if top.shape[1] == 4 else 1.0
        return toolkit.logit_difference(logits, targets, labels) / (scale + 1e-12)

    return loss


def checkpoints(steps: int) -> dict[int, int]:
    """The steps after which the step size may be halved, each with the steps since the last."""
    gap, shrink, smallest = (max(1, int(fraction * steps)) for fraction in (0.22, 0.03, 0.06))
    found, step = {}, gap
    while step <= steps:
        found[step] = gap
        gap = max(gap - shrink, smallest)
        step += gap
    return found


def _iterates(
    model: Model, batch: Batch, threat: Threat, loss: Callable[[Tensor], Tensor], steps: int
) -> Iterator[tuple[Tensor, Tensor]]:
    def logits_and_gradient(points: Tensor) -> tuple[Tensor, Tensor]:
        return toolkit.loss_gradient(model, points, batch.labels, lambda logits, _: loss(logits))

    clean, intervals = batch.points, checkpoints(steps)
    noise = toolkit.steepest(threat, batch.draws.normal(*clean.shape[1:]), points=clean)
    points = previous = threat.project(clean, clean + noise)
    logits, gradient = logits_and_gradient(points)
    value = checkpoint_loss = loss(logits)
    best, best_gradient = toolkit.Best(points), toolkit.Best(gradient)
    best.offer(points, value)
    best_gradient.offer(gradient, value)
    step_size, increases = torch.full_like(clean[:, :1, :1], 2.0), torch.zeros_like(value)
    halved = torch.ones_like(value, dtype=torch.bool)
    for step in range(1, steps + 1):
        move = step_size * toolkit.steepest(threat, gradient, points=points)
        ahead = threat.project(clean, points + move)
        if step > 1:
            ahead = threat.project(clean, points.lerp(ahead, 0.75) + 0.25 * (points - previous))
        previous, points = points, ahead
        logits, gradient = logits_and_gradient(points)
        yield points, logits
        increases, value = increases + (loss(logits) > value), loss(logits)
        best.offer(points, value)
        best_gradient.offer(gradient, value)
        if step in intervals:
            oscillates = increases <= 0.75 * intervals[step]
            halved = oscillates | (~halved & (best.scores <= checkpoint_loss))
            reset = halved[:, None, None]
            step_size = step_size.where(~reset, step_size / 2)
            points = best.points.where(reset, points)
            gradient = best_gradient.points.where(reset, gradient)
            increases, checkpoint_loss = torch.zeros_like(increases), best.scores
