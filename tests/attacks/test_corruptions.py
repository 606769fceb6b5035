"""Each corruption against its definition."""

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import robench
from robench import Batch, Clouds, Draws, Threat
from tests.toys import run

SAMPLES = 24
CLEAN = torch.nn.functional.normalize(
    torch.randn(SAMPLES, 1024, 3, generator=torch.Generator().manual_seed(0)), dim=-1
)
levels = pytest.mark.parametrize("level", [1, 5])


def corrupt(kind, level):
    ids, labels = tuple(map(str, range(SAMPLES))), torch.zeros(SAMPLES, dtype=torch.long)
    batch = Batch(CLEAN.clone(), labels, labels, ids, Draws.seeded(0, ids, "test"))
    attack = robench.component("attack", f"corrupt-{kind}:level={level}")
    return Clouds.of(attack(None, batch, Threat(unbounded=True)))


@levels
def test_scale(level):
    points, most = corrupt("scale", level).points, 1.5 + 0.1 * level
    assert points.norm(dim=-1).amax(1).tolist() == pytest.approx([1] * SAMPLES)
    assert points.mean(1).abs().max() < 1e-6
    factors = points.std(1) / CLEAN.std(1)
    assert most < (factors.amax(1) / factors.amin(1)).max() <= most**2


@levels
def test_jitter(level):
    assert (corrupt("jitter", level).points - CLEAN).std() == pytest.approx(0.01 * level, rel=0.02)


@levels
def test_rotate(level):
    matrices = torch.linalg.lstsq(CLEAN, corrupt("rotate", level).points).solution
    assert torch.allclose(matrices @ matrices.mT, torch.eye(3), atol=1e-5)
    angles = np.abs(Rotation.from_matrix(matrices.mT).as_euler("xyz", degrees=True))
    assert 5 * level < angles.max() <= 6 * level + 1e-3


@pytest.mark.parametrize(("level", "left"), [(1, 768), (3, 512), (5, 256)])
def test_drop_global(level, left):
    assert set(corrupt("drop-global", level).counts.tolist()) == {left}


@levels
def test_drop_local_cuts_holes(level):
    clouds = corrupt("drop-local", level)
    assert set(clouds.counts.tolist()) == {1024 - 100 * level}
    for cloud, kept in zip(CLEAN.numpy(), clouds.mask.numpy(), strict=True):
        neighbours = KDTree(cloud).query(cloud[~kept], 2)[1][:, 1]
        assert kept[neighbours].mean() < 0.25


@levels
def test_added_points_lie_in_the_ball(level):
    everywhere, near = (corrupt(kind, level).points for kind in ("add-global", "add-local"))
    assert (everywhere.shape[1], near.shape[1]) == (1024 + 10 * level, 1024 + 100 * level)
    assert torch.equal(everywhere[:, :1024], CLEAN)
    assert (everywhere[:, 1024:].norm(dim=-1) ** 3).mean() == pytest.approx(0.5, abs=0.06)
    assert near[:, 1024:].norm(dim=-1).max() <= 1 + 1e-6
    assert near[:, 1024:].norm(dim=-1).mean() == pytest.approx(0.92, abs=0.02)


def test_a_corruption_takes_no_budget():
    assert "unbounded" in run(attacks=["corrupt-jitter"]).table().reason[0]
