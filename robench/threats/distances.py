"""The one definition of each quantity that a threat can limit.

Each takes the clean clouds `[B, N, 3]` and the attacked ones, whose row `i` is point `i`, and
returns `[B]`. The distances are differentiable, with a zero gradient at zero.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.linalg import vector_norm

from robench import ops
from robench.clouds import Clouds

Attacked = Tensor | Clouds


def offsets(clean: Tensor, attacked: Attacked) -> Tensor:
    """How each original point moved, `[B, N, 3]`. A dropped point did not move."""
    size = clean.shape[1]
    if isinstance(attacked, Tensor):
        return attacked[:, :size] - clean
    return torch.where(attacked.mask[:, :size, None], attacked.points[:, :size] - clean, 0)


def closest(queries: Tensor, points: Tensor) -> Tensor:
    """For each query, the nearest of the points: `[B, Q, 3]`."""
    index = ops.knn(queries.detach().float(), points.detach().float(), 1)[..., 0]
    return ops.gather(points, index)


def gaps(queries: Tensor, points: Tensor) -> Tensor:
    """Each query's distance to the nearest of the points: `[B, Q]`."""
    return vector_norm(queries - closest(queries, points), dim=-1)


def linf(clean: Tensor, attacked: Attacked) -> Tensor:
    """The largest move of a coordinate."""
    return offsets(clean, attacked).abs().amax((1, 2))


def shift(clean: Tensor, attacked: Attacked) -> Tensor:
    """The largest move of a point."""
    return vector_norm(offsets(clean, attacked), dim=-1).amax(1)


def l2(clean: Tensor, attacked: Attacked) -> Tensor:
    """The norm of the whole perturbation, not squared."""
    return vector_norm(offsets(clean, attacked), dim=(1, 2))


def total_shift(clean: Tensor, attacked: Attacked) -> Tensor:
    """The sum of the points' moves."""
    return vector_norm(offsets(clean, attacked), dim=-1).sum(1)


def chamfer(clean: Tensor, attacked: Attacked) -> Tensor:
    """The mean unsquared distance to the nearest point, both directions added."""
    clouds = Clouds.of(attacked)
    points = clouds.filled()
    outward = (gaps(points, clean) * clouds.mask).sum(1) / clouds.counts
    return outward + gaps(clean, points).mean(1)


def hausdorff(clean: Tensor, attacked: Attacked) -> Tensor:
    """The largest distance to the nearest point, in either direction."""
    points = Clouds.of(attacked).filled()
    return torch.maximum(gaps(points, clean).amax(1), gaps(clean, points).amax(1))


def moved(clean: Tensor, attacked: Attacked) -> Tensor:
    """The number of points that moved at all."""
    return (offsets(clean, attacked) != 0).any(-1).sum(1)


def added(clean: Tensor, attacked: Attacked) -> Tensor:
    """The number of new points."""
    return Clouds.of(attacked).mask[:, clean.shape[1] :].sum(1)


def dropped(clean: Tensor, attacked: Attacked) -> Tensor:
    """The number of original points that are gone."""
    return clean.shape[1] - Clouds.of(attacked).mask[:, : clean.shape[1]].sum(1)


Measure = Callable[[Tensor, Attacked], Tensor]
DISTANCES: dict[str, Measure] = {
    measure.__name__: measure for measure in (linf, shift, l2, total_shift, chamfer, hausdorff)
}
COUNTS: dict[str, Measure] = {measure.__name__: measure for measure in (moved, added, dropped)}
