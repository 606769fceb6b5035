"""The GPU kernels of the network operators: torch's products, and Triton's before a max pool.

Norms are folded in at every call. That takes a few small launches, does not wait for the host,
and needs no cache.
"""

from collections.abc import Sequence
from typing import Any

import torch
import triton
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable
from torch.nn import functional

from robench.ops.dispatch import allows_tf32
from robench.ops.geometry import gather
from robench.ops.gpu.kernels import pooling as kernels
from robench.ops.gpu.launch import launch
from robench.ops.layer import Layer
from robench.ops.network import apply_layers
from robench.ops.rewrites import Rewrites, Split

_GROUPS, _CHANNELS, _INPUTS = 16, 64, 32
# Triton's products take no fewer rows than 16.
_MIN_ROWS, _MAX_ROWS = 16, 64


class GpuRewrites(Rewrites):
    def terms(self, layer: Layer, split: Split, *inputs: Tensor) -> list[Tensor]:
        pairs = zip(inputs, split(*layer.folded()), strict=True)
        return [functional.linear(values, *affine) for values, affine in pairs]

    def pool(
        self, values: Tensor, shift: Tensor | None, index: Tensor, slope: float, channels: int
    ) -> Tensor:
        best = _GatherMax.apply(values, index)
        return best if shift is None else functional.leaky_relu(best + shift, slope)

    def chain(
        self, source: Tensor, offset: Tensor, index: Tensor, layers: Sequence[Layer], pooled: bool
    ) -> Tensor:
        rows = functional.leaky_relu_(gather(source, index) - offset[:, :, None], layers[0].slope)
        if not pooled:
            return apply_layers(rows, layers[1:])
        return self.chain_all(rows.flatten(0, 1), layers[1:]).unflatten(0, index.shape[:2])

    def chain_all(self, values: Tensor, layers: Sequence[Layer]) -> Tensor:
        weight, bias = layers[-1].folded()
        return _LinearMax.apply(apply_layers(values, layers[:-1]), weight) + bias


class _GatherMax(Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, index: Tensor) -> Tensor:
        (clouds, groups, members), (_, size, channels) = index.shape, values.shape
        out = values.new_empty(clouds, groups, channels)
        ctx.shape, ctx.argmax = values.shape, index.new_empty(out.shape)
        launch(
            kernels.gather_max,
            (triton.cdiv(clouds * groups, _GROUPS), triton.cdiv(channels, _CHANNELS)),
            *(values, index, out, ctx.argmax, size, groups, clouds * groups, members, channels),
            GROUPS=_GROUPS,
            CHANNELS=_CHANNELS,
        )
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        return grad.new_zeros(ctx.shape).scatter_add_(1, ctx.argmax, grad), None


class _LinearMax(Function):
    """The maximum over `[G, K, C]` times a weight. The product is never stored."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, weight: Tensor) -> Tensor:
        out = values.new_empty(len(values), len(weight))
        ctx.argmax = torch.empty_like(out, dtype=torch.int32)
        ctx.shape, ctx.grid = values.shape, (len(out), triton.cdiv(len(weight), _CHANNELS))
        ctx.save_for_backward(weight)
        launch(
            kernels.linear_max,
            ctx.grid,
            *(values, weight, out, ctx.argmax, *values.shape[1:], len(weight)),
            ROWS=min(_MAX_ROWS, max(_MIN_ROWS, triton.next_power_of_2(values.shape[1]))),
            INPUTS=_INPUTS,
            OUTPUTS=_CHANNELS,
            PRECISION="tf32" if allows_tf32() else "ieee",
        )
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        (weight,), grad_values = ctx.saved_tensors, grad.new_zeros(ctx.shape)
        # Atomic sums round in no fixed order.
        if torch.are_deterministic_algorithms_enabled():
            rows = ctx.argmax.long()[..., None].expand(-1, -1, weight.shape[1])
            return grad_values.scatter_add_(1, rows, grad[..., None] * weight), None
        launch(
            kernels.linear_max_backward,
            ctx.grid,
            *(grad, weight, ctx.argmax, grad_values, *ctx.shape[1:], len(weight)),
            INPUTS=_INPUTS,
            OUTPUTS=_CHANNELS,
        )
        return grad_values, None


GpuRewrites().register("gpu")
