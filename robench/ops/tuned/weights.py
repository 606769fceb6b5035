"""Frozen layers, folded and laid out for the kernels."""

from collections.abc import Hashable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from robench.ops.layer import Layer, Memo
from robench.ops.rewrites import Split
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


def folded(layer: Layer, split: Split | None = None) -> tuple[Affine, ...]:
    """A layer's present weights, remembered for as long as they stay the same.

    The parts of a `split` give whole panels.
    """
    fingerprint, memo = _fingerprint(layer), layer.memo
    if memo.fingerprint != fingerprint:
        memo = layer.memo = Memo(fingerprint)
    if split not in memo.forms:
        with torch.no_grad():
            weight, bias = layer.folded()
            parts = split(padded(weight.T).T, padded(bias)) if split else [(weight, bias)]
            memo.forms[split] = tuple(Affine(*part) for part in parts)
    return memo.forms[split]


def _fingerprint(layer: Layer) -> Hashable:
    # The contents, because version counters miss edits through `.data` or NumPy.
    arrays = map(array, layer.tensors())
    contents = [(values.shape, checksum(values.reshape(-1).view(np.uint32))) for values in arrays]
    return layer.norm and layer.norm.eps, layer.offsets_last, *contents


def _own(values: Array) -> Array:
    return torch.from_numpy(values).clone().numpy()
