"""Attacks and their parts, against closed forms and other libraries."""

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from scipy.sparse.csgraph import laplacian
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

import robench
from robench import toolkit
from robench.cli import main
from robench_attacks.aof import low_frequencies
from robench_attacks.geoa3 import curvature
from robench_attacks.xiang_clusters import _clusters
from tests.attacks.test_linear_optimum import BEST_FALL, WEIGHTS, offsets
from tests.toys import blobs, run

CLOUD = torch.rand(60, 3, generator=torch.Generator().manual_seed(0))


def attacked(tmp_path, **matrix):
    run(**matrix).export(tmp_path / "clouds.npz", overwrite=True)
    return np.load(tmp_path / "clouds.npz")["data"][0]


@pytest.mark.parametrize("attack", ["fgm", "ifgm:steps=5", "mifgm:steps=5"])
@pytest.mark.parametrize("threat", ["l2=0.1", "linf=0.02", "shift=0.03"])
def test_the_gradient_methods_reach_the_linear_optimum(attack, threat, tmp_path):
    fall = -(offsets(attack, threat, 1.0, tmp_path) * WEIGHTS).sum((1, 2))
    assert (fall / BEST_FALL[threat]).tolist() == pytest.approx([1, 1], abs=1e-3)


def test_xiang_finds_the_distance_to_a_linear_boundary(tmp_path):
    moves = offsets("xiang:rounds=4,steps=150,lr=0.002", "unbounded", 1.0, tmp_path)
    assert ((moves * WEIGHTS).sum((1, 2)) < -1).all()
    assert moves.norm(dim=(1, 2)).tolist() == pytest.approx(
        [1 / float(WEIGHTS.norm())] * 2, rel=0.03
    )


def test_momentum_carries_on_past_a_turn_of_the_gradient(tmp_path):
    class Corner(torch.nn.Module):
        """The gradient points along x up to x = 0.05, and then along y."""

        def forward(self, points):
            x, y = points[:, 0, 0], points[:, 0, 1]
            wrong = torch.where(x < 0.05, x, 1 + 3 * y) - 9
            return torch.stack([torch.zeros_like(wrong), wrong], 1)

    matrix = {"dataset": blobs([0.0], [0], size=1), "victims": [Corner()], "threats": ["l2=0.2"]}
    plain, carried = (
        attacked(tmp_path, **matrix, attacks=[f"{a}:steps=2"]) for a in ("ifgm", "mifgm")
    )
    assert plain[0] == pytest.approx([0.1, 0.1, 0], abs=1e-6)
    assert carried[0] == pytest.approx([0.1 + 0.1 / 2**0.5, 0.1 / 2**0.5, 0], abs=1e-6)


def test_simba_keeps_each_coordinates_better_sign(tmp_path):
    moves = offsets("simba:step=0.01", "unbounded", 100.0, tmp_path)
    assert torch.allclose(moves, -0.01 * WEIGHTS.sign(), atol=1e-6)


def test_a_query_attack_ends_at_its_first_success(tmp_path):
    moves = offsets("simba:step=0.01", "unbounded", 0.1, tmp_path)
    gains = -(moves * WEIGHTS).flatten(1)
    assert (gains.sum(1) > 0.1).all()
    assert (gains.sum(1) - gains.amax(1) <= 0.1).all()


def test_saliency_drop_takes_the_points_that_hold_the_class_up(tmp_path):
    class Reach(torch.nn.Module):
        def forward(self, points):
            score = points[..., 0].amax(1)
            return torch.stack([-score, score], 1)

    data = blobs([0.3], [1])
    matrix = {"dataset": data, "victims": [Reach()], "threats": ["dropped=4"]}
    left = attacked(tmp_path, **matrix, attacks=["saliency-drop:at_once=1"])
    x = data.points[0, :, 0]
    assert np.array_equal(left, data.points[0][x <= np.sort(x)[-5]])


def test_spread_and_outliers_equal_scipys():
    distances = KDTree(CLOUD).query(CLOUD, 6)[0][:, 1:].mean(1)
    spreads = toolkit.spread(CLOUD[None], 5, squared=False)
    assert spreads[0].numpy() == pytest.approx(distances, rel=1e-5)
    expected = distances > distances.mean() + distances.std(ddof=1)
    assert toolkit.outliers(spreads, 1.0)[0].tolist() == expected.tolist()


def test_curvature_is_zero_on_a_plane_and_half_the_chord_on_a_sphere():
    flat = (CLOUD * torch.tensor([1, 1, 0]))[None]
    assert not curvature(flat, torch.tensor([0, 0, 1.0]).expand_as(flat), 4).any()
    sphere = torch.nn.functional.normalize(CLOUD - 0.5, dim=-1)
    chords = KDTree(sphere).query(sphere, 5)[0][:, 1:].mean(1)
    assert curvature(sphere[None], sphere[None], 4)[0].numpy() == pytest.approx(
        chords / 2, rel=1e-3
    )


@pytest.mark.parametrize("max_for_dense", [0, 1500])
def test_aofs_basis_spans_scipys_lowest_frequencies(max_for_dense, monkeypatch):
    monkeypatch.setattr("robench_attacks.aof._MAX_FOR_DENSE", max_for_dense)
    squares = cdist(CLOUD, CLOUD, "sqeuclidean")
    near = squares.argsort(1).argsort(1) < 8
    vectors = np.linalg.eigh(laplacian(np.exp(-squares) * (near | near.T)))[1][:, :10]
    basis = low_frequencies(CLOUD, 8, 10).numpy()
    assert basis @ basis.T == pytest.approx(vectors @ vectors.T, abs=1e-4)


def test_clusters_are_the_dense_groups_with_their_borders():
    xs = torch.tensor([5.0, 5.1, 5.2, 0, 0.1, 0.2, 0.39, 2, 2.1])
    found = _clusters(xs[:, None] * torch.tensor([0.99, 0, 0]))
    assert [len(each) for each in found] == [4, 3]
    assert found[1][:, 0].min() > 4


@pytest.mark.slow
def test_an_autoencoder_trains_and_serves_advpc(tmp_path):
    out = tmp_path / "own.safetensors"
    arguments = ["train", "-a", "advpc", "-d", "shapes:per_class=2,points=64", "--out", str(out)]
    lines = CliRunner().invoke(main, [*arguments, "--epochs", "15"]).stderr.splitlines()
    first, *_, last = (float(line.split()[-1]) for line in lines if line.startswith("Loss"))
    assert last < 0.7 * first
    attack = robench.use("advpc", autoencoder=out, rounds=1, steps=2)
    assert run(attacks=[attack], limit=2).table().status.tolist() == ["ok"]
    assert "exists" in CliRunner().invoke(main, arguments).stderr
