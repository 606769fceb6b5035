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
    """Find the few points that matter most, then move only those.

    The defaults are robench's. Under `unbounded` the points may move anywhere within radius 1.5.

    Args:
        points: How many points move: the threat's `moved`, or else 50.
        steps: Gradient steps on the chosen points.
        scouting: Gradient steps on all points, over which each one's gradient is summed.
    """
    count = allowed(points, threat.moved, usual=50)
    threat = threat.or_else(moved=count)
    stride = toolkit.point_reach(threat, batch.points.shape[1]) / scouting
    scout, pull = batch.points, torch.zeros_like(batch.points)
    for _ in range(scouting):
        _, gradient = toolkit.aim_gradient(model, scout, toolkit.Aim.of(batch, threat))
        pull += gradient
        scout = scout + stride * normalize(gradient.flatten(1), eps=1e-30).view_as(scout)
    chosen = toolkit.top_points(pull.norm(dim=-1), count)
    return toolkit.ascend(model, batch, threat, steps=steps, step_size=2.5 / steps, movable=chosen)
