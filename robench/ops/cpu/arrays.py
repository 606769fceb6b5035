"""Arrays in the layouts that the kernels take. A panel is a block of 64 channels."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from robench.ops.cpu.kernels import Array
from robench.ops.cpu.kernels.lanes import LANES
from robench.ops.cpu.kernels.tiles import ROWS

_CACHE_LINE = 64


def empty(*shape: int, dtype: Any = np.float32) -> Array:
    """An array that starts on a cache line.

    NumPy asks for huge pages and torch does not, which spares a large output most page faults.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)


def zeros(*shape: int) -> Array:
    """`empty`, cleared on all threads."""
    return torch.from_numpy(empty(*shape)).zero_().numpy()


def array(tensor: Tensor) -> Array:
    """A tensor's values, contiguous, and not copied if they already are."""
    return tensor.contiguous().numpy(force=True)


def panels(channels: int) -> int:
    """The number of panels that this many channels need."""
    return -(-channels // LANES)


def padded(tensor: Tensor, value: float = 0.0) -> Tensor:
    """The tensor with its last axis padded to whole panels."""
    missing = -tensor.shape[-1] % LANES
    return functional.pad(tensor, (0, missing), value=value) if missing else tensor


def unpadded(values: Tensor, channels: int) -> Tensor:
    """`[B, S, C]` without its padding."""
    return values if values.shape[2] == channels else values[..., :channels].contiguous()


def blocks(matrix: Tensor) -> Array:
    """Weights `[..., in, out]` as `[..., output panels, input panels, 64, 64]`."""
    whole = padded(padded(matrix.detach()).mT).mT
    cut = whole.unflatten(-1, (-1, LANES)).unflatten(-3, (-1, LANES)).movedim(-2, -4)
    return array(cut)


def tile_scratch(*channels: int) -> Callable[[], tuple[Array, ...]]:
    """A function that allocates two tiles for any of these widths, and their `nonzero` masks."""
    count = panels(max(channels))
    return lambda: (empty(2, count, ROWS, LANES), np.empty((2, count, ROWS), np.int64))
