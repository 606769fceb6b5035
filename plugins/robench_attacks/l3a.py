"""L3A: the local aggressive adversarial attack."""

from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from robench import Batch, Model, Ranking, Threat, about, ops, toolkit
from robench_attacks import rankings

Distance = Literal["l2", "chamfer", "hausdorff"]
Share = Annotated[float, Field(ge=0, le=1)]

_SCORE_WEIGHT, _CONS_WEIGHT, _CONS_MARGIN = 1.0, 0.5, 1.0
_BALL_RADIUS = 0.25


@about(
    citation="Sun, Chen, Chen, Wang, Local aggressive adversarial attacks on 3D point cloud, "
    "ACML 2021",
    changes="moves",
    stops_early=True,
)
def l3a(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    local: bool = True,
    score: bool = True,
    cons: bool = True,
    pwa: bool = True,
    centres: Ranking = rankings.gradient,
    m: PositiveInt = 50,
    n: PositiveInt = 50,
    neighbourhood: Literal["knn", "ball"] = "knn",
    distance: Distance = "l2",
    squared: bool = True,
    weight: NonNegativeFloat = 1.0,
    budget: PositiveFloat = 0.001,
    steps: PositiveInt = 200,
    warmup: Share = 0.2,
    lr: PositiveFloat = 0.001,
    pwa_from: Share = 0.8,
    pwa_under: Share = 0.1,
    pwa_rate: Share = 0.5,
) -> Tensor:
    """Move the regions that matter most, towards one wrong class.

    Adam lowers the loss J plus `weight` times a distance D, and each step is projected onto the
    threat. Under `unbounded` it runs as published, where the budget is not enforced. The paper
    gives no values for the `pwa_` options, so those defaults are robench's.

    Args:
        local: Move only the `m` most salient points and their neighbours.
        score: Add the loss that raises the likeliest wrong class.
        cons: Add the loss that keeps to the wrong class which led after the warm-up.
        pwa: Near the budget, withdraw the points that do little.
        centres: What makes a point salient: a ranking, such as `gradient` or `relevance`.
        m: The number of centres.
        n: The neighbours of each centre.
        neighbourhood: The nearest `n` (the paper), or the first `n` within 0.25 (its code).
        distance: D: the points' own moves, two-sided Chamfer, or Hausdorff to the clean cloud.
        squared: D is made of squared lengths and means, as in the authors' code, which is the
            scale of their budgets. Otherwise of lengths, and `l2` is their sum, as in the paper.
        weight: The weight of D (k1).
        budget: The paper's lambda, a level of D.
        steps: Adam steps.
        warmup: The share of the steps that use the base loss alone.
        lr: Adam's rate.
        pwa_from: Withdraw once this share of `budget`, or of the threat, is spent (1 - h/lambda).
        pwa_under: Withdraw points whose gradient is under this share of the cloud's largest (w).
        pwa_rate: The share of its way back that a point at that gradient takes (lr * gamma * w).
    """
    clean, labels = batch.points, batch.labels
    movable = torch.ones_like(clean[..., 0], dtype=torch.bool)
    if local or threat.moved is not None:
        saliency = centres(model, batch)
        if local:
            movable = local_set(clean, saliency, m, n, neighbourhood)
        if threat.moved is not None:
            movable &= toolkit.top_points(saliency.where(movable, -torch.inf), threat.moved)

    points = clean.clone().contiguous().requires_grad_()
    adam = toolkit.Adam(points, lr=lr)
    preferred = None
    for step in range(steps):
        # In float64, since 1 - p is lost in float32 when the model is confident.
        probabilities = model(points).double().softmax(1)
        if preferred is None and step >= warmup * steps:
            preferred = probabilities.scatter(1, labels[:, None], -1.0).argmax(1)
        loss = aggressive_loss(probabilities, labels, preferred, score=score, cons=cons)
        spent = distance_of(clean, points, distance, squared=squared)
        (pull,) = torch.autograd.grad(loss.sum(), points)
        (restraint,) = torch.autograd.grad(weight * spent.sum(), points)
        with torch.no_grad():
            pull = pull * movable[..., None]
            gradient = pull + restraint * movable[..., None]
            gradient = toolkit.feasible_gradient(threat, clean, points, gradient)
            if pwa and preferred is not None:
                near = (spent / budget).fmax(toolkit.budget_share(threat, clean, points)) > pwa_from
                strength = pull.norm(dim=-1, keepdim=True)
                threshold = pwa_under * strength.amax(1, keepdim=True)
                idle = (strength < threshold) & near[:, None, None]
                anchors = clean if distance == "l2" else toolkit.closest(points, clean)
                points -= (points - anchors) * torch.where(idle, pwa_rate * strength / threshold, 0)
                gradient = gradient * ~idle
            adam.step(gradient)
            points.copy_(threat.project(clean, points))
    return points.detach()


def local_set(clean: Tensor, saliency: Tensor, m: int, n: int, neighbourhood: str) -> Tensor:
    """A mask `[B, N]` of the `m` most salient points and `n` neighbours of each."""
    chosen = toolkit.top_points(saliency, m)
    centres = clean[chosen].view(len(clean), -1, 3)
    if neighbourhood == "knn":
        neighbours = ops.knn(centres, clean, n + 1)
    else:
        neighbours = ops.ball_query(centres, clean, _BALL_RADIUS, n)
    return chosen.scatter(1, neighbours.flatten(1), True)


def aggressive_loss(
    probabilities: Tensor, labels: Tensor, preferred: Tensor | None, *, score: bool, cons: bool
) -> Tensor:
    """J. With no `preferred` class yet, it is the warm-up's base loss."""
    true = probabilities.gather(1, labels[:, None])[:, 0]
    if preferred is None:
        return true
    loss = true
    if score:
        loss = loss + _SCORE_WEIGHT * (1 - probabilities.scatter(1, labels[:, None], 0.0).amax(1))
    if cons:
        chosen = probabilities.gather(1, preferred[:, None])[:, 0]
        lead = (_CONS_MARGIN - chosen + true).clamp_min(0)
        loss = loss + _CONS_WEIGHT * (lead + 1 - chosen / (1 - true + 1e-6))
    return loss


def distance_of(clean: Tensor, points: Tensor, distance: Distance, *, squared: bool) -> Tensor:
    """D."""
    power = 2 if squared else 1
    if distance == "l2":
        moves = (points - clean).norm(dim=-1)
        return moves.square().mean(1) if squared else moves.sum(1)
    outward = toolkit.gaps(points, clean) ** power
    if distance == "hausdorff":
        return outward.amax(1)
    return outward.mean(1) + (toolkit.gaps(clean, points) ** power).mean(1)
