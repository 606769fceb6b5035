"""A greedy black-box search, as in SimBA."""

import torch
from torch import Tensor

from robench.threats.threat import Threat
from robench.toolkit.aim import Aim
from robench.toolkit.batch import Batch
from robench.toolkit.model import Model


@torch.no_grad()
def probe(model: Model, batch: Batch, threat: Threat, index: Tensor, moves: Tensor) -> Tensor:
    """Try each move and then its opposite, and keep those that raise the margin.

    A sample ends at its first success, or when its moves or its `queries` run out.

    Args:
        model: The model. Only its scores are used.
        batch: The clean samples.
        threat: The limits, into which each candidate is projected.
        index: The point that each move is for, `[B, K]`.
        moves: The moves `[B, K, 3]`. Those of zero length cost no query.
    """
    clean, aim = batch.points, Aim.of(batch, threat)
    points, margins = clean.clone(), aim.margin(model(clean))
    for step in range(index.shape[1]):
        untried = moves[:, step].any(-1)
        for sign in (1, -1):
            active = (margins <= 0) & (model.passes < (threat.queries or torch.inf))
            if not active.any():
                return points
            if not len(rows := (active & untried).nonzero()[:, 0]):
                break
            candidates = points[rows]
            candidates[torch.arange(len(rows)), index[rows, step]] += sign * moves[rows, step]
            candidates = threat.project(clean[rows], candidates)
            found = aim[rows].margin(model[rows](candidates))
            better = found > margins[rows]
            points[rows[better]], margins[rows[better]] = candidates[better], found[better]
            untried[rows[better]] = False
    return points
