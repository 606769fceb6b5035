"""Auto-PGD."""

from collections.abc import Callable, Iterator
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor

from robench import Batch, Model, Threat, about, toolkit

_RIVALS = 9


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
    loss: Literal["ce", "rivals"] = "ce",
) -> Tensor:
    """Projected ascent with momentum, which halves its step when the loss stops rising.

    Under `unbounded` it takes l2=2.

    Args:
        steps: Gradient steps in a run.
        loss: `ce` is one run on the cross-entropy. `rivals` is a run towards each of the nine
            likeliest wrong classes, on the targeted difference-of-logits ratio.
    """
    threat, aim = threat.or_else(l2=2.0), toolkit.Aim.of(batch, threat)
    best = toolkit.Best(batch.points)
    losses: list[Callable[[Tensor], Tensor]] = [aim.log_odds]
    if loss == "rivals" and not threat.targeted:
        with torch.no_grad():
            rivals = toolkit.likeliest_rivals(model(batch.points), batch.labels, _RIVALS)
        losses = [_ratio(rival, batch.labels) for rival in rivals]
    for each in losses:
        for points, logits in _iterates(model, batch, threat, each, steps):
            best.offer(points, aim.margin(logits))
    return best.points


def _ratio(rivals: Tensor, labels: Tensor) -> Callable[[Tensor], Tensor]:
    def loss(logits: Tensor) -> Tensor:
        top = logits.topk(min(4, logits.shape[1])).values
        scale = top[:, 0] - top[:, -2:].mean(1) if top.shape[1] == 4 else 1.0
        return toolkit.lead(logits, rivals, labels) / (scale + 1e-12)

    return loss


def checkpoints(steps: int) -> dict[int, int]:
    """The steps after which the step size is reviewed, each with its gap from the one before."""
    gap, shrink, least = (max(1, int(share * steps)) for share in (0.22, 0.03, 0.06))
    found, step = {}, gap
    while step <= steps:
        found[step] = gap
        gap = max(gap - shrink, least)
        step += gap
    return found


def _iterates(
    model: Model, batch: Batch, threat: Threat, loss: Callable[[Tensor], Tensor], steps: int
) -> Iterator[tuple[Tensor, Tensor]]:
    def slope(points: Tensor) -> tuple[Tensor, Tensor]:
        return toolkit.loss_gradient(model, points, batch.labels, lambda logits, _: loss(logits))

    clean, reviews = batch.points, checkpoints(steps)
    noise = toolkit.steepest(threat, batch.draws.normal(*clean.shape[1:]), points=clean)
    points = before = threat.project(clean, clean + noise)
    logits, gradient = slope(points)
    value = reviewed = loss(logits)
    top, top_gradient = toolkit.Best(points), toolkit.Best(gradient)
    top.offer(points, value)
    top_gradient.offer(gradient, value)
    rate, rises = torch.full_like(clean[:, :1, :1], 2.0), torch.zeros_like(value)
    halved = torch.ones_like(value, dtype=torch.bool)
    for step in range(1, steps + 1):
        ahead = threat.project(
            clean, points + rate * toolkit.steepest(threat, gradient, points=points)
        )
        if step > 1:
            ahead = threat.project(clean, points.lerp(ahead, 0.75) + 0.25 * (points - before))
        before, points = points, ahead
        logits, gradient = slope(points)
        yield points, logits
        rises, value = rises + (loss(logits) > value), loss(logits)
        top.offer(points, value)
        top_gradient.offer(gradient, value)
        if step in reviews:
            halved = (rises <= 0.75 * reviews[step]) | (~halved & (top.scores <= reviewed))
            back = halved[:, None, None]
            rate, points = rate.where(~back, rate / 2), top.points.where(back, points)
            gradient = top_gradient.points.where(back, gradient)
            rises, reviewed = torch.zeros_like(rises), top.scores
