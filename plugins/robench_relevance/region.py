"""The region attack of Liu et al., which moves the most salient regions of a cloud."""

from functools import cache
from typing import Literal

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor

from robench import Batch, Model, Threat, about, ops, toolkit
from robench_relevance.ranking import CITATION, LayerName, by_relevance

Saliency = Literal["relevance", "random", "gradient"]


@about(citation=CITATION, changes="moves")
def region(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    regions: PositiveInt = 5,
    neighbours: NonNegativeInt = 40,
    centres: Saliency = "relevance",
    destinations: Saliency = "relevance",
    layer: LayerName = -1,
    move: Literal["translate", "onto"] = "translate",
    overlap: bool = True,
) -> Tensor:
    """Move the regions around the most salient points to the least salient place, in one step.

    It is meant for a threat such as moved=205, or `unbounded`. Under a limit on distance, the
    result is projected onto that limit. If fewer points may move than the regions hold, those of
    the most salient regions are moved.

    Args:
        regions: The number of regions to move, such as 5 (the paper's N).
        neighbours: How many nearest points move with each centre, such as 40 (the paper's K).
        centres: The saliency that picks the regions' centres. `random` is the paper's control.
        destinations: The saliency that picks the least salient points, such as `gradient`.
        layer: The layer whose relevance is used, by name or position: 0 is the input, and -1 is
            the last layer that has points.
        move: `translate` each region whole until its centre is on one of the least salient
            points, or put each point `onto` one of them, so that the cloud stays on the surface.
        overlap: Take the top centres even inside another's region, as the paper does. Without
            it, each centre is the most salient point that no region holds yet.
    """
    clean, size = batch.points, batch.points.shape[1]
    shuffle = batch.draws.permutation(size)

    @cache
    def ranks_by(by: Saliency) -> Tensor:
        """Each point's rank, from the least salient. Ties are many, and are broken at random."""
        if by == "random":
            return shuffle.argsort(1)
        if by == "relevance":
            saliency = by_relevance(model, batch, layer=layer)
        else:
            saliency = toolkit.gradient_norms(model, batch)
        return shuffle.gather(1, saliency.gather(1, shuffle).argsort(dim=1, stable=True)).argsort(1)

    chosen, order = _regions(clean, ranks_by(centres), min(regions, size), neighbours, overlap)
    moving = order < regions * (neighbours + 1)
    if threat.moved is not None:
        moving &= toolkit.top_points(-order, threat.moved)

    least_salient = (ranks_by(destinations) + size * moving).argsort(1)
    staying = (~moving).sum(1, keepdim=True).clamp_min(1)
    if move == "onto":
        moved = ops.gather(clean, least_salient.gather(1, order.argsort(1).argsort(1) % staying))
    else:
        region_of = (order // (neighbours + 1)).clamp_max(chosen.shape[1] - 1)
        destination = ops.gather(clean, least_salient.gather(1, region_of % staying))
        moved = clean + destination - ops.gather(clean, chosen.gather(1, region_of))
    return threat.project(clean, torch.where(moving[..., None], moved, clean))


def _regions(
    clean: Tensor, ranks: Tensor, count: int, neighbours: int, overlap: bool
) -> tuple[Tensor, Tensor]:
    """The centres `[B, count]`, and the order `[B, N]` in which the points are to be moved.

    Points are ordered by their first region, and within it by their distance from the centre.
    """
    in_no_region = torch.iinfo(ranks.dtype).max
    order, ranks = torch.full_like(ranks, in_no_region), ranks.clone()
    centres = []
    for position in range(count):
        centres.append(centre := ranks.argmax(1, keepdim=True))
        members = ops.knn(ops.gather(clean, centre), clean, neighbours + 1)[:, 0]
        first = position * (neighbours + 1)
        member_order = first + torch.arange(members.shape[1], device=clean.device)
        order.scatter_reduce_(1, members, member_order.expand_as(members), "amin")
        ranks.scatter_(1, centre if overlap else members, -1)
    return torch.cat(centres, 1), order
