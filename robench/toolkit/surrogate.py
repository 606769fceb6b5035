"""The type of an option that names an attack's surrogate model."""

from typing import Protocol, runtime_checkable

from torch import nn


@runtime_checkable
class Surrogate(Protocol):
    """The type of an option that takes a victim's name, or a function that returns a network."""

    def __call__(self) -> nn.Module: ...
