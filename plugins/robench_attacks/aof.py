"""Attacking on frequency."""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from robench import Batch, Model, Threat, about, ops
from robench_attacks.second_view import fool_both

# Up to here a dense decomposition is quicker; its time grows with the cube of the points.
_MOST_FOR_DENSE = 1500


def low_frequencies(cloud: Tensor, k: int, count: int) -> Tensor:
    """The smoothest eigenvectors `[N, count]` of the Laplacian of a cloud's kNN graph."""
    from scipy.sparse import csgraph, csr_array, linalg

    size, index = len(cloud), ops.knn(cloud[None], cloud[None], k)[0]
    weights = (-(cloud[index] - cloud[:, None]).square().sum(-1)).exp()
    entries, columns = (each.flatten().cpu().numpy() for each in (weights.double(), index))
    adjacency = csr_array((entries, columns, np.arange(size + 1) * index.shape[1]), (size, size))
    laplacian = csgraph.laplacian(adjacency.maximum(adjacency.T))
    if size <= max(_MOST_FOR_DENSE, 4 * count):
        dense = torch.from_numpy(laplacian.toarray()).to(cloud)
        return torch.linalg.eigh(dense).eigenvectors[:, :count].clone()
    start = np.random.default_rng(0).random(size)
    vectors = linalg.eigsh(laplacian.tocsc(), count, sigma=-1e-2, v0=start)[1]
    return torch.from_numpy(vectors).to(cloud)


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
