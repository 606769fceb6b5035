"""The metered model that an attack is handed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from robench.clouds import Clouds, NotCloudsError
from robench.components.about import Access
from robench.draws import Draws, positions
from robench.errors import RobenchError

Classifier = Callable[[Clouds, Draws], Tensor]


@dataclass(frozen=True)
class Meter:
    """Forward and backward passes, counted for each sample of a batch."""

    forward: NDArray[np.int64]
    backward: NDArray[np.int64]

    @classmethod
    def start(cls, samples: int) -> "Meter":
        return cls(np.zeros(samples, np.int64), np.zeros(samples, np.int64))


@dataclass(frozen=True, eq=False)
class Model:
    """`model(points)` gives logits `[B, classes]`, and is counted.

    Row `b` of a call belongs to sample `b`. An attack that declares the access `scores` gets no
    gradients; with `labels` it gets one-hot rows; with `none` it may not call at all.

    Attributes:
        is_random: Whether two calls on one cloud can differ, as when its points are shuffled.
    """

    is_random: bool
    _classify: Classifier
    _access: Access
    _clean: Tensor
    _draws: Draws
    _meter: Meter
    _samples: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, samples: Any) -> "Model":
        """Narrow to some samples, by slice, indices (which may repeat) or bool mask."""
        chosen = self._samples[positions(samples, len(self))]
        return replace(self, _samples=chosen)

    def eval(self) -> "Model":
        """Return the model: a victim is always in eval mode."""
        return self

    def zero_grad(self) -> None:
        """Do nothing: a victim's weights take no gradient."""

    def __call__(self, points: Tensor | Clouds | list[Tensor]) -> Tensor:
        if self._access == "none":
            raise RobenchError("the attack declares access='none', but called the model")
        try:
            clouds = Clouds.of(points)
        except NotCloudsError as error:
            raise RobenchError(f"the model was called with {error}") from None
        samples = self._samples if len(clouds) == len(self) else self._recognise(clouds)
        np.add.at(self._meter.forward, samples, 1)
        with torch.set_grad_enabled(torch.is_grad_enabled() and self._access == "gradients"):
            logits = self._classify(clouds, self._draws[samples])
        if self._access == "labels":
            return torch.zeros_like(logits).scatter_(1, logits.argmax(1, keepdim=True), 1.0)
        if logits.requires_grad:
            logits.register_hook(lambda _: np.add.at(self._meter.backward, samples, 1))
        return logits

    def _recognise(self, clouds: Clouds) -> NDArray[np.int64]:
        """Whose clouds these are, when an attack passes some without narrowing the model."""
        rows = min(clouds.points.shape[1], self._clean.shape[1])
        asked = clouds.filled().detach()[:, :rows].flatten(1).float()
        clean = self._clean[self._samples, :rows].flatten(1)
        return self._samples[torch.cdist(asked, clean).argmin(1).tolist()]
