"""The record of one forward pass, from which relevance is computed.

Relevance is an activation times a modified gradient. For `R_i = sum_j a_i w_ij / z_j * R_j`, and
`R_j = z_j g_j`, the `z_j` cancels and leaves `R_i = a_i * sum_j w_ij g_j`. So autograd itself
carries relevance through linear layers, ReLU, max pooling, sampling and grouping, and a rule needs
to change the gradient only where it differs from that.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.utils.hooks import RemovableHandle
from torch.utils.weak import WeakIdKeyDictionary

from robench_relevance.flow.owners import Owners


def tensors_in(value: Any) -> list[Tensor]:
    """The value if it is a tensor, or the tensors in its nested lists and tuples."""
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


def away_from_zero(values: Tensor) -> Tensor:
    """The values, moved just enough that they can be divided by."""
    return values + torch.where(values < 0, -1e-12, 1e-12)


@dataclass(frozen=True)
class Call:
    """One call of an operator or a torch function on tensors computed from the points.

    `tracked` holds those tensors, and calling this object runs the function.
    """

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
    """A fused operator's call. It is repeated layer by layer if one of its layers is wanted."""

    names: list[str]
    output: Tensor
    call: Call


@dataclass(eq=False)
class Tape:
    """The layers in the order of their use, and the owners of every tensor still alive.

    Attributes:
        shared: Whether computed weights take half of a product's relevance.
        keep_fused: Whether fused operators run as one kernel, and not layer by layer.
        weight_names: The name of each torch layer, by the `id` of its weight.
        after_logarithm: Whether a log-softmax or a logarithm was met, which no layer may follow.
        only_operators: Whether only robench's operators run, which change nothing in place.
    """

    owners: Owners
    epsilon: float
    shared: bool
    keep_fused: bool
    entries: list[LayerEntry | FusedEntry] = field(default_factory=list)
    owner_of: WeakIdKeyDictionary = field(default_factory=WeakIdKeyDictionary)
    entry_of: WeakIdKeyDictionary = field(default_factory=WeakIdKeyDictionary)
    weight_names: dict[int, str] = field(default_factory=dict)
    after_logarithm: bool = False
    only_operators: bool = False

    def own(self, result: Tensor, owner: Tensor) -> Tensor:
        self.owner_of[result] = owner.expand(result.shape)
        return result

    def add_layer(
        self, name: str, output: Tensor, rows: Tensor, channels: int, slope: float = 1.0
    ) -> Tensor:
        """Record a layer, whose `output` has passed a leaky ReLU of this slope."""
        stabiliser = None
        if self.epsilon:
            size = output.detach()
            size = torch.maximum(size, -size / slope) if slope else size
            share = size / (size + self.epsilon)
            stabiliser = output.register_hook(lambda gradient: gradient * share)
            output = output.view_as(output)
        self.entries.append(entry := LayerEntry(name, output, rows, channels, stabiliser))
        # The network gets a copy, as it may change the tensor in place.
        passed_on = self.own(output if self.only_operators else output.clone(), rows)
        self.entry_of[passed_on] = entry
        return passed_on
