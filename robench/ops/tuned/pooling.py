"""A pooled chain of layers, with gradients for its weights too."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable
from torch.nn import functional

from robench.ops.tuned import threads
from robench.ops.tuned.arrays import array, padded, panels
from robench.ops.tuned.gradients import Chain, through_activation
from robench.ops.tuned.kernels import winners as kernels
from robench.ops.tuned.weights import Affine

# About as many rows as stay in cache.
_ROWS_AT_ONCE = 4096


class LearningChain(Function):
    """`gradients.Chain`, pooled. Each layer's weight and bias follow the slopes in turn.

    Forward keeps only the winners. Backward computes their rows again, a few groups at a time.
    """

    @staticmethod
    def forward(
        ctx: Any, source: Tensor, offset: Tensor, index: Tensor, slopes: list[float], *held: Tensor
    ) -> Tensor:
        affines = [Affine(*pair) for pair in zip(held[::2], held[1::2], strict=True)]
        out = Chain.forward(ctx, source, offset, index, affines, slopes, True)
        del ctx.positive
        ctx.save_for_backward(source, offset, index, *held)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        source, offset, index, *held = ctx.saved_tensors
        size, grad = index.shape[2], grad.flatten(0, 1).contiguous()
        winners = torch.from_numpy(ctx.winners).flatten(1)[:, : grad.shape[1]]
        starts = torch.arange(len(source), device="cpu")[:, None, None] * source.shape[1]
        members = (index + starts).flatten(0, 1)
        points, centres = source.flatten(0, 1), offset.flatten(0, 1)
        to_points, to_centres, *to_held = (x.new_zeros(x.shape) for x in (points, centres, *held))
        length = max(1, _ROWS_AT_ONCE // min(size, grad.shape[1]))
        for top in range(0, len(grad), length):
            part = slice(top, top + length)
            won = winners[part].int().clamp_(0, size - 1)
            needed = grad.new_zeros(len(won), size, dtype=torch.bool)
            threads.run(kernels.mark, len(won), array(grad[part]), array(won), needed.numpy())
            group, member = needed.nonzero(as_tuple=True)
            point = members[part][group, member]
            first = points.index_select(0, point).sub_(centres[part].index_select(0, group))
            rows = needed.flatten().cumsum(0).view_as(needed) - 1
            to_first = _backward(grad[part], won, rows, first, ctx.slopes.tolist(), held, to_held)
            to_points.index_add_(0, point, to_first)
            to_centres[part].index_add_(0, group, to_first)
        return to_points.view_as(source), -to_centres.view_as(offset), None, None, *to_held


def _backward(
    grad: Tensor,
    winners: Tensor,
    rows: Tensor,
    first: Tensor,
    slopes: Sequence[float],
    held: Sequence[Tensor],
    to_held: Sequence[Tensor],
) -> Tensor:
    """The gradient of the winning rows `first`. Those of the weights are added to `to_held`."""
    weights, biases, to_weights, to_biases = held[::2], held[1::2], to_held[::2], to_held[1::2]
    levels = [functional.leaky_relu_(first, slopes[0])]
    for weight, bias, slope in zip(weights[:-1], biases, slopes[1:], strict=False):
        levels.append(functional.leaky_relu_(functional.linear(levels[-1], weight, bias), slope))

    inputs, weight, width = padded(levels[-1]), padded(weights[-1]), levels[-1].shape[1]
    to_level, to_weight = inputs.new_zeros(inputs.shape), weight.new_zeros(weight.shape)
    arrays = map(array, (grad, winners, rows, inputs, weight, to_level, to_weight))
    threads.run(kernels.backward, panels(width), *arrays)
    to_weights[-1].add_(to_weight[:, :width])
    to_biases[-1].add_(grad.sum(dim=0))

    to_level = through_activation(to_level[:, :width], levels[-1], slopes[len(levels) - 1])
    for depth in reversed(range(len(levels) - 1)):
        to_weights[depth].addmm_(to_level.T, levels[depth])
        to_biases[depth].add_(to_level.sum(dim=0))
        to_level = through_activation(to_level @ weights[depth], levels[depth], slopes[depth])
    return to_level
