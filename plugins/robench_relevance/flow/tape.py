"""What one forward pass leaves for the relevance rules.

Relevance is an activation times a modified gradient. For `R_i = sum_j a_i w_ij / z_j * R_j`, and
`R_j = z_j g_j`, the `z_j` cancels and leaves `R_i = a_i * sum_j w_ij g_j`. So autograd itself
carries relevance through linear layers, ReLU, max pooling, sampling and grouping, and a rule has
work to do only where it differs from that.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.utils.hooks import RemovableHandle
from torch.utils.weak import WeakIdKeyDictionary

from robench_relevance.flow.owners import Owners


@dataclass(frozen=True)
class Call:
    """One call of an operator or a torch function on tensors that stem from the points."""

    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    tracked: list[Tensor]

    def __call__(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def argument(self, position: int, name: str, default: Any = None) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs.get(name, default)

    def mapped(self, change: Callable[[Tensor], Tensor]) -> "Call":
        """The same call, with each tensor among its arguments changed."""

        def apply(value: Any) -> Any:
            if type(value) in (list, tuple):
                return type(value)(map(apply, value))
            return change(value) if isinstance(value, Tensor) else value

        kwargs = {name: apply(value) for name, value in self.kwargs.items()}
        return Call(self.name, self.function, apply(self.args), kwargs, self.tracked)


@dataclass(eq=False)
class LayerEntry:
    """A layer's activations. `rows` holds their owners, with the channels' axis at size 1."""

    name: str
    output: Tensor
    rows: Tensor
    channels: int
    stabiliser: RemovableHandle | None = None


@dataclass(eq=False)
class FusedEntry:
    """A fused operator that ran whole. It is opened later, if one of its layers is wanted."""

    names: list[str]
    output: Tensor
    call: Call


@dataclass(eq=False)
class Tape:
    """The layers in the order of their use, and the owners of every tensor still alive."""

    owners: Owners
    epsilon: float
    shared: bool
    keep_fused: bool
    entries: list[LayerEntry | FusedEntry] = field(default_factory=list)
    owner_of: WeakIdKeyDictionary = field(default_factory=WeakIdKeyDictionary)
    entry_of: WeakIdKeyDictionary = field(default_factory=WeakIdKeyDictionary)
    weight_names: dict[int, str] = field(default_factory=dict)
    normalised: bool = False
    only_operators: bool = False

    def own(self, result: Tensor, owner: Tensor) -> Tensor:
        self.owner_of[result] = owner.expand(result.shape)
        return result

    def add_layer(
        self, name: str, output: Tensor, rows: Tensor, channels: int, slope: float = 1.0
    ) -> Tensor:
        """Note a layer, whose `output` has passed a leaky ReLU of this slope."""
        stabiliser = None
        if self.epsilon:
            size = output.detach()
            size = torch.maximum(size, -size / slope) if slope else size
            share = size / (size + self.epsilon)
            stabiliser = output.register_hook(lambda gradient: gradient * share)
            output = output.view_as(output)
        self.entries.append(entry := LayerEntry(name, output, rows, channels, stabiliser))
        # A network may change it in place, so a copy goes on. Operators never do.
        onward = self.own(output if self.only_operators else output.clone(), rows)
        self.entry_of[onward] = entry
        return onward
