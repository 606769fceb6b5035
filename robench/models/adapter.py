"""A user's network behind the benchmark's interface."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from torch import Tensor, nn

from robench.checkpoints import Frame
from robench.models.convention import Convention
from robench.tensors.networks import classes_of


class Adapted(nn.Module):
    """From the benchmark's clouds `[B, N, 3]` to logits, by way of `module`.

    Attributes:
        module: The user's network.
        frame: The frame that it is given its clouds in.
        classes: The names of the logits; empty if unknown.
        architecture_options: What a checkpoint's card keeps, to build the network again.
    """

    def __init__(self, module: nn.Module, convention: Convention) -> None:
        super().__init__()
        self.module, self.convention, self.frame = module, convention, Frame()
        self.classes = classes_of(module)
        self.architecture_options: dict[str, Any] = {}

    def _prepare_input(self, points: Tensor) -> Tensor:
        return self.convention.prepare_input(self.frame.convert(points))

    def forward(self, points: Tensor) -> Tensor:
        return self.convention.logits(self.module(self._prepare_input(points)), len(points))

    @property
    def training_loss(self) -> Callable[[Tensor, Tensor], Tensor] | None:
        """The network's own, if it has one. It gets the clouds as `forward` does."""
        if not callable(own := getattr(self.module, "training_loss", None)):
            return None
        return wraps(own)(lambda points, labels: own(self._prepare_input(points), labels))
