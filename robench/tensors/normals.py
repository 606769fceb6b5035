"""Surface normals of a bare cloud."""

import torch
from torch import Tensor

from robench import ops


@torch.no_grad()
def estimate_normals(points: Tensor, neighbours: int = 20) -> Tensor:
    """Unit normals `[B, N, 3]`: the direction in which each point's neighbours spread least.

    The sign is a guess: each normal points away from the cloud's mean.
    """
    points = points.nan_to_num(0.0, 0.0, 0.0)
    patches = ops.gather(points, ops.knn(points, points, neighbours))
    patches = patches - patches.mean(2, keepdim=True)
    normals = torch.linalg.eigh(patches.mT @ patches).eigenvectors[..., 0]
    outward = (normals * (points - points.mean(1, keepdim=True))).sum(-1, keepdim=True)
    return torch.where(outward < 0, -normals, normals)
