"""Attacking on frequency."""

from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from robench import Batch, Model, RobenchError, Threat, about, ops
from robench_attacks.second_view import fool_both

_MOST_POINTS = 10_000


def low_frequencies(cloud: Tensor, k: int, count: int) -> Tensor:
    """The smoothest eigenvectors `[N, count]` of the Laplacian of a cloud's kNN graph."""
    if len(cloud) > _MOST_POINTS:
        raise RobenchError(
            f"it decomposes an N x N matrix, and takes up to {_MOST_POINTS:,} points"
        )
    index = ops.knn(cloud[None], cloud[None], k)[0]
    weights = (-(cloud[index] - cloud[:, None]).square().sum(-1)).exp()
    adjacency = cloud.new_zeros(len(cloud), len(cloud)).scatter_(1, index, weights)
    adjacency = adjacency.maximum(adjacency.T)
    return torch.linalg.eigh(adjacency.sum(1).diag() - adjacency).eigenvectors[:, :count].clone()


@about(
    citation="Liu, Zhang, Zhu, Boosting 3D adversarial attacks with attacking on frequency, "
    "IEEE Access 2022",
    changes="moves",
    targeted=True,
    stops_early=True,
)
def aof(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    frequencies: PositiveInt = 100,
    k: PositiveInt = 30,
    gamma: Annotated[float, Field(ge=0, le=1)] = 0.25,
    kappa: NonNegativeFloat = 30.0,
    rounds: PositiveInt = 2,
    steps: PositiveInt = 200,
    lr: PositiveFloat = 0.01,
) -> Tensor:
    """Fool the model on the cloud and on its low-frequency part, so that the attack transfers.

    Under `unbounded` it takes the authors' budget, shift=0.18.

    Args:
        frequencies: The eigenvectors that span the low part.
        k: The neighbours in the graph, a point itself included.
        gamma: The share of the loss that is the low part's.
        kappa: The margin that is enough.
        rounds: Restarts.
        steps: Adam steps in each, of two passes each.
        lr: Adam's rate.
    """
    basis = torch.stack([low_frequencies(cloud, k, frequencies) for cloud in batch.points])

    def low_part(points: Tensor) -> Tensor:
        # The step is taken in the low part as a free variable, with the high part held still.
        return basis @ (basis.mT @ points.detach()) + (points - points.detach())

    search = {"gamma": gamma, "kappa": kappa, "lr": lr}
    threat = threat.or_else(shift=0.18)
    return fool_both(model, batch, threat, low_part, rounds=rounds, steps=steps, **search)
