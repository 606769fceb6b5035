"""A pooled chain of layers, with gradients for its weights too."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable
from torch.nn import functional

from robench.ops.cpu import threads
from robench.ops.cpu.arrays import array, padded, panels
from robench.ops.cpu.functions import Chain, activation_backward
from robench.ops.cpu.kernels import weight_gradients as kernels
from robench.ops.cpu.weights import Affine

# About as many rows as stay in cache.
_ROWS_PER_CHUNK = 4096


class TrainableChain(Function):
    """`functions.Chain`, pooled. `params` holds each layer's weight and then its bias.

    Forward saves only the argmax. Backward recomputes those rows, a few groups at a time.
    """

    @staticmethod
    def forward(
        ctx: Any,
        source: Tensor,
        offset: Tensor,
        index: Tensor,
        slopes: list[float],
        *params: Tensor,
    ) -> Tensor:
        affines = [Affine(*pair) for pair in zip(params[::2], params[1::2], strict=True)]
        out = Chain.forward(ctx, source, offset, index, affines, slopes, True)
        del ctx.positive
        ctx.save_for_backward(source, offset, index, *params)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        source, offset, index, *params = ctx.saved_tensors
        size, grad = index.shape[2], grad.flatten(0, 1).contiguous()
        argmax = torch.from_numpy(ctx.argmax).flatten(1)[:, : grad.shape[1]]
        starts = torch.arange(len(source), device="cpu")[:, None, None] * source.shape[1]
        members = (index + starts).flatten(0, 1)
        points, centres = source.flatten(0, 1), offset.flatten(0, 1)
        grad_points, grad_centres, *grad_params = (
            x.new_zeros(x.shape) for x in (points, centres, *params)
        )
        length = max(1, _ROWS_PER_CHUNK // min(size, grad.shape[1]))
        for top in range(0, len(grad), length):
            chunk = slice(top, top + length)
            max_rows = argmax[chunk].int().clamp_(0, size - 1)
            needed = grad.new_zeros(len(max_rows), size, dtype=torch.bool)
            threads.run(
                kernels.mark, len(max_rows), array(grad[chunk]), array(max_rows), needed.numpy()
            )
            group, member = needed.nonzero(as_tuple=True)
            point = members[chunk][group, member]
            first = points.index_select(0, point).sub_(centres[chunk].index_select(0, group))
            rows = needed.flatten().cumsum(0).view_as(needed) - 1
            grad_first = _backward(
                grad[chunk], max_rows, rows, first, ctx.slopes.tolist(), params, grad_params
            )
            grad_points.index_add_(0, point, grad_first)
            grad_centres[chunk].index_add_(0, group, grad_first)
        return grad_points.view_as(source), -grad_centres.view_as(offset), None, None, *grad_params


def _backward(
    grad: Tensor,
    argmax: Tensor,
    rows: Tensor,
    first: Tensor,
    slopes: Sequence[float],
    params: Sequence[Tensor],
    grad_params: Sequence[Tensor],
) -> Tensor:
    """The gradient of the argmax rows `first`. Those of the weights are added to `grad_params`."""
    weights, biases = params[::2], params[1::2]
    grad_weights, grad_biases = grad_params[::2], grad_params[1::2]
    levels = [functional.leaky_relu_(first, slopes[0])]
    for weight, bias, slope in zip(weights[:-1], biases, slopes[1:], strict=False):
        levels.append(functional.leaky_relu_(functional.linear(levels[-1], weight, bias), slope))

    inputs, weight, width = padded(levels[-1]), padded(weights[-1]), levels[-1].shape[1]
    grad_level, grad_weight = inputs.new_zeros(inputs.shape), weight.new_zeros(weight.shape)
    arrays = map(array, (grad, argmax, rows, inputs, weight, grad_level, grad_weight))
    threads.run(kernels.backward, panels(width), *arrays)
    grad_weights[-1].add_(grad_weight[:, :width])
    grad_biases[-1].add_(grad.sum(dim=0))

    grad_level = activation_backward(grad_level[:, :width], levels[-1], slopes[len(levels) - 1])
    for depth in reversed(range(len(levels) - 1)):
        grad_weights[depth].addmm_(grad_level.T, levels[depth])
        grad_biases[depth].add_(grad_level.sum(dim=0))
        grad_level = activation_backward(grad_level @ weights[depth], levels[depth], slopes[depth])
    return grad_level
