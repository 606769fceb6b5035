"""The type of an option that names a victim of the attack's own."""

from typing import Protocol, runtime_checkable

from torch import nn


@runtime_checkable
class Surrogate(Protocol):
    """As an option's type: a function that returns a network, or a victim's name."""

    def __call__(self) -> nn.Module: ...
