"""Frozen layers, folded and laid out for the kernels."""

from collections.abc import Hashable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from robench.ops.cpu.arrays import array, blocks, padded
from robench.ops.cpu.kernels import Array
from robench.ops.cpu.kernels.lanes import LANES
from robench.ops.cpu.kernels.layers import checksum
from robench.ops.layer import Layer, Memo
from robench.ops.rewrites import Split


class Affine:
    """`x W^T + b` with constant `W` and `b`, copied from their source."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self.outputs, self.inputs = weight.shape
        self.forward = _copy(blocks(weight.T))
        bias = weight.new_zeros(self.outputs) if bias is None else bias
        self.bias = _copy(array(padded(bias))).reshape(-1, LANES)

    @cached_property
    def backward(self) -> Array:
        """The blocks of the transposed weights."""
        return array(torch.from_numpy(self.forward).permute(1, 0, 3, 2))


def folded(layer: Layer, split: Split | None = None) -> tuple[Affine, ...]:
    """A layer's folded weights, cached for as long as they do not change.

    The parts of a `split` are padded to whole panels.
    """
    fingerprint, memo = _fingerprint(layer), layer.memo
    if memo.fingerprint != fingerprint:
        memo = layer.memo = Memo(fingerprint)
    if split not in memo.layouts:
        with torch.no_grad():
            weight, bias = layer.folded()
            parts = split(padded(weight.T).T, padded(bias)) if split else [(weight, bias)]
            memo.layouts[split] = tuple(Affine(*part) for part in parts)
    return memo.layouts[split]


def _fingerprint(layer: Layer) -> Hashable:
    # The contents, because version counters miss edits through `.data` or NumPy.
    arrays = map(array, layer.tensors())
    contents = [(values.shape, checksum(values.reshape(-1).view(np.uint32))) for values in arrays]
    return layer.norm and layer.norm.eps, layer.offsets_last, *contents


def _copy(values: Array) -> Array:
    return torch.from_numpy(values).clone().numpy()
