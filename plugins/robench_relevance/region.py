"""The region attack."""

from typing import Literal

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor

from robench import Batch, Model, Threat, about, ops, toolkit
from robench_relevance.ranking import CITATION, LayerName, by_relevance


@about(citation=CITATION, changes="moves")
def region(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    regions: PositiveInt = 5,
    neighbours: NonNegativeInt = 40,
    centres: Literal["relevance", "random", "gradient"] = "relevance",
    layer: LayerName = -1,
    move: Literal["onto", "translate"] = "onto",
    overlap: bool = True,
) -> Tensor:
    """Move the regions round the most salient points to the least salient place, in one step.

    It is meant for a threat such as moved=205, or `unbounded`. Under a distance limit the move is
    projected, and under a smaller count the first regions' points go first.

    Args:
        regions: The number of centres (N).
        neighbours: The nearest points that move with each centre (K).
        centres: What makes a point salient; `random` is the control.
        layer: Whose relevance: a name or position; 0 is the input, -1 the last layer with points.
        move: Put each point `onto` one of the least salient, so that the cloud stays on the
            surface, or `translate` each region whole until its centre is on one.
        overlap: Take the top centres even inside another's region, as the paper does. Without
            it, each centre is the most salient point that no region holds yet.
    """
    clean, size = batch.points, batch.points.shape[1]
    if centres == "relevance":
        saliency = by_relevance(model, batch, layer=layer)
    elif centres == "gradient":
        saliency = toolkit.gradient_norms(model, batch)
    else:
        saliency = batch.draws.uniform(size)

    # Deep layers leave most points at exactly zero, and the file's order must not break the ties.
    lottery = batch.draws.permutation(size)
    by_saliency = lottery.gather(1, saliency.gather(1, lottery).argsort(dim=1, stable=True))
    standing = by_saliency.argsort(1)
    chosen, turn = _regions(clean, standing, min(regions, size), neighbours, overlap)
    moving = turn < regions * (neighbours + 1)
    if threat.moved is not None:
        moving &= toolkit.top_points(-turn, threat.moved)

    quiet = (standing + size * moving).argsort(1)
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
