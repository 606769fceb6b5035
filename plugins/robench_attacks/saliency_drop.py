"""Dropping the most salient points."""

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from robench import Batch, Clouds, Model, Threat, about, toolkit
from robench_attacks.counts import allowed


@about(
    citation="Zheng, Chen, Yuan, Li, Ren, PointCloud saliency maps, ICCV 2019",
    changes="drops",
    stops_early=True,
)
def saliency_drop(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    points: PositiveInt | None = None,
    at_once: PositiveInt = 5,
    alpha: NonNegativeFloat = 1.0,
) -> Clouds:
    """Drop the points whose move to the centre would raise the loss most, a few at a time.

    The other points keep their order. Under a Chamfer or Hausdorff limit, points whose removal
    would break it are skipped.

    Args:
        points: The number of points to drop. By default the threat's `dropped`, or else 200.
        at_once: How many points are dropped before the scores are computed again.
        alpha: The power of a point's distance from the median, by which its score is weighted.
    """
    clean = batch.points
    count = min(allowed(points, threat.dropped, default=200), clean.shape[1] - 1)
    kept = torch.ones_like(clean[..., 0], dtype=torch.bool)
    untried = kept.clone()
    for done in range(0, count, at_once):
        scores = _saliency(model, Clouds(clean, kept), batch.labels, alpha)
        chosen = toolkit.top_points(scores.where(untried, -torch.inf), min(at_once, count - done))
        untried &= ~chosen
        if threat.drops_affect_distances:
            chosen &= toolkit.admitted(threat, clean, Clouds(clean, kept & ~chosen))[:, None]
        kept = kept & ~chosen
    return Clouds(clean, kept)


def _saliency(model: Model, clouds: Clouds, labels: Tensor, alpha: float) -> Tensor:
    points, kept = clouds.points.detach().requires_grad_(), clouds.mask
    loss = toolkit.log_odds(model(Clouds(points, kept)), labels)
    (gradient,) = torch.autograd.grad(loss.sum(), points)
    centre = clouds.points.where(kept[..., None], torch.nan).nanmedian(1, keepdim=True).values
    outward = clouds.points - centre
    return -(outward.norm(dim=-1) ** alpha) * (outward * gradient).sum(-1).nan_to_num()
