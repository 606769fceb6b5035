"""Frozen layers, folded and laid out for the kernels."""

from collections.abc import Callable, Hashable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from robench.ops.layer import Layer, Memo
from robench.ops.tuned.arrays import array, blocks, padded
from robench.ops.tuned.kernels import Array
from robench.ops.tuned.kernels.lanes import LANES
from robench.ops.tuned.kernels.layers import checksum


class Affine:
    """`x W^T + b` with constant `W` and `b`, copied from their source."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self.outputs, self.inputs = weight.shape
        self.forward = _own(blocks(weight.T))
        bias = weight.new_zeros(self.outputs) if bias is None else bias
        self.bias = _own(array(padded(bias))).reshape(-1, LANES)

    @cached_property
    def backward(self) -> Array:
        """The blocks of the transposed weights."""
        return array(torch.from_numpy(self.forward).permute(1, 0, 3, 2))


Form = Callable[[Tensor, Tensor], tuple[Affine, ...]]


def whole(weight: Tensor, bias: Tensor) -> tuple[Affine, ...]:
    """The layer as it is."""
    return (Affine(weight, bias),)


def point_and_centre(weight: Tensor, bias: Tensor) -> tuple[Affine, ...]:
    """`W [x_j - c, f_j] + b` is a term of the point less a term of the centre."""
    weight = padded(weight.T).T
    return Affine(weight, padded(bias)), Affine(weight[:, :3])


def neighbour_and_self(weight: Tensor, bias: Tensor) -> tuple[Affine, ...]:
    """`W [f_j - f_i, f_i] + b` is a term of the neighbour plus a term of the point."""
    on_difference, on_point = weight.chunk(2, dim=1)
    return Affine(on_difference), Affine(on_point - on_difference, bias)


def folded(layer: Layer, form: Form = whole) -> tuple[Affine, ...]:
    """A layer's present weights in some form, remembered for as long as they stay the same."""
    fingerprint, memo = _fingerprint(layer), layer.memo
    if memo.fingerprint != fingerprint:
        memo = layer.memo = Memo(fingerprint)
    if form not in memo.forms:
        with torch.no_grad():
            memo.forms[form] = form(*layer.folded())
    return memo.forms[form]


def _fingerprint(layer: Layer) -> Hashable:
    # The contents, because version counters miss edits through `.data` or NumPy.
    arrays = map(array, layer.tensors())
    contents = [(values.shape, checksum(values.reshape(-1).view(np.uint32))) for values in arrays]
    return layer.norm and layer.norm.eps, layer.offsets_last, *contents


def _own(values: Array) -> Array:
    return torch.from_numpy(values).clone().numpy()
