"""The region attack."""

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
    """Move the regions round the most salient points to the least salient place, in one step.

    It is meant for a threat such as moved=205, or `unbounded`. Under a distance limit the move is
    projected, and under a smaller count the first regions' points go first.

    Args:
        regions: The number of centres (N).
        neighbours: The nearest points that move with each centre (K).
        centres: What picks the most salient points; `random` is the paper's control.
        destinations: What picks the least salient points.
        layer: Whose relevance: a name or position; 0 is the input, -1 the last layer with points.
        move: `translate` each region whole until its centre is on one of the least salient
            points, or put each point `onto` one of them, so that the cloud stays on the surface.
        overlap: Take the top centres even inside another's region, as the paper does. Without
            it, each centre is the most salient point that no region holds yet.
    """
    clean, size = batch.points, batch.points.shape[1]
    lottery = batch.draws.permutation(size)

    @cache
    def standing(by: Saliency) -> Tensor:
        """Each point's place, from the least salient. The lottery breaks ties, which are many."""
        if by == "random":
            return lottery.argsort(1)
        if by == "relevance":
            saliency = by_relevance(model, batch, layer=layer)
        else:
            saliency = toolkit.gradient_norms(model, batch)
        return lottery.gather(1, saliency.gather(1, lottery).argsort(dim=1, stable=True)).argsort(1)

    chosen, turn = _regions(clean, standing(centres), min(regions, size), neighbours, overlap)
    moving = turn < regions * (neighbours + 1)
    if threat.moved is not None:
        moving &= toolkit.top_points(-turn, threat.moved)

    quiet = (standing(destinations) + size * moving).argsort(1)
    staying = (~moving).sum(1, keepdim=True).clamp_min(1)
    if move == "onto":
        moved = ops.gather(clean, quiet.gather(1, turn.argsort(1).argsort(1) % staying))
    else:
        owner = (turn // (neighbours + 1)).clamp_max(chosen.shape[1] - 1)
        destination = ops.gather(clean, quiet.gather(1, owner % staying))
        moved = clean + destination - ops.gather(clean, chosen.gather(1, owner))
    return threat.project(clean, torch.where(moving[..., None], moved, clean))


def _regions(
    clean: Tensor, standing: Tensor, count: int, neighbours: int, overlap: bool
) -> tuple[Tensor, Tensor]:
    """The centres `[B, count]`, and each point's turn `[B, N]`: by region, then by nearness."""
    never = torch.iinfo(standing.dtype).max
    turn, standing = torch.full_like(standing, never), standing.clone()
    centres = []
    for position in range(count):
        centres.append(centre := standing.argmax(1, keepdim=True))
        members = ops.knn(ops.gather(clean, centre), clean, neighbours + 1)[:, 0]
        turns = position * (neighbours + 1) + torch.arange(members.shape[1], device=clean.device)
        turn.scatter_reduce_(1, members, turns.expand_as(members), "amin")
        standing.scatter_(1, centre if overlap else members, -1)
    return torch.cat(centres, 1), turn
