"""The shape-invariant attack, with gradients and by queries."""

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import normalize

from robench import Batch, Model, Surrogate, Threat, about, ops, toolkit

CITATION = (
    "Huang, Dong, Chen, Zhou, Zhang, Yu, Shape-invariant 3D adversarial point clouds, CVPR 2022"
)


@about(citation=CITATION, changes="moves", targeted=True, stops_early=True)
def si_adv(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    steps: PositiveInt = 50,
    step_size: PositiveFloat = 0.04375,
    kappa: NonNegativeFloat = 0.0,
) -> Tensor:
    """Slide the points along the surface until the model is fooled.

    Each step is the gradient's component in the tangent planes, which are estimated every step.
    Under `unbounded` it uses the authors' budget, linf=0.16.

    Args:
        steps: The largest number of gradient steps.
        step_size: The L2 length of a step, as a fraction of the budget. The authors' is 0.007/0.16.
        kappa: The margin at which a sample stops moving.
    """
    threat, aim = threat.or_else(linf=0.16), toolkit.Aim.of(batch, threat)
    clean, points = batch.points, batch.points.clone()
    length = step_size * toolkit.typical_step(threat, clean).norm()
    rows = torch.arange(len(batch), device=clean.device)
    for _ in range(steps):
        logits, gradient = toolkit.aim_gradient(
            model[rows], points[rows], aim[rows], toolkit.margin
        )
        not_done = aim[rows].margin(logits) <= kappa
        moving, gradient = rows[not_done], gradient[not_done]
        if len(moving):
            slide = toolkit.tangential(gradient, toolkit.estimate_normals(points[moving]))
            slide = length * normalize(slide.flatten(1), eps=1e-30).view_as(slide)
            points[moving] = threat.project(clean[moving], points[moving] + slide)
        # A sample that did not move gets the same answer again, unless the model is random.
        if not len(rows := rows if model.is_random else moving):
            break
    return points


@about(citation=CITATION, access="scores", changes="moves")
def si_adv_query(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    surrogate: Surrogate = "dgcnn",  # type: ignore[assignment]
    step: PositiveFloat = 0.32,
) -> Tensor:
    """Try to slide each point once, in the order and direction that a surrogate suggests.

    It takes at most 2N + 1 queries, and ends at the first success. The surrogate is asked about
    the class that it predicts, so its classes need not be the victim's. Unlike the authors' code
    it keeps only moves that help, and stays within the threat.

    Args:
        surrogate: The victim whose gradient is taken, once. It may not be the attacked one.
        step: How far a point is moved, if the threat allows that much.
    """
    clean = batch.points.clone().requires_grad_()
    logits = toolkit.logits_of(toolkit.frozen_copy(surrogate()).to(clean.device)(clean), len(batch))
    (gradient,) = torch.autograd.grad(toolkit.margin(logits, logits.argmax(1)).sum(), clean)
    slides = toolkit.tangential(gradient.nan_to_num(), toolkit.estimate_normals(batch.points))
    order = slides.norm(dim=-1).argsort(dim=1, descending=True, stable=True)
    length = min(step, toolkit.point_reach(threat, clean.shape[1]))
    moves = length * normalize(ops.gather(slides, order), dim=-1, eps=1e-30)
    return toolkit.probe(model, batch, threat, order, moves)
