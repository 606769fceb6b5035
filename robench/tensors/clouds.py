"""Batches of clouds that differ in length."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from robench.base.errors import RobenchError


class NotCloudsError(RobenchError):
    """A value that cannot be read as clouds."""


@dataclass(frozen=True, eq=False)
class Clouds:
    """Ragged clouds: `points` is `[B, M, 3]`, and the bool `mask` `[B, M]` says which rows exist.

    What the other rows hold never matters.
    """

    points: Tensor
    mask: Tensor

    @classmethod
    def of(cls, value: Any) -> "Clouds":
        """Read `Clouds`, a tensor or array `[B, M, 3]`, or a list of `[M, 3]` ones."""
        if isinstance(value, Clouds):
            points, mask = _coordinates(value.points, "B, M, 3"), value.mask
            if not isinstance(mask, Tensor) or mask.dtype != torch.bool:
                raise NotCloudsError("the mask is not a bool tensor")
            if mask.shape != points.shape[:2]:
                raise NotCloudsError(f"mask {list(mask.shape)} for points {list(points.shape)}")
            return cls(points, mask.as_subclass(Tensor).to(points.device))
        if isinstance(value, list | tuple) and value:
            try:
                rows = [_coordinates(_unbatched(cloud), "M, 3") for cloud in value]
            except NotCloudsError as error:
                raise NotCloudsError(f"a {type(value).__name__} with an item of {error}") from None
            masks = [cloud.new_ones(len(cloud), dtype=torch.bool) for cloud in rows]
            return cls(pad_sequence(rows, batch_first=True), pad_sequence(masks, batch_first=True))
        points = _coordinates(value, "B, M, 3")
        return cls(points, points.new_ones(points.shape[:2], dtype=torch.bool))

    @classmethod
    def join(cls, singles: Sequence["Clouds"]) -> "Clouds":
        """One batch of batches of one. Each keeps its rows, and missing rows hold zeros."""
        points = pad_sequence([each.points[0] for each in singles], batch_first=True)
        mask = pad_sequence([each.mask[0] for each in singles], batch_first=True)
        return cls(torch.where(mask[..., None], points, 0), mask)

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, samples: Any) -> "Clouds":
        """Some of the clouds, by slice, indices or bool mask."""
        return Clouds(self.points[samples], self.mask[samples])

    @property
    def counts(self) -> Tensor:
        """The number of points in each cloud."""
        return self.mask.sum(1)

    def clone(self) -> "Clouds":
        """A copy that shares nothing, and carries no gradient."""
        return Clouds(self.points.detach().clone(), self.mask.clone())

    def unbind(self) -> list[Tensor]:
        """Each cloud as `[count, 3]`."""
        return [points[mask] for points, mask in zip(self.points, self.mask, strict=True)]

    def filled(self) -> Tensor:
        """`points` with each missing row replaced by the cloud's first point."""
        first = self.points.take_along_dim(self.mask.byte().argmax(1)[:, None, None], dim=1)
        return torch.where(self.mask[..., None], self.points, first)

    def by_length(self) -> Iterator[tuple[Tensor, Tensor]]:
        """For each length, the clouds that have it: their indices, and their dense points."""
        if self.mask.all():
            yield torch.arange(len(self), device=self.points.device), self.points
            return
        counts = self.counts
        for count in counts.unique().tolist():
            samples = (counts == count).nonzero()[:, 0]
            yield samples, self.points[samples][self.mask[samples]].view(len(samples), count, 3)

    def apply(self, function: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """Call `function(indices, points)` for each length, and put the rows back in order.

        Padding would change neighbourhoods, densities and means, so no model ever sees any.
        """
        groups = [(samples, function(samples, points)) for samples, points in self.by_length()]
        order = torch.cat([samples for samples, _ in groups]).argsort()
        return torch.cat([result for _, result in groups])[order]


def _unbatched(cloud: Any) -> Any:
    """A loop over samples often leaves each one as `[1, M, 3]`."""
    return cloud[0] if getattr(cloud, "ndim", 0) == 3 and len(cloud) == 1 else cloud


def _coordinates(value: Any, layout: str) -> Tensor:
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        value = torch.from_numpy(value.astype(np.float32))
    if not isinstance(value, Tensor):
        raise NotCloudsError(f"{type(value).__name__}, not a tensor [{layout}]")
    if value.ndim != layout.count(",") + 1 or value.shape[-1] != 3:
        raise NotCloudsError(f"shape {list(value.shape)}, not [{layout}]")
    if not value.is_floating_point() or value.layout != torch.strided or value.is_meta:
        raise NotCloudsError(f"a {value.type()}, not dense floats")
    # A subclass could answer the threat check with one cloud and the victim with another.
    return value if type(value) is Tensor else Tensor.as_subclass(value, Tensor)
