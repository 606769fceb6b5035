"""Adam within a threat."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from robench.batch import Batch
from robench.threats.threat import Threat
from robench.toolkit.budget import capped_rate, feasible_gradient


class ProjectedAdam:
    """Holds `points`, which each `step` moves to lower a loss, within the threat.

    Args:
        threat: The limits.
        clean: The clean clouds.
        start: Where to begin. Rows past the clean ones are added points, and then only those move.
        lr: Adam's rate; less if one step would overshoot the budget.
        constrain: The attack's own constraint, applied before each projection.
    """

    def __init__(
        self,
        threat: Threat,
        clean: Tensor,
        start: Tensor,
        *,
        lr: float,
        constrain: Callable[[Tensor], Tensor] = lambda points: points,
    ) -> None:
        self._threat, self._clean, self._constrain = threat, clean, constrain
        self._adds = start.shape[1] > clean.shape[1]
        self.points = threat.project(clean, start).clone().requires_grad_()
        rate = lr if self._adds else capped_rate(threat, clean, lr)
        self._adam = torch.optim.Adam([self.points], lr=rate, fused=True)

    @classmethod
    def near(cls, batch: Batch, threat: Threat, **settings: Any) -> "ProjectedAdam":
        """Start a hair away from the clean clouds, where a distance has a gradient."""
        start = batch.points + 1e-7 * batch.draws.normal(*batch.points.shape[1:])
        return cls(threat, batch.points, start, **settings)

    def step(self, losses: Tensor) -> None:
        """Lower each sample's loss, which was computed from `points`."""
        (gradient,) = torch.autograd.grad(losses.sum(), self.points, materialize_grads=True)
        with torch.no_grad():
            gradient = gradient.nan_to_num(0.0, 0.0, 0.0)
            if self._adds:
                gradient[:, : self._clean.shape[1]] = 0
            else:
                gradient = feasible_gradient(self._threat, self._clean, self.points, gradient)
            self.points.grad = gradient.contiguous()
            self._adam.step()
            self.points.copy_(self._threat.project(self._clean, self._constrain(self.points)))
