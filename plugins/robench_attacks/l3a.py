"""L3A: the local aggressive adversarial attack."""

from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from robench import Batch, Model, Ranking, Threat, about, ops, toolkit
from robench_attacks import rankings

Distance = Literal["l2", "chamfer", "hausdorff"]
Fraction = Annotated[float, Field(ge=0, le=1)]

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
    warmup: Fraction = 0.2,
    lr: PositiveFloat = 0.001,
    pwa_from: Fraction = 0.8,
    pwa_under: Fraction = 0.1,
    pwa_rate: Fraction = 0.5,
) -> Tensor:
    """Move the most salient regions, towards one wrong class.

    Adam minimises the loss J plus `weight` times a distance D, and each step is projected onto the
    threat. Under `unbounded` it runs as published, where the budget is not enforced. The paper
    gives no values for the `pwa_` options, so those defaults are robench's.

    Args:
        local: Move only the `m` most salient points and their neighbours.
        score: Add the loss that raises the most likely wrong class.
        cons: Add the loss that keeps raising the wrong class that was highest after the warm-up.
        pwa: Near the budget, move the points with small gradients back (withdrawal).
        centres: What makes a point salient: a ranking, such as `gradient` or `relevance`.
        m: The number of centres.
        n: The number of neighbours of each centre.
        neighbourhood: The nearest `n` (the paper), or the first `n` within 0.25 (its code).
        distance: D is the points' offsets, two-sided Chamfer, or Hausdorff to the clean cloud.
        squared: D is made of squared lengths and means, as in the authors' code, which is the
            scale of their budgets. Otherwise of lengths, and `l2` is their sum, as in the paper.
        weight: The weight of D (k1).
        budget: The value of D that withdrawal aims to stay below (lambda).
        steps: The number of Adam steps.
        warmup: The fraction of the steps that use the base loss alone.
        lr: Adam's learning rate.
        pwa_from: Withdraw once this fraction of `budget` or of the threat is used (1 - h/lambda).
        pwa_under: Withdraw points whose gradient is under this fraction of the largest (w).
        pwa_rate: The fraction of its offset that a point at that gradient loses (lr * gamma * w).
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
        current_distance = distance_of(clean, points, distance, squared=squared)
        (loss_gradient,) = torch.autograd.grad(loss.sum(), points)
        (distance_gradient,) = torch.autograd.grad(weight * current_distance.sum(), points)
        with torch.no_grad():
            loss_gradient = loss_gradient * movable[..., None]
            gradient = loss_gradient + distance_gradient * movable[..., None]
            gradient = toolkit.feasible_gradient(threat, clean, points, gradient)
            if pwa and preferred is not None:
                of_threat = toolkit.budget_share(threat, clean, points)
                near = (current_distance / budget).fmax(of_threat) > pwa_from
                magnitude = loss_gradient.norm(dim=-1, keepdim=True)
                threshold = pwa_under * magnitude.amax(1, keepdim=True)
                withdrawn = (magnitude < threshold) & near[:, None, None]
                anchors = clean if distance == "l2" else toolkit.closest(points, clean)
                fraction = torch.where(withdrawn, pwa_rate * magnitude / threshold, 0)
                points -= (points - anchors) * fraction
                gradient = gradient * ~withdrawn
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
    """The loss J. With no `preferred` class yet, it is the warm-up's base loss."""
    true = probabilities.gather(1, labels[:, None])[:, 0]
    if preferred is None:
        return true
    loss = true
    if score:
        loss = loss + _SCORE_WEIGHT * (1 - probabilities.scatter(1, labels[:, None], 0.0).amax(1))
    if cons:
        chosen = probabilities.gather(1, preferred[:, None])[:, 0]
        hinge = (_CONS_MARGIN - chosen + true).clamp_min(0)
        loss = loss + _CONS_WEIGHT * (hinge + 1 - chosen / (1 - true + 1e-6))
    return loss


def distance_of(clean: Tensor, points: Tensor, distance: Distance, *, squared: bool) -> Tensor:
    """The distance D."""
    power = 2 if squared else 1
    if distance == "l2":
        moves = (points - clean).norm(dim=-1)
        return moves.square().mean(1) if squared else moves.sum(1)
    to_clean = toolkit.gaps(points, clean) ** power
    if distance == "hausdorff":
        return to_clean.amax(1)
    return to_clean.mean(1) + (toolkit.gaps(clean, points) ** power).mean(1)
