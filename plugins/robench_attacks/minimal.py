"""The smallest perturbation of each sample."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import cos, pi
from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor

from robench import Batch, Model, Threat, about, toolkit
from robench_attacks.balls import BALLS, Ball

# Fractions of the radius at the first and last steps: the step size, and the radius's change.
_STEP_SIZE, _RADIUS_CHANGE = (0.5, 0.01), (0.05, 0.001)
# The fraction of the passes that refine the best result of the short searches.
_REFINING_FRACTION = 0.3
# On a random model the radius grows this much faster than it shrinks, so that most draws succeed.
_GROWTH_IF_RANDOM = 19
# A success needs a margin above rounding error, so that the referee agrees with it.
_MIN_MARGIN = 1e-4
_MIN_STEPS = 30


def _cosine_decay(ends: tuple[float, float], step: int, steps: int) -> float:
    return ends[1] + (ends[0] - ends[1]) * (1 + cos(pi * step / steps)) / 2


@dataclass(frozen=True)
class _Search:
    model: Model
    clean: Tensor
    threat: Threat
    aim: toolkit.Aim
    ball: Ball
    best: toolkit.Best

    def run(self, start: Tensor, steps: int, loss: Callable[[Tensor], Tensor]) -> Tensor:
        """Maximise the loss within a ball that shrinks on success and grows on failure."""
        clean, ball, points = self.clean, self.ball, start
        radius = ball.size(start - clean)
        found = torch.zeros_like(radius, dtype=torch.bool)
        for step in range(steps):
            logits, gradient = toolkit.loss_gradient(
                self.model, points, self.aim.classes, lambda logits, _: loss(logits)
            )
            fooled = self.aim.margin(logits) > _MIN_MARGIN
            step_size = _cosine_decay(_STEP_SIZE, step, steps)
            change = _cosine_decay(_RADIUS_CHANGE, step, steps)
            self.best.offer(points, torch.where(fooled, -ball.distance(clean, points), -torch.inf))
            # A lucky draw on the clean cloud gives no radius to continue from.
            found |= fooled & (radius > 0)
            growth = change * (_GROWTH_IF_RANDOM if self.model.is_random else 1) * radius
            estimate = ball.estimate(gradient, loss(logits).abs() / 2).nan_to_num(0.0, 0.0, 0.0)
            # Until the first success, the ball also grows by a bounded linear estimate.
            growth += torch.where(found, 0, estimate.clamp_max(radius + 1))
            shrunk = radius.minimum(ball.size(points - clean)) * (1 - change)
            radius = torch.where(fooled, shrunk, radius + growth)
            offsets = points - clean + step_size * ball.step(gradient, radius)
            points = self.threat.project(clean, clean + ball.project(offsets, radius))
        return points


@about(changes="moves", goal="minimal", targeted=True)
def minimal(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    distance: Literal["l2", "chamfer", "moved"] = "l2",
    passes: Annotated[int, Field(ge=10)] = 500,
    target_classes: NonNegativeInt = 8,
) -> Tensor:
    """Find each sample's smallest perturbation, so that one run gives success at every budget.

    The search is that of Pintor et al.'s fast minimum-norm attack. It runs one short untargeted
    search and one towards each of the most likely wrong classes, and refines the best. On a random
    model there is one search, for a cloud that fools most draws. Run it under `unbounded`,
    where points stay within radius 1.5, and draw the curve with `report --figure budget`.

    Args:
        distance: The distance to minimise.
        passes: The largest number of forward passes on each sample.
        target_classes: How many of the most likely wrong classes get a search of their own.
    """
    clean, aim, model = batch.points, toolkit.Aim.of(batch, threat), model.averaged(1)
    threat, best = threat.or_else(moved=clean.shape[1]), toolkit.Best(clean)
    search = _Search(model, clean, threat, aim, BALLS[distance], best)
    if model.is_random:
        return search.run(clean, passes, aim.log_odds)
    losses: list[Callable[[Tensor], Tensor]] = [aim.log_odds]
    if not threat.targeted:
        with torch.no_grad():
            count = min(target_classes, passes // _MIN_STEPS - 2)
            targets = toolkit.top_wrong_classes(model(clean), batch.labels, count)
        losses += [
            partial(toolkit.logit_difference, targets=each, labels=batch.labels) for each in targets
        ]
    steps = int((1 - _REFINING_FRACTION) * (passes - 1)) // len(losses)
    last, *_ = [search.run(clean, steps, loss) for loss in losses]
    last = search.run(best.or_else(last), passes - 1 - steps * len(losses), aim.margin)
    return best.or_else(last)
