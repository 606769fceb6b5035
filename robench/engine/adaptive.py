"""A pipeline as an adaptive attack sees it: with a gradient, whether or not the defense has one."""

from dataclasses import dataclass
from warnings import catch_warnings

import torch
from torch import Tensor

from robench.engine.pipeline import Pipeline
from robench.tensors.clouds import Clouds
from robench.tensors.draws import Draws
from robench.tensors.isolation import isolated
from robench.threats.geometry import closest
from robench.toolkit.aim import log_odds

# From under the spacing of points to a usual budget, so that some cross a grid's cells.
_TRIAL_STEPS = (0.005, 0.03)
_PREFERENCE = 2.0
_LEAST_GAIN = 1e-30
# The share of the outputs' variance that an affine map of the inputs may leave unexplained.
_MOST_UNEXPLAINED = 0.1
_FEWEST_FOR_A_FIT = 8


@dataclass(frozen=True, eq=False)
class Adaptive:
    """A pipeline whose gradient is its own (`exact`), or else comes by BPDA.

    BPDA runs the true defense forward, and a simple stand-in for it backward.
    """

    pipeline: Pipeline
    exact: bool

    @classmethod
    def find(cls, pipeline: Pipeline, trial_clouds: Tensor) -> "Adaptive":
        """The defense's own gradient, unless steps along BPDA's achieve far more.

        That it exists proves nothing: through a voxel grid, some leaks by the cloud's minimum.
        """
        exact, guessed = cls(pipeline, exact=True), cls(pipeline, exact=False)
        if (own := exact._slope(trial_clouds)) is None:
            return guessed
        guess = guessed._slope(trial_clouds)
        # The two agree for a defense that only selects points, and then no step is needed.
        if guess is None or own[1].sign().equal(guess[1].sign()):
            return exact
        gain = exact._gain(trial_clouds, *own)
        return exact if _PREFERENCE * gain >= guessed._gain(trial_clouds, *guess) else guessed

    def _logits_at(self, points: Tensor) -> Tensor:
        with isolated(0, points.device, gradients=points.requires_grad):
            draws = Draws.seeded(0, range(len(points)), "trial", points.device)
            return self(Clouds.of(points), draws)

    def _slope(self, clouds: Tensor) -> tuple[Tensor, Tensor] | None:
        """The leading classes and the gradient of their log-odds, if there is one of any use."""
        points = clouds.clone().requires_grad_()
        with torch.enable_grad(), catch_warnings(action="ignore"):
            try:
                leaders = (logits := self._logits_at(points)).argmax(1)
                (gradient,) = torch.autograd.grad(log_odds(logits, leaders).sum(), points)
            except Exception:
                # Each library has its own way to refuse a tensor with a gradient.
                return None
        return (leaders, gradient) if gradient.isfinite().all() and gradient.any() else None

    def _gain(self, clouds: Tensor, leaders: Tensor, gradient: Tensor) -> float:
        """How much the leading class's log-odds differ between steps up and down the gradient."""
        steps = (size * gradient.sign() for size in _TRIAL_STEPS)
        gains = [
            log_odds(self._logits_at(clouds + step), leaders)
            - log_odds(self._logits_at(clouds - step), leaders)
            for step in steps
        ]
        # A gradient that shows no gain is still better than none.
        return max(float(torch.stack(gains).nan_to_num(0.0).sum()), _LEAST_GAIN)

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
    """`outputs`, with the gradient of a stand-in for the defense on the `inputs` `[1, N, 3]`.

    That is an affine map if one fits row by row, as for a turn. Otherwise each output hands its
    gradient to the nearest input.
    """
    outputs = outputs.detach().to(inputs)
    if not outputs.numel():
        return outputs
    sources = closest(outputs.reshape(1, -1, 3), inputs).view(outputs.shape)
    if outputs.shape[-2] == inputs.shape[1] > _FEWEST_FOR_A_FIT:
        before, after = (
            each - each.mean(-2, keepdim=True) for each in (inputs[0].detach(), outputs)
        )
        # Fitted as a change to the identity, which then holds across a flat cloud.
        matrix = torch.eye(3).to(inputs) + torch.linalg.pinv(before, rtol=1e-3) @ (after - before)
        unexplained, whole = (
            each.square().sum((-2, -1), keepdim=True) for each in (before @ matrix - after, after)
        )
        sources = torch.where(unexplained < _MOST_UNEXPLAINED * whole, inputs[0] @ matrix, sources)
    return outputs + (sources - sources.detach())
