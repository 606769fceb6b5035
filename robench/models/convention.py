"""How a network takes clouds and gives its scores, and finding that out by trial."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from robench.base.errors import RobenchError
from robench.models.sources import located
from robench.tensors.isolation import isolated
from robench.tensors.networks import are_probabilities, frozen_copy, logits_of
from robench.tensors.normals import estimate_normals

_CLOUDS = 2
# The later ones are for networks that take one number of points only.
_SIZES = (1024, 2048, 512, 256)
_MOST_CHANNELS = 6
_TINY = 1e-30


@dataclass(frozen=True)
class Convention:
    """The default is the benchmark's own.

    Attributes:
        channels_first: It takes `[B, C, N]`.
        normals: It takes them as three more channels.
        output: The position or key of the scores, if it returns several things.
        probabilities: The scores have passed a softmax, whose gradient vanishes.
    """

    channels_first: bool = False
    normals: bool = False
    output: int | str | None = None
    probabilities: bool = False

    def arrange(self, points: Tensor) -> Tensor:
        if self.normals:
            points = torch.cat([points, estimate_normals(points)], dim=2)
        return points.transpose(1, 2).contiguous() if self.channels_first else points

    def logits(self, result: Any, clouds: int) -> Tensor:
        scores = logits_of(result if self.output is None else result[self.output], clouds)
        return (scores + _TINY).log() if self.probabilities else scores


@dataclass(frozen=True)
class Working:
    """A convention under which a frozen copy of the network ran."""

    network: nn.Module
    convention: Convention
    logits: int


def discover(
    network: nn.Module,
    name: str,
    channels_first: bool | None = None,
    normals: bool | None = None,
    output: int | str | None = None,
) -> Working:
    """Try the usual conventions that agree with what is given."""
    candidates = [
        Convention(first, with_normals, output)
        for with_normals in (False, True)
        for first in (False, True)
        if channels_first in (None, first) and normals in (None, with_normals)
    ]
    failures: dict[str, list[str]] = {}
    for twin, clouds in _occasions(network):
        ran = []
        for candidate in candidates:
            try:
                working, reads_all = _try(twin, candidate, clouds)
            except Exception as error:
                if clouds.shape[1] == _SIZES[0] and clouds.is_cpu:
                    shape = str(list(candidate.arrange(clouds).shape))
                    failures.setdefault(located(error), []).append(shape)
                continue
            if reads_all:
                return working
            ran.append(working)
        if ran:
            return ran[0]
    reasons = "; ".join(f"on {' and '.join(shapes)}, {why}" for why, shapes in failures.items())
    raise RobenchError(f"{name} gives no logits: {reasons}")


def _occasions(network: nn.Module) -> Iterator[tuple[nn.Module, Tensor]]:
    """The GPU is for code that names it."""
    for device in ("cpu", "cuda")[: 1 + torch.cuda.is_available()]:
        twin = frozen_copy(network).to(device).float()
        for size in _SIZES:
            generator = torch.Generator().manual_seed(0)
            cube = torch.rand(_CLOUDS, size, 3, generator=generator, dtype=torch.float32) - 0.5
            yield twin, cube.to(device)


def _try(network: nn.Module, convention: Convention, clouds: Tensor) -> tuple[Working, bool]:
    """It also tells whether the later points count: `x[:, :3]` runs on either layout."""

    def call(points: Tensor, gradients: bool = False) -> Any:
        with isolated(0, points.device, gradients=gradients):
            return network(convention.arrange(points.clone().requires_grad_(gradients).clone()))

    result = call(clouds)
    if convention.output is None and len(places := _score_places(result)) > 0:
        place = places[0] if len(places) == 1 else _last_word(call(clouds, True), places)
        # A tuple's first item is the engine's own choice too.
        usual = isinstance(result, tuple) and place == 0
        convention = replace(convention, output=None if usual else place)
    scores = convention.logits(result, _CLOUDS)
    if scores.shape[1] == clouds.shape[1]:
        raise TypeError("expected a score for each class, got one for each point")
    other = torch.cat([clouds[:, :_MOST_CHANNELS], clouds[:, _MOST_CHANNELS:] / 2 + 0.1], dim=1)
    reads_all = not scores.equal(convention.logits(call(other), _CLOUDS))
    convention = replace(convention, probabilities=are_probabilities(scores))
    return Working(network, convention, scores.shape[1]), reads_all


def _score_places(result: Any) -> list[Any]:
    """Where in a tuple, list or mapping there is a matrix that could be the scores."""
    if isinstance(result, Mapping):
        items = [(key, result[key]) for key in (["logits"] if "logits" in result else result)]
    else:
        items = list(enumerate(result)) if isinstance(result, tuple | list) else []
    return [
        place
        for place, item in items
        if isinstance(item, Tensor) and item.is_floating_point() and item.ndim == 2
        if len(item) == _CLOUDS and item.shape[1] > 1
    ]


def _last_word(result: Any, places: list[Any]) -> Any:
    """The first matrix, unless it is a feature: one that a narrower one is computed from."""
    chosen, *others = places
    for place in others:
        early, late = result[chosen], result[place]
        if late.shape[1] < early.shape[1] and early.requires_grad and late.requires_grad:
            (link,) = torch.autograd.grad(
                late, early, torch.ones_like(late), retain_graph=True, allow_unused=True
            )
            chosen = chosen if link is None else place
    return chosen
