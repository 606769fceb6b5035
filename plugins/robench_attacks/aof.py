"""Attacking on frequency."""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from robench import Batch, Model, Threat, about, ops
from robench_attacks.two_views import fool_both

# Up to this many points a dense decomposition is faster, although its time is cubic.
_MAX_FOR_DENSE = 1500


def low_frequencies(cloud: Tensor, k: int, count: int) -> Tensor:
    """The smoothest eigenvectors `[N, count]` of the Laplacian of a cloud's kNN graph."""
    from scipy.sparse import csgraph, csr_array, linalg

    size, index = len(cloud), ops.knn(cloud[None], cloud[None], k)[0]
    weights = (-(cloud[index] - cloud[:, None]).square().sum(-1)).exp()
    entries, columns = (each.flatten().cpu().numpy() for each in (weights.double(), index))
    adjacency = csr_array((entries, columns, np.arange(size + 1) * index.shape[1]), (size, size))
    laplacian = csgraph.laplacian(adjacency.maximum(adjacency.T))
    if size <= max(_MAX_FOR_DENSE, 4 * count):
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

    Under `unbounded` it uses the authors' budget, shift=0.18.

    Args:
        frequencies: The number of eigenvectors that span the low-frequency part.
        k: The number of neighbours in the graph, including the point itself.
        gamma: The weight of the low-frequency part's loss, between 0 and 1.
        kappa: The confidence of the C&W loss: the margin at which that loss is zero.
        rounds: The number of restarts.
        steps: The number of Adam steps in each round. A step takes two passes.
        lr: Adam's learning rate.
    """
    basis = torch.stack([low_frequencies(cloud, k, frequencies) for cloud in batch.points])

    def low_part(points: Tensor) -> Tensor:
        # The low-frequency part is optimised as a free variable, with the rest held fixed.
        return basis @ (basis.mT @ points.detach()) + (points - points.detach())

    search = {"gamma": gamma, "kappa": kappa, "lr": lr}
    threat = threat.or_else(shift=0.18)
    return fool_both(model, batch, threat, low_part, rounds=rounds, steps=steps, **search)
