"""Nudge, in its gradient form."""

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn.functional import normalize

from robench import Batch, Model, Threat, about, toolkit
from robench_attacks.counts import allowed

CITATION = "Zhao, Shumailov, Mullins, Anderson, Nudge attacks on point-cloud DNNs, arXiv 2011.11637"


@about(citation=CITATION, changes="moves", targeted=True, stops_early=True)
def nudge(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    points: PositiveInt | None = None,
    steps: PositiveInt = 50,
    scouting: PositiveInt = 10,
) -> Tensor:
    """Find the few points with the largest gradients, then move only those.

    The defaults are robench's. Under `unbounded` the points may move anywhere within radius 1.5.

    Args:
        points: The number of points to move. By default the threat's `moved`, or else 50.
        steps: The number of gradient steps on the chosen points.
        scouting: The number of steps on all points first, whose summed gradients choose the points.
    """
    count = allowed(points, threat.moved, default=50)
    threat = threat.or_else(moved=count)
    step_size = toolkit.point_reach(threat, batch.points.shape[1]) / scouting
    probe, total_gradient = batch.points, torch.zeros_like(batch.points)
    for _ in range(scouting):
        _, gradient = toolkit.aim_gradient(model, probe, toolkit.Aim.of(batch, threat))
        total_gradient += gradient
        probe = probe + step_size * normalize(gradient.flatten(1), eps=1e-30).view_as(probe)
    chosen = toolkit.top_points(total_gradient.norm(dim=-1), count)
    return toolkit.ascend(model, batch, threat, steps=steps, step_size=2.5 / steps, movable=chosen)
