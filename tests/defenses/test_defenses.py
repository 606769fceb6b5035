import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

from robench import Draws
from robench_defenses.sor import sor
from robench_defenses.srs import srs


@pytest.mark.parametrize(("k", "alpha", "squared"), [(2, 1.1, True), (10, 1.0, False)])
def test_sor_keeps_what_a_kd_tree_says(k, alpha, squared):
    points = np.random.default_rng(0).normal(size=(4, 300, 3)).astype(np.float32)
    points[:, 1] = points[:, 0]
    kept = sor(torch.tensor(points), k=k, alpha=alpha, squared=squared).unbind()
    for cloud, result in zip(points, kept, strict=True):
        spread = (KDTree(cloud).query(cloud, k + 1)[0][:, 1:] ** (1 + squared)).mean(1)
        expected = cloud[spread <= spread.mean() + alpha * spread.std(ddof=1)]
        assert len(expected) < 300
        np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("size", [1, 2, 30])
def test_sor_keeps_a_degenerate_cloud_whole(size):
    assert sor(torch.ones(1, size, 3)).counts.tolist() == [size]


@pytest.mark.parametrize(("size", "drop", "left"), [(1024, None, 524), (64, None, 32), (9, 50, 1)])
def test_srs_keeps_distinct_points_uniformly(size, drop, left):
    points = torch.arange(float(size))[None, :, None].expand(200, -1, 3)
    kept = srs(points, Draws.seeded(0, range(200), "test"), drop=drop)[..., 0]
    assert [len(row.unique()) for row in kept] == [left] * 200
    assert float(kept.mean()) == pytest.approx((size - 1) / 2, rel=0.1)
