"""The geometry-aware attack."""

from math import inf

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from robench import Batch, Model, Threat, about, ops, toolkit


def curvature(points: Tensor, normals: Tensor, k: int) -> Tensor:
    """The mean sine of the angle between a point's tangent plane and its neighbours, `[B, N]`."""
    vectors = toolkit.to_neighbours(points, k)
    heights = torch.einsum("bnkc,bnc->bnk", vectors, normals).abs()
    lengths = torch.linalg.vector_norm(vectors, dim=-1).clamp_min(1e-12)
    return (heights / lengths).sum(-1) / max(1, vectors.shape[2])


@about(
    citation="Wen, Lin, Chen, Chen, Jia, Geometry-aware generation of adversarial point clouds, "
    "TPAMI 2020",
    changes="moves",
    goal="minimal",
    targeted=True,
    stops_early=True,
)
def geoa3(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    rounds: PositiveInt = 10,
    steps: PositiveInt = 500,
    lr: PositiveFloat = 0.01,
    first_weight: PositiveFloat = 10.0,
    hausdorff_weight: NonNegativeFloat = 0.1,
    curvature_weight: NonNegativeFloat = 1.0,
    k: PositiveInt = 16,
) -> Tensor:
    """Fool the model with a surface that stays near the clean one, and is as smooth.

    The penalty is the squared Chamfer distance both ways, plus the squared Hausdorff distance to
    the clean cloud, plus the mean squared change of curvature.

    Args:
        rounds: The number of penalty weights to try. The weight doubles until a round fails, and
            is then found by binary search.
        steps: The number of Adam steps in each round.
        lr: Adam's learning rate.
        first_weight: The weight that the binary search starts with.
        hausdorff_weight: The weight of the Hausdorff term.
        curvature_weight: The weight of the curvature term.
        k: The number of neighbours over which curvature is measured.
    """
    clean, aim = batch.points, toolkit.Aim.of(batch, threat)
    clean_curvature = curvature(clean, batch.normals, k)

    def penalty(points: Tensor) -> Tensor:
        to_clean, nearest = ops.nearest(points, clean)
        new_curvature = curvature(points, ops.gather(batch.normals, nearest), k)
        change = (new_curvature - clean_curvature.gather(1, nearest)).square().mean(1)
        chamfer = to_clean.mean(1) + ops.nearest(clean, points)[0].mean(1)
        return chamfer + hausdorff_weight * to_clean.amax(1) + curvature_weight * change

    return toolkit.minimise(
        model,
        aim,
        lambda: toolkit.ProjectedAdam.near(batch, threat, lr=lr),
        penalty,
        rounds=rounds,
        steps=steps,
        first=first_weight,
        most=inf,
        loss=aim.cross_entropy,
    )
