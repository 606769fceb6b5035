"""Greedy search by queries."""

import torch
from torch import Tensor

from robench.threats.threat import Threat
from robench.toolkit.aim import Aim
from robench.toolkit.batch import Batch
from robench.toolkit.model import Model


@torch.no_grad()
def probe(model: Model, batch: Batch, threat: Threat, index: Tensor, moves: Tensor) -> Tensor:
    """Try moves in turn, forward and then backward, and keep each that raises the margin.

    A sample ends at its first success, or when its moves or its `queries` run out.

    Args:
        model: The model; its scores are enough.
        batch: The clean samples.
        threat: The limits, onto which each try is projected.
        index: The point that each move is for, `[B, K]`.
        moves: The moves `[B, K, 3]`. Those of zero length cost no query.
    """
    clean, aim = batch.points, Aim.of(batch, threat)
    points, margins = clean.clone(), aim.margin(model(clean))
    for turn in range(index.shape[1]):
        untried = moves[:, turn].any(-1)
        for sign in (1, -1):
            playing = (margins <= 0) & (model.passes < (threat.queries or torch.inf))
            if not playing.any():
                return points
            if not len(rows := (playing & untried).nonzero()[:, 0]):
                break
            tries = points[rows]
            tries[torch.arange(len(rows)), index[rows, turn]] += sign * moves[rows, turn]
            tries = threat.project(clean[rows], tries)
            found = aim[rows].margin(model[rows](tries))
            better = found > margins[rows]
            points[rows[better]], margins[rows[better]] = tries[better], found[better]
            untried[rows[better]] = False
    return points
