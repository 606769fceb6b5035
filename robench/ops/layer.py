"""One layer of a network, as the operators see it."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

_MEMO = "_robench_memo"
_LINEAR_MAPS = (nn.Linear.forward, nn.Conv1d.forward, nn.Conv2d.forward)


@dataclass(eq=False)
class Memo:
    """A cache of a layer's weights in the kernels' layouts, valid for one fingerprint.

    It is neither copied nor pickled, so an attack's victim shares nothing with the referee's.
    """

    fingerprint: Hashable = None
    layouts: dict[Hashable, Any] = field(default_factory=dict)

    def __reduce__(self) -> tuple[type["Memo"], tuple[()]]:
        return Memo, ()


@dataclass(eq=False)
class Layer:
    """A linear map, a batch norm and a leaky ReLU, applied to the last axis.

    It only refers to its modules. The network owns them, and so chooses their `state_dict` keys.
    It is cheap, so create it in `forward`: a stored one would not notice a replaced module.

    Attributes:
        name: Unique within its network, such as `sa1.2`.
        linear: A linear layer or a 1x1 convolution.
        norm: The batch norm after it, if any.
        slope: The leaky ReLU's negative slope: 0 is ReLU, 1 is no activation.
        offsets_last: The module takes `[features, offset]`, where groups give `[offset, features]`.
    """

    name: str
    linear: nn.Linear | nn.Conv1d | nn.Conv2d
    norm: nn.BatchNorm1d | None = None
    slope: float = 0.0
    offsets_last: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.slope <= 1:
            raise ValueError(f"layer {self.name}: slope {self.slope} is not between 0 and 1")
        # The operators read the weights and never call the module.
        if getattr(type(self.linear), "forward", None) not in _LINEAR_MAPS:
            found = type(self.linear).__name__
            raise TypeError(f"layer {self.name}: expected Linear, Conv1d or Conv2d, not {found}")
        if self.norm is not None and not hasattr(self.norm, "running_var"):
            found = type(self.norm).__name__
            raise TypeError(f"layer {self.name}: expected BatchNorm1d, not {found}")

    @property
    def memo(self) -> Memo:
        """The cache is kept on the linear module, which outlives the layer."""
        return vars(self.linear).setdefault(_MEMO, Memo())

    @memo.setter
    def memo(self, memo: Memo) -> None:
        vars(self.linear)[_MEMO] = memo

    @property
    def weight(self) -> Tensor:
        """The matrix `[out, in]`, with its columns in the order of the operators' inputs."""
        weight = self.linear.weight.flatten(1)
        return weight.roll(3, dims=1) if self.offsets_last else weight

    @property
    def uses_batch_statistics(self) -> bool:
        """Whether the norm depends on the batch, and so cannot be folded."""
        return self.norm is not None and (self.norm.training or self.norm.running_var is None)

    def tensors(self) -> list[Tensor]:
        """The weights and statistics that decide its output."""
        params: list[Tensor | None] = [self.linear.weight, self.linear.bias]
        if (norm := self.norm) is not None:
            params += [norm.weight, norm.bias, norm.running_mean, norm.running_var]
        return [tensor for tensor in params if tensor is not None]

    def folded(self, statistics: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
        """The weight `[out, in]` and bias `[out]`, with the norm folded in.

        `statistics` are a mean and a variance to use in place of the running ones.
        """
        weight, bias, norm = self.weight, self.linear.bias, self.norm
        if bias is None:
            bias = weight.new_zeros(len(weight))
        if norm is None:
            return weight, bias
        mean, variance = statistics or (norm.running_mean, norm.running_var)
        if mean is None or variance is None:
            raise ValueError(f"layer {self.name}: its batch norm keeps no running statistics")
        gain, shift = (norm.weight, norm.bias) if norm.affine else (1.0, 0.0)
        scale = gain / torch.sqrt(variance + norm.eps)
        return weight * scale[:, None], (bias - mean) * scale + shift
