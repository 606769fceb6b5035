"""Adam, with and without a projection into a threat."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from robench.threats.threat import Threat
from robench.toolkit.batch import Batch
from robench.toolkit.budget import capped_rate, feasible_gradient


class Adam:
    """Torch's fused Adam. Unlike `torch.optim.Adam`, it spends no time importing the compiler.

    It changes the tensors in place. `lr` may be set between steps.
    """

    def __init__(
        self, *tensors: Tensor, lr: float, betas: tuple[float, float] = (0.9, 0.999)
    ) -> None:
        self.lr, self._tensors, self._betas = lr, list(tensors), betas
        if not all(each.is_contiguous() for each in tensors):
            raise ValueError("Adam takes contiguous tensors; call .contiguous() on them first")
        self._means, self._squares = ([*map(torch.zeros_like, tensors)] for _ in betas)
        self._steps = [each.new_zeros((), dtype=torch.float32) for each in tensors]

    def descend(self, losses: Tensor) -> None:
        """Take a step that lowers these losses."""
        self.step(*torch.autograd.grad(losses.sum(), self._tensors, materialize_grads=True))

    @torch.no_grad()
    def step(self, *gradients: Tensor) -> None:
        """Take a step with these gradients, one for each tensor."""
        adam(
            self._tensors,
            [each.contiguous() for each in gradients],
            self._means,
            self._squares,
            [],
            self._steps,
            fused=True,
            amsgrad=False,
            beta1=self._betas[0],
            beta2=self._betas[1],
            lr=self.lr,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )


class ProjectedAdam:
    """Adam on the clouds `points`, which are projected into the threat after each step.

    Args:
        threat: The limits.
        clean: The clean clouds.
        start: The first clouds. If they have added points, only those move.
        lr: The learning rate. It is lowered if one step would exceed the budget.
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
        self.points = threat.project(clean, start).clone().contiguous().requires_grad_()
        rate = lr if self._adds else capped_rate(threat, clean, lr)
        self._adam = Adam(self.points, lr=rate)

    @classmethod
    def near(cls, batch: Batch, threat: Threat, **settings: Any) -> "ProjectedAdam":
        """Start from the clean clouds plus tiny noise, so that a distance has a gradient."""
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
            self._adam.step(gradient)
            self.points.copy_(self._threat.project(self._clean, self._constrain(self.points)))
