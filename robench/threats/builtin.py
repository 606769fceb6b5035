"""The built-in limits. Their distances are differentiable, with a zero gradient at zero."""

from __future__ import annotations

from abc import abstractmethod
from math import inf, sqrt
from typing import TYPE_CHECKING

from pydantic import NonNegativeInt

from robench.threats.geometry import (
    as_clouds,
    clip_lengths,
    gaps,
    l2_norm,
    lengths,
    normalised,
    offsets,
)
from robench.threats.limit import Limit

if TYPE_CHECKING:
    from torch import Tensor

    from robench.tensors.clouds import Clouds

# No step moves a point farther than this, the radius of the clean clouds, whatever the budget.
MAX_POINT_STEP = 1.0


class BuiltInLimit(Limit):
    """A limit that `projection.py` knows how to combine with the other built-in ones."""

    @property
    def point_radius(self) -> float:
        """How far each point may move. Infinite unless the limit bounds each point separately."""
        return inf

    def l2_radius(self, size: int) -> float:
        """The largest L2 norm of a perturbation of a cloud of `size` points.

        Infinite unless the limit bounds a sum or a mean over the points.
        """
        return inf

    def project(self, clean: Tensor, points: Tensor) -> Tensor:
        from robench.threats.projection import project

        return project([self], clean, points)

    def steepest(self, gradient: Tensor, points: Tensor | None = None) -> Tensor:
        # Normalise the gradient over the whole cloud if the points share the budget, and otherwise
        # for each point.
        if (radius := self.l2_radius(gradient.shape[1])) < inf:
            return radius * normalised(gradient, (1, 2))
        return min(self.point_radius, MAX_POINT_STEP) * normalised(gradient, 2)


class Norm(BuiltInLimit):
    """A norm of the offsets, `attacked - clean`. Its ball is convex, so the projection is exact."""

    @staticmethod
    @abstractmethod
    def project_offsets(offsets: Tensor, limit: float) -> Tensor:
        """The nearest offsets `[B, N, 3]` whose norm is at most `limit`."""


class Linf(Norm):
    @staticmethod
    def distance(clean: Tensor, attacked: Tensor | Clouds) -> Tensor:
        """The largest change of a coordinate."""
        return offsets(clean, attacked).abs().amax((1, 2))

    @staticmethod
    def project_offsets(offsets: Tensor, limit: float) -> Tensor:
        return offsets.clamp(-limit, limit)

    @property
    def point_radius(self) -> float:
        return self.budget * sqrt(3)

    def steepest(self, gradient: Tensor, points: Tensor | None = None) -> Tensor:
        return self.budget * gradient.nan_to_num().sign()


class Shift(Norm):
    @staticmethod
    def distance(clean: Tensor, attacked: Tensor | Clouds) -> Tensor:
        """The largest Euclidean distance that a point moved."""
        return l2_norm(offsets(clean, attacked), -1).amax(1)

    @staticmethod
    def project_offsets(offsets: Tensor, limit: float) -> Tensor:
        return clip_lengths(offsets, limit)

    @property
    def point_radius(self) -> float:
        return self.budget


class L2(Norm):
    @staticmethod
    def distance(clean: Tensor, attacked: Tensor | Clouds) -> Tensor:
        """The L2 norm of the whole perturbation, not squared."""
        return l2_norm(offsets(clean, attacked), (1, 2))

    @staticmethod
    def project_offsets(offsets: Tensor, limit: float | Tensor) -> Tensor:
        """Project offsets onto an L2 ball. Its radius may differ for each cloud, `[B, 1, 1]`."""
        norm = l2_norm(offsets, (1, 2), keepdim=True, float64=True)
        return offsets * (limit / norm).where(norm > limit, 1).to(offsets.dtype)

    def l2_radius(self, size: int) -> float:
        return self.budget


class TotalShift(Norm):
    @staticmethod
    def distance(clean: Tensor, attacked: Tensor | Clouds) -> Tensor:
        """The sum of the distances that the points moved."""
        return l2_norm(offsets(clean, attacked), -1).sum(1)

    @staticmethod
    def project_offsets(offsets: Tensor, limit: float | Tensor) -> Tensor:
        """Shorten all offsets by one amount, as in Duchi et al.'s projection onto the L1 ball."""
        length = lengths(offsets.double())
        rank = length.new_ones(length.shape[1:]).cumsum(0)
        excess = (length.sort(1, descending=True).values.cumsum(1) - limit) / rank
        threshold = excess.amax(1, keepdim=True).clamp_min(0)
        return offsets * (1 - threshold / length).where(length > threshold, 0).to(offsets.dtype)

    def l2_radius(self, size: int) -> float:
        return self.budget


class Chamfer(BuiltInLimit):
    @staticmethod
    def distance(clean: Tensor, attacked: Tensor | Clouds) -> Tensor:
        """The mean unsquared distance to the nearest neighbour, summed over both directions."""
        clouds = as_clouds(attacked)
        points = clouds.filled()  # Absent points become copies of a present one.
        to_clean = (gaps(points, clean) * clouds.mask).sum(1) / clouds.counts
        return to_clean + gaps(clean, points).mean(1)

    def l2_radius(self, size: int) -> float:
        # Chamfer does not bound the L2 norm. As an estimate, let every point move by the budget.
        return self.budget * sqrt(size)


class Hausdorff(BuiltInLimit):
    @staticmethod
    def distance(clean: Tensor, attacked: Tensor | Clouds) -> Tensor:
        """The largest distance to the nearest neighbour, in either direction."""
        points = as_clouds(attacked).filled()
        return gaps(points, clean).amax(1).maximum(gaps(clean, points).amax(1))

    @property
    def point_radius(self) -> float:
        return self.budget


class Count(BuiltInLimit):
    """A limit on a number of points."""

    budget_type = NonNegativeInt


class Moved(Count):
    @staticmethod
    def distance(clean: Tensor, attacked: Tensor | Clouds) -> Tensor:
        """The number of points that moved."""
        return (offsets(clean, attacked) != 0).any(-1).sum(1)


class Added(Count):
    @staticmethod
    def distance(clean: Tensor, attacked: Tensor | Clouds) -> Tensor:
        """The number of added points."""
        return as_clouds(attacked).mask[:, clean.shape[1] :].sum(1)


class Dropped(Count):
    @staticmethod
    def distance(clean: Tensor, attacked: Tensor | Clouds) -> Tensor:
        """The number of dropped points."""
        return clean.shape[1] - as_clouds(attacked).mask[:, : clean.shape[1]].sum(1)


# A threat is printed with its limits in this order. The norms are also projected in this order,
# because then no projection takes a cloud out of an earlier norm's ball.
BUILT_IN: dict[str, type[BuiltInLimit]] = {
    "linf": Linf,
    "shift": Shift,
    "l2": L2,
    "total_shift": TotalShift,
    "chamfer": Chamfer,
    "hausdorff": Hausdorff,
    "moved": Moved,
    "added": Added,
    "dropped": Dropped,
}
