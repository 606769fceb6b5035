"""A pipeline as an adaptive attack sees it: differentiable, even if the defense is not."""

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

# Step sizes from below the spacing of points up to a usual budget, so that points change voxel.
_TRIAL_STEPS = (0.005, 0.03)
# BPDA is chosen if its steps change the loss over this many times as much.
_BPDA_FACTOR = 2.0
_SMALLEST_CHANGE = 1e-30
# The share of the outputs' variance that an affine map of the inputs may leave unexplained.
_MOST_UNEXPLAINED = 0.1
_FEWEST_FOR_A_FIT = 8


@dataclass(frozen=True, eq=False)
class Adaptive:
    """A pipeline whose gradient is its own (`exact`), or else comes by BPDA.

    BPDA runs the true defense forward, and a differentiable approximation of it backward.
    """

    pipeline: Pipeline
    exact: bool

    @classmethod
    def find(cls, pipeline: Pipeline, trial_clouds: Tensor) -> "Adaptive":
        """Choose the defense's own gradient, unless steps along BPDA's change the loss far more.

        A nonzero gradient can still be useless: a voxel grid has one through the cloud's minimum.
        """
        exact, bpda = cls(pipeline, exact=True), cls(pipeline, exact=False)
        if (exact_gradient := exact._gradient(trial_clouds)) is None:
            return bpda
        bpda_gradient = bpda._gradient(trial_clouds)
        # The two agree for a defense that only selects points, and then no step is needed.
        if bpda_gradient is None or exact_gradient[1].sign().equal(bpda_gradient[1].sign()):
            return exact
        exact_change = exact._loss_change(trial_clouds, *exact_gradient)
        bpda_change = bpda._loss_change(trial_clouds, *bpda_gradient)
        return exact if bpda_change <= _BPDA_FACTOR * exact_change else bpda

    def _logits_at(self, points: Tensor) -> Tensor:
        with isolated(0, points.device, gradients=points.requires_grad):
            draws = Draws.seeded(0, range(len(points)), "trial", points.device)
            return self(Clouds.of(points), draws)

    def _gradient(self, clouds: Tensor) -> tuple[Tensor, Tensor] | None:
        """The predicted classes and the gradient of their log-odds; None if zero or not finite."""
        points = clouds.clone().requires_grad_()
        with torch.enable_grad(), catch_warnings(action="ignore"):
            try:
                predictions = (logits := self._logits_at(points)).argmax(1)
                (gradient,) = torch.autograd.grad(log_odds(logits, predictions).sum(), points)
            except Exception:
                # Each library has its own way to refuse a tensor with a gradient.
                return None
        return (predictions, gradient) if gradient.isfinite().all() and gradient.any() else None

    def _loss_change(self, clouds: Tensor, predictions: Tensor, gradient: Tensor) -> float:
        """How much the predictions' log-odds differ between a step up and down the gradient."""
        steps = (size * gradient.sign() for size in _TRIAL_STEPS)
        changes = [
            log_odds(self._logits_at(clouds + step), predictions)
            - log_odds(self._logits_at(clouds - step), predictions)
            for step in steps
        ]
        # Above zero, so that the exact gradient wins where neither changes anything.
        return max(float(torch.stack(changes).nan_to_num(0.0).sum()), _SMALLEST_CHANGE)

    def __call__(self, clouds: Clouds, draws: Draws) -> Tensor:
        """The defense gets one cloud at a time, as from the referee, since it may mix a batch."""
        needs_gradient = torch.is_grad_enabled() and clouds.points.requires_grad
        defend = self._around if self.pipeline.wraps else self._defend
        # A defense may run an optimiser of its own.
        with torch.enable_grad():
            results = [
                defend((cloud if needs_gradient else cloud.detach())[None].float(), draws[[row]])
                for row, cloud in enumerate(clouds.unbind())
            ]
        results = [each if needs_gradient else each.detach() for each in results]
        if self.pipeline.wraps:
            return torch.cat(results)
        return self.pipeline.victim(Clouds.of(results), draws)

    def _defend(self, points: Tensor, draws: Draws) -> Tensor:
        if self.exact or not points.requires_grad:
            return self.pipeline.defend(points.clone(), draws).unbind()[0]
        return _with_bpda_gradient(
            self.pipeline.defend(points.detach().clone(), draws).unbind()[0], points
        )

    def _around(self, points: Tensor, draws: Draws) -> Tensor:
        if self.exact or not points.requires_grad:
            return self.pipeline(points.clone(), draws, draws)
        answers: list[Tensor] = []

        def victim(clouds: Clouds, shuffles: Draws) -> Tensor:
            with torch.enable_grad():
                linked = Clouds(_with_bpda_gradient(clouds.filled(), points), clouds.mask)
                answers.append(self.pipeline.victim(linked, shuffles))
            # A defense that optimises needs a graph of its own.
            if clouds.points.requires_grad:
                return self.pipeline.victim(clouds, shuffles)
            return answers[-1].detach()

        logits = self.pipeline.around(victim, points.detach().clone(), draws, draws).detach()
        # A defense that votes has no gradient after the victim either.
        mean = torch.cat(answers).mean(0) if answers else points[:, :0].sum()
        return logits + (mean - mean.detach())


def _with_bpda_gradient(outputs: Tensor, inputs: Tensor) -> Tensor:
    """`outputs`, with the gradient of an approximation of the defense at `inputs` `[1, N, 3]`.

    That is an affine map if one fits, as for a rotation. Otherwise each output point passes its
    gradient to the nearest input point.
    """
    outputs = outputs.detach().to(inputs)
    if not outputs.numel():
        return outputs
    sources = closest(outputs.reshape(1, -1, 3), inputs).view(outputs.shape)
    if outputs.shape[-2] == inputs.shape[1] > _FEWEST_FOR_A_FIT:
        mean = inputs[0].detach().mean(0)
        before, after = inputs[0].detach() - mean, outputs - outputs.mean(-2, keepdim=True)
        matrix, fits = _linear_fit(before, after)
        if not fits.all():
            # Rotating and scaling keep the order of the distances from the centre, so that order
            # pairs the points even if the defense has shuffled them.
            by_radius, fits_shuffled = _linear_fit(
                _sorted_by_radius(before), _sorted_by_radius(after)
            )
            mapped = ((inputs[0] - mean) @ by_radius).reshape(-1, *before.shape)
            nearest = closest(after.reshape(mapped.shape), mapped).view(outputs.shape)
            sources = torch.where(fits_shuffled, nearest, sources)
        sources = torch.where(fits, inputs[0] @ matrix, sources)
    return outputs + (sources - sources.detach())


def _linear_fit(before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
    """The least-squares matrix between the rows of centred clouds, and whether it fits well."""
    # Fitted as a change to the identity, which then holds across a flat cloud.
    matrix = torch.eye(3).to(before) + torch.linalg.pinv(before, rtol=1e-3) @ (after - before)
    unexplained, whole = (
        each.square().sum((-2, -1), keepdim=True) for each in (before @ matrix - after, after)
    )
    return matrix, unexplained < _MOST_UNEXPLAINED * whole


def _sorted_by_radius(points: Tensor) -> Tensor:
    return points.take_along_dim(points.norm(dim=-1, keepdim=True).argsort(-2), dim=-2)
