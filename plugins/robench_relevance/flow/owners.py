"""Which input point each activation belongs to.

That point is the activation's owner. An owner tensor has the shape of its activations, mostly as a
broadcast view, and holds indices into the points of the whole batch. With P points in the batch:

- an index under P is a direct owner: the activation was computed for that point;
- P + index is a borrowed owner: a pooled activation takes the first point of its group;
- 2 P is no owner, as for a constant.

Where activations are combined, the lowest of these three kinds is preferred.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


def _compact(owner: Tensor) -> Tensor:
    """The tensor with each broadcast axis reduced to size 1."""
    return owner[tuple(slice(None) if stride else slice(1) for stride in owner.stride())]


@dataclass(frozen=True)
class Owners:
    """Operations on owner tensors, for a batch of `clouds` with `size` points each."""

    clouds: int
    size: int

    @property
    def _total_points(self) -> int:
        return self.clouds * self.size

    def of_points(self, points: Tensor) -> Tensor:
        numbers = torch.arange(self._total_points, dtype=torch.int32, device=points.device)
        return numbers.view(self.clouds, self.size, 1)

    def nobody(self, constant: Tensor) -> Tensor:
        number = torch.tensor(2 * self._total_points, dtype=torch.int32, device=constant.device)
        return number.expand(constant.shape)

    def borrowed(self, owner: Tensor) -> Tensor:
        return (_compact(owner) % self._total_points + self._total_points).expand(owner.shape)

    def _is_direct(self, owner: Tensor) -> bool:
        return bool((_compact(owner) < self._total_points).all())

    def most_direct(self, owners: Sequence[Tensor]) -> Tensor:
        """The first tensor that holds only direct owners, or else the first of all."""
        return next(filter(self._is_direct, owners), owners[0])

    def of_rows(self, owner: Tensor, channels: int) -> Tensor:
        """The owners after a layer mixes the axis `channels`: those of the most direct channel."""
        first = owner.narrow(channels, 0, 1)
        if not owner.stride(channels) or self._is_direct(first):
            return first
        return owner.gather(channels, (owner // self._total_points).argmin(channels, keepdim=True))

    def is_global(self, owner: Tensor) -> bool:
        """Whether the activations are global features, with one owner for a whole cloud."""
        return len(_compact(owner).unique()) <= self.clouds

    def sum_by_point(self, rows: Tensor, values: Tensor) -> Tensor:
        """The sum of the values that each point owns, `[B, N]`."""
        sums = values.new_zeros(self._total_points)
        sums.index_add_(0, rows.flatten().long() % self._total_points, values.flatten())
        return sums.view(self.clouds, self.size)


def resampled(owner: Tensor, shape: Sequence[int]) -> Tensor:
    """The owners after pooling or convolution to this shape: each window takes its first."""
    for axis, (before, after) in enumerate(zip(owner.shape, shape, strict=True)):
        if before != after and before > 1:
            starts = torch.arange(after, device=owner.device) * before // after
            owner = (
                owner.index_select(axis, starts) if owner.stride(axis) else owner.narrow(axis, 0, 1)
            )
    return owner.expand(*shape)
