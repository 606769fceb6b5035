"""Which input point each activation belongs to.

An owner tensor has its activation's shape, mostly as a broadcast view, and numbers the points of
the whole batch. A pooled activation has no point of its own. It borrows the first of its group,
and that number is raised by the count of points, so that a true owner can be preferred.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


def _compact(owner: Tensor) -> Tensor:
    """Without the axes along which it is broadcast."""
    return owner[tuple(slice(None) if stride else slice(1) for stride in owner.stride())]


@dataclass(frozen=True)
class Owners:
    """The arithmetic of owners, for a batch of `clouds` with `size` points each."""

    clouds: int
    size: int

    @property
    def _count(self) -> int:
        return self.clouds * self.size

    def of_points(self, points: Tensor) -> Tensor:
        numbers = torch.arange(self._count, dtype=torch.int32, device=points.device)
        return numbers.view(self.clouds, self.size, 1)

    def nobody(self, constant: Tensor) -> Tensor:
        number = torch.tensor(2 * self._count, dtype=torch.int32, device=constant.device)
        return number.expand(constant.shape)

    def borrowed(self, owner: Tensor) -> Tensor:
        return (_compact(owner) % self._count + self._count).expand(owner.shape)

    def _is_true(self, owner: Tensor) -> bool:
        return bool((_compact(owner) < self._count).all())

    def truest(self, owners: Sequence[Tensor]) -> Tensor:
        """The first that is not borrowed, or else the first."""
        return next(filter(self._is_true, owners), owners[0])

    def of_rows(self, owner: Tensor, channels: int) -> Tensor:
        """For a layer that mixes the axis `channels`: the owner of its first truest channel."""
        first = owner.narrow(channels, 0, 1)
        if not owner.stride(channels) or self._is_true(first):
            return first
        return owner.gather(channels, (owner // self._count).argmin(channels, keepdim=True))

    def is_global(self, owner: Tensor) -> bool:
        """Whether it stands for whole clouds, not for points."""
        return len(_compact(owner).unique()) <= self.clouds

    def add_up(self, rows: Tensor, values: Tensor) -> Tensor:
        """The sum of the values that each point owns, `[B, N]`."""
        sums = values.new_zeros(self._count)
        sums.index_add_(0, rows.flatten().long() % self._count, values.flatten())
        return sums.view(self.clouds, self.size)


def resampled(owner: Tensor, shape: Sequence[int]) -> Tensor:
    """The owner of the first element of each window, for a result of this shape."""
    for axis, (before, after) in enumerate(zip(owner.shape, shape, strict=True)):
        if before != after and before > 1:
            starts = torch.arange(after, device=owner.device) * before // after
            owner = (
                owner.index_select(axis, starts) if owner.stride(axis) else owner.narrow(axis, 0, 1)
            )
    return owner.expand(*shape)
