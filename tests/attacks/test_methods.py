"""What is particular to each attack."""

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

import robench
from robench_attacks.l3a import aggressive_loss, distance_of, local_set
from tests.toys import blobs, run


def test_l3as_losses_equal_the_papers_formulas():
    p = torch.tensor([[0.5, 0.3, 0.15, 0.05]], dtype=torch.float64)
    true, preferred = torch.tensor([0]), torch.tensor([2])

    def loss(preferred, **parts):
        return float(aggressive_loss(p, true, preferred, **parts))

    cons = (1 - 0.15 + 0.5) + 1 - 0.15 / 0.5
    assert loss(None, score=True, cons=True) == 0.5
    assert loss(preferred, score=False, cons=False) == 0.5
    assert loss(preferred, score=True, cons=False) == pytest.approx(0.5 + 0.7)
    assert loss(preferred, score=True, cons=True) == pytest.approx(1.2 + 0.5 * cons, abs=1e-5)


@pytest.mark.parametrize(
    ("distance", "plain", "squared"),
    [("l2", 0.8, 0.32), ("chamfer", 0.1 + 0.4, 0.02 + 0.32), ("hausdorff", 0.2, 0.04)],
)
def test_l3as_distances_by_hand(distance, plain, squared):
    clean = torch.tensor([[[0.0, 0, 0], [1, 0, 0]]])
    points = torch.tensor([[[0.8, 0, 0], [1, 0, 0]]])
    assert float(distance_of(clean, points, distance, squared=False)) == pytest.approx(plain)
    assert float(distance_of(clean, points, distance, squared=True)) == pytest.approx(squared)


@pytest.mark.parametrize("neighbourhood", ["knn", "ball"])
def test_l3as_local_set_is_the_top_points_and_their_neighbours(neighbourhood):
    rng = np.random.default_rng(0)
    cloud, saliency = rng.random((300, 3)).astype(np.float32), rng.random(300)
    centres = np.argsort(-saliency)[:4]
    if neighbourhood == "knn":
        near = KDTree(cloud).query(cloud[centres], 7)[1]
    else:
        near = [sorted(ball)[:6] for ball in KDTree(cloud).query_ball_point(cloud[centres], 0.25)]
    mask = local_set(torch.tensor(cloud)[None], torch.tensor(saliency)[None], 4, 6, neighbourhood)
    assert set(mask[0].nonzero()[:, 0].tolist()) == {*centres, *np.concatenate(near)}


@pytest.mark.slow
def test_l3a_moves_only_its_local_set(attack_shapes):
    assert attack_shapes("l3a:m=3,n=5,steps=20", "l2=0.5").samples.moved.between(1, 18).all()
    assert (attack_shapes("l3a:m=3,n=5,steps=20,local=false", "l2=0.5").samples.moved > 100).all()


@pytest.mark.slow
def test_withdrawing_frees_budget(attack_shapes):
    spent = {
        pwa: attack_shapes(f"l3a:steps=60,budget=0.00001,pwa={pwa}", "unbounded").samples.l2
        for pwa in (True, False)
    }
    assert (spent[True] < 0.9 * spent[False]).all()


@pytest.mark.slow
def test_gradient_projection_stays_near_the_surface(attack_shapes, shapes):
    offsets = attack_shapes("gp:thickness=0.002", "l2=1").offsets.numpy()
    assert np.abs((offsets * shapes.normals).sum(-1)).max() < 0.002 + 1e-6
    assert np.linalg.norm(offsets, axis=-1).max() > 0.02


@pytest.mark.slow
def test_nudge_moves_few_points(attack_shapes):
    assert attack_shapes("nudge:points=7,steps=10", "l2=0.5").samples.moved.tolist() == [7] * 4
    assert attack_shapes("nudge:steps=10", "moved=3").samples.moved.tolist() == [3] * 4


@pytest.mark.slow
def test_pgd_fools_pointnet_where_noise_does_not(attack_shapes):
    assert not attack_shapes("pgd", "l2=1").samples.robust.any()
    assert not attack_shapes("random", "l2=1").samples.success.any()


@pytest.mark.parametrize(("shuffle", "moved"), [(False, 0.1), (True, 0.2)])
def test_ascent_keeps_its_best_step_unless_the_model_is_random(shuffle, moved):
    class Ridge(torch.nn.Module):
        """The margin peaks at x = 0.11, and its gradient always points onward."""

        def forward(self, points):
            x = points[..., 0].mean(1)
            wrong = x - x.detach() - (x.detach() - 0.11).abs()
            return torch.stack([torch.zeros_like(x), wrong], 1)

    victim = robench.use(Ridge(), shuffle=shuffle)
    matrix = {"dataset": blobs([0.0], [0]), "attacks": ["gp:steps=2,thickness=1"]}
    samples = run(**matrix, victims=[victim], threats=["linf=0.2"]).samples()
    assert samples.linf[0] == pytest.approx(moved)
