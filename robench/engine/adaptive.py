"""A pipeline as an adaptive attack sees it: with a gradient, whether or not the defense has one."""

from dataclasses import dataclass
from warnings import catch_warnings

import torch
from torch import Tensor

from robench.clouds import Clouds
from robench.draws import Draws
from robench.engine.isolation import isolated
from robench.engine.pipeline import Pipeline
from robench.threats.distances import closest


@dataclass(frozen=True, eq=False)
class Adaptive:
    """A pipeline whose gradient is its own (`exact`), or else comes by BPDA.

    BPDA runs the true defense forward. Backward, each point that reaches the victim hands its
    gradient to the nearest point that went into the defense.
    """

    pipeline: Pipeline
    exact: bool

    @classmethod
    def find(cls, pipeline: Pipeline, trial_clouds: Tensor) -> "Adaptive":
        """Try whether the defense carries a finite gradient that is not all zero."""
        points = trial_clouds.clone().requires_grad_()
        draws = Draws.seeded(0, range(len(points)), "trial", points.device)
        with isolated(0, points.device, gradients=True), catch_warnings(action="ignore"):
            try:
                logits = cls(pipeline, exact=True)(Clouds.of(points), draws)
                loss = (logits * draws.normal(logits.shape[1])).sum()
                (gradient,) = torch.autograd.grad(loss, points)
            except Exception:
                # Each library has its own way to refuse a tensor with a gradient.
                return cls(pipeline, exact=False)
        return cls(pipeline, exact=bool(gradient.isfinite().all() and gradient.any()))

    def __call__(self, clouds: Clouds, draws: Draws) -> Tensor:
        """The defense gets one cloud at a time, as from the judge: it may treat a batch as one."""
        wanted = torch.is_grad_enabled() and clouds.points.requires_grad
        defend = self._around if self.pipeline.wraps else self._defend
        # As before the judge, a defense may optimise.
        with torch.enable_grad():
            results = [
                defend((cloud if wanted else cloud.detach())[None].float(), draws[[row]])
                for row, cloud in enumerate(clouds.unbind())
            ]
        results = [each if wanted else each.detach() for each in results]
        if self.pipeline.wraps:
            return torch.cat(results)
        return self.pipeline.victim(Clouds.of(results), draws)

    def _defend(self, points: Tensor, draws: Draws) -> Tensor:
        if self.exact or not points.requires_grad:
            return self.pipeline.defend(points.clone(), draws).unbind()[0]
        return _linked(self.pipeline.defend(points.detach().clone(), draws).unbind()[0], points)

    def _around(self, points: Tensor, draws: Draws) -> Tensor:
        if self.exact or not points.requires_grad:
            return self.pipeline(points.clone(), draws, draws)
        answers: list[Tensor] = []

        def victim(clouds: Clouds, shuffles: Draws) -> Tensor:
            with torch.enable_grad():
                linked = Clouds(_linked(clouds.filled(), points), clouds.mask)
                answers.append(self.pipeline.victim(linked, shuffles))
            # A defense that optimises needs a graph of its own.
            if clouds.points.requires_grad:
                return self.pipeline.victim(clouds, shuffles)
            return answers[-1].detach()

        logits = self.pipeline.around(victim, points.detach().clone(), draws, draws).detach()
        # A defense that votes has no gradient after the victim either.
        mean = torch.cat(answers).mean(0) if answers else points[:, :0].sum()
        return logits + (mean - mean.detach())


def _linked(outputs: Tensor, inputs: Tensor) -> Tensor:
    """`outputs`, each of which hands its gradient to the nearest of the `inputs` `[1, N, 3]`."""
    outputs = outputs.detach().to(inputs)
    if not outputs.numel():
        return outputs
    sources = closest(outputs.reshape(1, -1, 3), inputs).view(outputs.shape)
    return outputs + (sources - sources.detach())
