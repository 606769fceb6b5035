"""The model that an attack receives, which counts its passes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from robench.base.about import Access
from robench.base.errors import RobenchError
from robench.tensors.clouds import Clouds, NotCloudsError
from robench.tensors.draws import positions

Samples = NDArray[np.int64]
# Maps clouds, and the index of the sample that each belongs to, to logits.
Oracle = Callable[[Clouds, Samples], Tensor]


@dataclass(frozen=True, eq=False)
class Model:
    """`model(points)` returns logits `[B, classes]`. Each sample's passes are counted.

    Row `b` of a call belongs to sample `b`. An attack that declares the access `scores` gets no
    gradients; with `labels` it gets one-hot rows; with `none` it may not call the model.

    Attributes:
        is_random: Whether two calls on one cloud can differ, as when its points are shuffled.
        repeats: The number of random draws that one call averages (EOT). Each counts as a pass.
    """

    is_random: bool
    repeats: int
    _ask: Oracle
    _access: Access
    _clean: Tensor
    _passes: Samples
    _samples: Samples
    _bare: "Model | None" = None

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, samples: Any) -> "Model":
        """Select samples by slice, indices (which may repeat) or bool mask."""
        chosen = self._samples[positions(samples, len(self))]
        return replace(self, _samples=chosen)

    @property
    def bare(self) -> "Model":
        """The victim without its defense. Outside adaptive mode that is the model itself."""
        return self if self._bare is None else replace(self._bare, _samples=self._samples)

    @property
    def passes(self) -> Tensor:
        """The forward passes that each sample has used, `[B]`: what `queries` limits."""
        return torch.from_numpy(self._passes[self._samples]).to(self._clean.device)

    def averaged(self, repeats: int) -> "Model":
        """The model with each call averaged over this many draws, if it is random."""
        return replace(self, repeats=max(1, repeats) if self.is_random else 1)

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
        with torch.set_grad_enabled(torch.is_grad_enabled() and self._access == "gradients"):
            logits, *more = (self._ask(clouds, samples) for _ in range(self.repeats))
            if more:
                logits = sum(more, logits) / self.repeats
        if self._access == "labels":
            return torch.zeros_like(logits).scatter_(1, logits.argmax(1, keepdim=True), 1.0)
        return logits

    def _recognise(self, clouds: Clouds) -> Samples:
        """Match each cloud to its nearest clean sample, when an attack passes only some samples."""
        rows = min(clouds.points.shape[1], self._clean.shape[1])
        asked = clouds.filled().detach()[:, :rows].flatten(1).float()
        clean = self._clean[self._samples, :rows].flatten(1)
        return self._samples[torch.cdist(asked, clean).argmin(1).tolist()]
