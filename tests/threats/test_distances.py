import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist, directed_hausdorff

from robench import Clouds, toolkit


@pytest.mark.parametrize("seed", range(5))
def test_every_measure_agrees_with_scipy_on_ragged_clouds(seed):
    rng = np.random.default_rng(seed)
    clean = rng.normal(size=(3, 30, 3)).astype(np.float32)
    points = np.concatenate([clean, rng.normal(size=(3, 7, 3))], 1).astype(np.float32)
    points[:, :30] += rng.normal(size=(3, 30, 3)) * (rng.random((3, 30, 1)) < 0.5) * 0.2
    mask = rng.random((3, 37)) < 0.8
    attacked = Clouds(torch.tensor(np.where(mask[..., None], points, np.nan)), torch.tensor(mask))
    for row in range(3):
        cloud, original = points[row][mask[row]], clean[row]
        moves = (points[row, :30] - original)[mask[row, :30]]
        between = cdist(cloud, original)
        expected = {
            "linf": np.abs(moves).max(),
            "shift": np.linalg.norm(moves, axis=1).max(),
            "l2": np.linalg.norm(moves),
            "total_shift": np.linalg.norm(moves, axis=1).sum(),
            "chamfer": between.min(0).mean() + between.min(1).mean(),
            "hausdorff": max(
                directed_hausdorff(cloud, original)[0], directed_hausdorff(original, cloud)[0]
            ),
            "moved": moves.any(1).sum(),
            "added": mask[row, 30:].sum(),
            "dropped": (~mask[row, :30]).sum(),
        }
        for name, value in expected.items():
            measured = getattr(toolkit, name)(torch.tensor(clean), attacked)[row]
            assert float(measured) == pytest.approx(value, rel=1e-5), name


@pytest.mark.parametrize("name", ["l2", "shift", "total_shift", "chamfer", "hausdorff"])
def test_a_distance_has_a_zero_gradient_at_zero(name):
    clean = torch.randn(2, 9, 3, generator=torch.Generator().manual_seed(0))
    points = clean.clone().requires_grad_()
    getattr(toolkit, name)(clean, points).sum().backward()
    assert not points.grad.any()
