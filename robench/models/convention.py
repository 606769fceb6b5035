"""A network's input layout and output format, detected by calling it on random clouds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from robench.base.errors import RobenchError
from robench.models.sources import error_with_location
from robench.tensors.isolation import isolated
from robench.tensors.networks import are_probabilities, frozen_copy, logits_of
from robench.tensors.normals import estimate_normals

_BATCH_SIZE = 2
# The later ones are for networks that take one number of points only.
_POINT_COUNTS = (1024, 2048, 512, 256)
_MAX_CHANNELS = 6
_EPSILON = 1e-30


@dataclass(frozen=True)
class Convention:
    """How a network is called. The default is `[B, N, 3]` in and logits out.

    Attributes:
        channels_first: It takes `[B, C, N]`.
        normals: It takes normals as three more channels.
        output: The position or key of the scores, if it returns several things.
        probabilities: The scores have passed a softmax, whose gradient vanishes.
    """

    channels_first: bool = False
    normals: bool = False
    output: int | str | None = None
    probabilities: bool = False

    def prepare_input(self, points: Tensor) -> Tensor:
        if self.normals:
            points = torch.cat([points, estimate_normals(points)], dim=2)
        return points.transpose(1, 2).contiguous() if self.channels_first else points

    def logits(self, result: Any, clouds: int) -> Tensor:
        scores = logits_of(result if self.output is None else result[self.output], clouds)
        return (scores + _EPSILON).log() if self.probabilities else scores


@dataclass(frozen=True)
class Detected:
    """A convention under which a frozen copy of the network ran."""

    network: nn.Module
    convention: Convention
    logits: int


def detect_convention(
    network: nn.Module,
    name: str,
    channels_first: bool | None = None,
    normals: bool | None = None,
    output: int | str | None = None,
) -> Detected:
    """Try the usual conventions that agree with what is given."""
    candidates = [
        Convention(first, with_normals, output)
        for with_normals in (False, True)
        for first in (False, True)
        if channels_first in (None, first) and normals in (None, with_normals)
    ]
    failures: dict[str, list[str]] = {}
    for copy, clouds in _trial_inputs(network):
        ran = []
        for candidate in candidates:
            try:
                detected, uses_all_points = _try(copy, candidate, clouds)
            except Exception as error:
                if clouds.shape[1] == _POINT_COUNTS[0] and clouds.is_cpu:
                    shape = str(list(candidate.prepare_input(clouds).shape))
                    failures.setdefault(error_with_location(error), []).append(shape)
                continue
            if uses_all_points:
                return detected
            ran.append(detected)
        if ran:
            return ran[0]
    reasons = "; ".join(f"on {' and '.join(shapes)}, {why}" for why, shapes in failures.items())
    raise RobenchError(f"{name} gives no logits: {reasons}")


def _trial_inputs(network: nn.Module) -> Iterator[tuple[nn.Module, Tensor]]:
    """A frozen copy and random clouds for each device and size. Some code only runs on CUDA."""
    for device in ("cpu", "cuda")[: 1 + torch.cuda.is_available()]:
        copy = frozen_copy(network).to(device).float()
        for size in _POINT_COUNTS:
            generator = torch.Generator().manual_seed(0)
            cube = torch.rand(_BATCH_SIZE, size, 3, generator=generator, dtype=torch.float32) - 0.5
            yield copy, cube.to(device)


def _try(network: nn.Module, convention: Convention, clouds: Tensor) -> tuple[Detected, bool]:
    """Call the network, and also report whether its output depends on all the points.

    Code that slices `x[:, :3]` runs on the wrong layout too, but then sees only three points.
    """

    def call(points: Tensor, gradients: bool = False) -> Any:
        with isolated(0, points.device, gradients=gradients):
            return network(
                convention.prepare_input(points.clone().requires_grad_(gradients).clone())
            )

    result = call(clouds)
    if convention.output is None and len(keys := _candidate_keys(result)) > 0:
        key = keys[0] if len(keys) == 1 else _logits_key(call(clouds, True), keys)
        # A tuple's first item is the engine's own choice too.
        is_default = isinstance(result, tuple) and key == 0
        convention = replace(convention, output=None if is_default else key)
    scores = convention.logits(result, _BATCH_SIZE)
    if scores.shape[1] == clouds.shape[1]:
        raise TypeError("expected a score for each class, got one for each point")
    other = torch.cat([clouds[:, :_MAX_CHANNELS], clouds[:, _MAX_CHANNELS:] / 2 + 0.1], dim=1)
    uses_all_points = not scores.equal(convention.logits(call(other), _BATCH_SIZE))
    convention = replace(convention, probabilities=are_probabilities(scores))
    return Detected(network, convention, scores.shape[1]), uses_all_points


def _candidate_keys(result: Any) -> list[Any]:
    """Where in a tuple, list or mapping there is a matrix that could be the scores."""
    if isinstance(result, Mapping):
        items = [(key, result[key]) for key in (["logits"] if "logits" in result else result)]
    else:
        items = list(enumerate(result)) if isinstance(result, tuple | list) else []
    return [
        key
        for key, item in items
        if isinstance(item, Tensor) and item.is_floating_point() and item.ndim == 2
        if len(item) == _BATCH_SIZE and item.shape[1] > 1
    ]


def _logits_key(result: Any, keys: list[Any]) -> Any:
    """Which output is the logits: the first, unless a narrower one is computed from it."""
    chosen, *others = keys
    for key in others:
        early, late = result[chosen], result[key]
        if late.shape[1] < early.shape[1] and early.requires_grad and late.requires_grad:
            (gradient,) = torch.autograd.grad(
                late, early, torch.ones_like(late), retain_graph=True, allow_unused=True
            )
            chosen = chosen if gradient is None else key
    return chosen
