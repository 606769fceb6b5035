"""Autograd functions around the kernels, with gradients for the inputs but not the weights."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, from_numpy
from torch.autograd import Function
from torch.autograd.function import once_differentiable

from robench.ops.cpu import threads
from robench.ops.cpu.arrays import array, blocks, empty, padded, panels, tile_scratch, zeros
from robench.ops.cpu.kernels import Array, groups, layers
from robench.ops.cpu.kernels.lanes import LANES
from robench.ops.cpu.kernels.tiles import ROWS
from robench.ops.cpu.weights import Affine
from robench.ops.supported import MAX_FUSED_LAYERS


def _product(
    values: Tensor, weights: Array, outputs: int, bias: Array | None = None, slope: float = 1.0
) -> Tensor:
    """`[..., C]` times the blocks of one matrix, or `[G, R, C]` times those of `G` matrices."""
    weights = weights.reshape(-1, *weights.shape[-4:])
    rows = array(values).reshape(len(weights), -1, values.shape[-1])
    out = empty(*values.shape[:-1], outputs)
    if bias is None:
        bias = np.zeros((panels(outputs), LANES), np.float32)
    height = min(ROWS, -(-rows.shape[1] * len(rows) // torch.get_num_threads()))
    threads.run(
        layers.product,
        len(rows) * -(-rows.shape[1] // height),
        *(rows, weights, bias, float(slope), out.reshape(len(rows), -1, outputs), height),
        scratch=tile_scratch(rows.shape[2], outputs),
    )
    return from_numpy(out)


def activation_backward(grad: Tensor, out: Tensor, slope: float) -> Tensor:
    return torch.ops.aten.leaky_relu_backward(grad, out, slope, False)


class Linear(Function):
    """An affine map and a leaky ReLU."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, affine: Affine, slope: float) -> Tensor:
        out = _product(values, affine.forward, affine.outputs, affine.bias, slope)
        ctx.affine, ctx.slope = affine, slope
        if slope != 1:
            ctx.save_for_backward(out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        if ctx.slope != 1:
            grad = activation_backward(grad, ctx.saved_tensors[0], ctx.slope)
        return _product(grad, ctx.affine.backward, ctx.affine.inputs), None, None


class Transform(Function):
    """Each cloud times its own matrix."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, matrix: Tensor) -> Tensor:
        ctx.save_for_backward(values, matrix)
        return _product(values, blocks(matrix), matrix.shape[2])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        values, matrix = ctx.saved_tensors
        channels = values.shape[2]
        # The gradient goes on the left, where its zeros are skipped.
        grad_matrix = _product(grad.mT, blocks(values), channels).mT
        return _product(grad, blocks(matrix.mT), channels), grad_matrix


class Chain(Function):
    """Layers applied to `source[index] - offset`; see `kernels.groups`.

    It gives `[B, S, C]` before the last activation if `pooled`, and else `[B, S, K, C]`.
    """

    @staticmethod
    def forward(
        ctx: Any,
        source: Tensor,
        offset: Tensor,
        index: Tensor,
        affines: list[Affine],
        slopes: list[float],
        pooled: bool,
    ) -> Tensor:
        count, size = index.shape[0] * index.shape[1], index.shape[2]
        widths = [source.shape[2], *(affine.outputs for affine in affines)]
        activated = widths[:-1] if pooled else widths
        ctx.save_for_backward(index)
        ctx.shapes, ctx.scratch = (source.shape, offset.shape), tile_scratch(*widths)
        ctx.affines = affines + affines[-1:] * (MAX_FUSED_LAYERS - len(affines))
        ctx.slopes = np.array(slopes, np.float64)
        ctx.argmax = empty(count if pooled else 0, panels(widths[-1]), LANES)
        ctx.positive = empty(count, len(activated), panels(max(activated)), size, dtype=np.int64)
        out = empty(*ctx.argmax.shape) if pooled else empty(count, size, widths[-1])
        threads.run(
            groups.forward,
            count,
            *(array(source), array(offset).reshape(count, -1), array(index).reshape(count, -1)),
            tuple(affine.forward for affine in ctx.affines),
            tuple(affine.bias for affine in ctx.affines),
            *(ctx.slopes, out, ctx.argmax, ctx.positive),
            scratch=ctx.scratch,
        )
        if pooled:
            return from_numpy(out.reshape(*index.shape[:2], -1)[..., : widths[-1]])
        return from_numpy(out.reshape(*index.shape, -1))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        index = array(ctx.saved_tensors[0].flatten(0, 1))
        grad_source, grad_offset = (zeros(*shape) for shape in ctx.shapes)
        pooled = len(ctx.argmax) > 0
        threads.run(
            groups.backward,
            len(grad_source),
            array(padded(grad).reshape(ctx.argmax.shape) if pooled else grad.flatten(0, 1)),
            *(index, tuple(affine.backward for affine in ctx.affines), ctx.slopes),
            *(ctx.argmax, ctx.positive, np.zeros(LANES, np.float32)),
            *(grad_source, grad_offset.reshape(len(index), -1)),
            scratch=ctx.scratch,
        )
        return from_numpy(grad_source), from_numpy(grad_offset), None, None, None, None


class MaxMean(Function):
    """A layer, then its maximum and mean over the points."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, affine: Affine, slope: float) -> Any:
        clouds, size, _ = ctx.shape = values.shape
        best, ctx.argmax, sums = (zeros(clouds, *affine.bias.shape) for _ in range(3))
        ctx.positive = empty(clouds, len(affine.bias), size, dtype=np.int64)
        ctx.affine, ctx.slope = affine, slope
        threads.run(
            layers.max_sum_forward,
            clouds,
            *(array(values), affine.forward, affine.bias, float(slope)),
            *(best, ctx.argmax, sums, ctx.positive),
            scratch=tile_scratch(affine.inputs),
        )
        ctx.best, total = (from_numpy(x).flatten(1)[:, : affine.outputs] for x in (best, sums))
        return torch.cat([ctx.best, total / size], dim=1)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        affine, slope, out = ctx.affine, ctx.slope, empty(*ctx.shape)
        grad_max, grad_mean = grad.chunk(2, dim=1)
        grad_row = grad_mean / ctx.shape[1]
        # A leaky ReLU is a linear part, the same for every row, plus a sparse ReLU part.
        parts = (
            activation_backward(grad_max, ctx.best, slope),
            grad_row * (1 - slope),
            _product(grad_row * slope, affine.backward, affine.inputs),
        )
        threads.run(
            layers.max_sum_backward,
            len(out),
            *(array(padded(part)).reshape(len(out), -1, LANES) for part in parts),
            *(ctx.argmax, ctx.positive, affine.backward, out),
            scratch=tile_scratch(affine.inputs, affine.outputs),
        )
        return from_numpy(out), None, None


class GatherMax(Function):
    """A leaky ReLU of `shift` plus each group's maximum of `values`, on whole panels."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, shift: Tensor, index: Tensor, slope: float) -> Tensor:
        out, ctx.argmax = from_numpy(empty(*shift.shape)), empty(*shift.shape)
        ctx.shape, ctx.slope = values.shape, float(slope)
        threads.run(
            layers.gather_max_forward,
            index.shape[0] * index.shape[1],
            *(array(values), array(index), array(shift), ctx.slope, array(out), ctx.argmax),
        )
        ctx.save_for_backward(out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        grad_values, grad_shift = empty(*ctx.shape), empty(*grad.shape)
        threads.run(
            layers.gather_max_backward,
            len(grad),
            *(array(grad), array(ctx.saved_tensors[0]), ctx.slope, ctx.argmax),
            *(grad_values, grad_shift),
        )
        return from_numpy(grad_values), from_numpy(grad_shift), None, None


class WeightedSum(Function):
    """torch's batched products, written into memory that costs fewer page faults."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(values, weights)
        return _small_products(values.mT, weights)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        values, weights = ctx.saved_tensors
        return _small_products(weights, grad.mT), _small_products(values, grad)


def _small_products(left: Tensor, right: Tensor) -> Tensor:
    out = from_numpy(empty(*left.shape[:3], right.shape[3]))
    torch.bmm(left.flatten(0, 1), right.flatten(0, 1), out=out.flatten(0, 1))
    return out
