"""The baseline: a random change of the allowed size, made without the model."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from robench import Batch, Clouds, Draws, Model, Threat, about, toolkit


def in_unit_ball(draws: Draws, count: int) -> Tensor:
    """Uniform points `[B, count, 3]`."""
    return normalize(draws.normal(count, 3), dim=-1) * draws.uniform(count, 1) ** (1 / 3)


@about(access="none", changes=("moves", "adds", "drops"), targeted=True)
def random_change(model: Model, batch: Batch, threat: Threat) -> Clouds:
    """Use the whole budget for a random change: the baseline for every attack.

    Points move along Gaussian noise. Where the threat allows it, random points are dropped, and
    new ones are added anywhere in the unit ball. Under `unbounded` it uses the budget l2=1.
    """
    threat = threat.or_else(l2=1.0)
    clean, draws, size = batch.points, batch.draws, batch.points.shape[1]
    noise = draws.normal(size, 3)
    if threat.moved is not None:
        noise *= toolkit.top_points(draws.uniform(size), threat.moved)[..., None]
    new = in_unit_ball(draws, threat.added or 0)
    moved = clean + toolkit.steepest(threat, noise, points=clean)
    points = threat.project(clean, torch.cat([moved, new], 1))
    mask = torch.ones_like(points[..., 0], dtype=torch.bool)
    order = draws.uniform(size)
    # Dropping points leaves holes, so a Chamfer or Hausdorff limit may allow fewer drops.
    counts = torch.full_like(batch.labels, min(threat.dropped or 0, size - 1))
    while True:
        mask[:, :size] = order.argsort(1) >= counts[:, None]
        over = ~toolkit.admitted(threat, clean, Clouds(points, mask))
        if not counts[over].any():
            return Clouds(points, mask)
        counts[over] //= 2
