"""What each attack is known for, on a trained PointNet."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist

from robench import toolkit
from robench_attacks.aof import low_frequencies
from robench_attacks.autoencoder import load_autoencoder
from robench_attacks.geoa3 import curvature
from robench_attacks.rotations import about_axis
from robench_attacks.xiang_objects import airplane


def margins(network, clouds, shapes):
    labels = torch.from_numpy(shapes.labels_for(network.classes))
    return toolkit.margin(network(clouds), labels)


@pytest.mark.slow
def test_knn_survives_sor_better_than_plain_perturbation(attack_shapes):
    plain = attack_shapes("xiang:rounds=1,steps=50", "unbounded")
    knn = attack_shapes("knn:steps=80,lr=0.003", "unbounded")
    assert plain.samples.success.all()
    assert knn.behind_sor.success.sum() > plain.behind_sor.success.sum()
    unpenalised = attack_shapes("knn:steps=80,lr=0.003,knn_weight=0", "unbounded")
    worst = [toolkit.spread(each.points, 5).topk(20).values.mean() for each in (knn, unpenalised)]
    assert worst[0] < worst[1]


def test_knn_moves_no_point_into_the_shape(attack_shapes, shapes):
    offsets = attack_shapes("knn:steps=80,lr=0.003", "unbounded").offsets.numpy()
    heights = (offsets * shapes.normals).sum(-1)
    assert heights.min() > -1e-6
    assert heights.max() > 0.02


@pytest.mark.slow
def test_jgba_survives_sor_better_than_ascent_on_the_bare_loss(attack_shapes):
    joint, plain = (attack_shapes(a, "shift=0.06") for a in ("jgba:steps=20", "si-adv"))
    assert joint.behind_sor.success.sum() > plain.behind_sor.success.sum()


@pytest.mark.slow
def test_si_adv_stays_in_the_tangent_plane(attack_shapes):
    def normal_share(attacked):
        heights = (attacked.offsets * toolkit.estimate_normals(attacked.clean)).sum(-1)
        return heights.norm(dim=1) / attacked.offsets.norm(dim=(1, 2))

    assert normal_share(attack_shapes("si-adv:steps=1", "l2=1")).max() < 1e-3
    assert normal_share(attack_shapes("si-adv-query", "linf=0.4,queries=30")).max() < 1e-3
    sliding, free = (normal_share(attack_shapes(a, "l2=1")) for a in ("si-adv", "ifgm:steps=10"))
    assert (sliding < 0.5 * free).all()


@pytest.mark.slow
def test_kim_moves_few_points(attack_shapes):
    samples = attack_shapes("kim:steps=125,lr=0.02", "unbounded").samples
    assert samples.success.all()
    assert samples.moved.between(1, 80).all()


@pytest.mark.slow
def test_added_points_fool_it_from_near_the_surface(attack_shapes):
    attacked = attack_shapes("xiang-add:points=256,rounds=1,steps=50", "unbounded")
    assert attacked.samples.success.sum() >= 3
    assert torch.equal(attacked.points[:, :512], attacked.clean)
    assert toolkit.gaps(attacked.points[:, 512:], attacked.clean).mean() < 0.03


@pytest.mark.slow
def test_added_clusters_are_tighter_than_independent_points(attack_shapes):
    def diameter(attack):
        groups = attack_shapes(f"{attack}:rounds=1,steps=30", "added=60").points[:, 512:]
        return np.median([pdist(each).max() for each in groups.reshape(12, 20, 3)])

    assert diameter("xiang-clusters") < 0.4 * diameter("xiang-add")


@pytest.mark.slow
def test_added_objects_keep_their_shape(attack_shapes):
    attacked = attack_shapes("xiang-objects:rounds=1,steps=30", "unbounded")
    template = pdist(0.3 * airplane(64))
    for each in attacked.points[:, 512:].reshape(12, 64, 3):
        assert np.corrcoef(pdist(each), template)[0, 1] > 0.95


@pytest.mark.slow
def test_dropping_salient_points_hurts_more_than_dropping_random_ones(
    attack_shapes, pointnet, shapes
):
    salient, random = (attack_shapes(a, "dropped=100") for a in ("saliency-drop", "random"))
    assert salient.points.shape == random.points.shape == (4, 412, 3)
    assert (
        margins(pointnet, salient.points, shapes) > margins(pointnet, random.points, shapes)
    ).all()


@pytest.mark.slow
def test_geoa3_keeps_the_curvature(attack_shapes, shapes):
    def bending(weight):
        attacked = attack_shapes(
            f"geoa3:rounds=1,steps=30,lr=0.001,first_weight=100,curvature_weight={weight}",
            "unbounded",
        )
        normals = torch.from_numpy(shapes.normals)
        before, after = (curvature(each, normals, 16) for each in (attacked.clean, attacked.points))
        return (after - before).norm() / attacked.offsets.norm()

    assert bending(1) < 0.7 * bending(0)


@pytest.mark.slow
def test_aof_fools_it_on_the_low_frequencies(attack_shapes, pointnet, shapes):
    def low_margins(gamma):
        attacked = attack_shapes(f"aof:rounds=1,steps=15,gamma={gamma}", "shift=0.03")
        basis = torch.stack([low_frequencies(cloud, 30, 100) for cloud in attacked.clean])
        return margins(pointnet, basis @ basis.mT @ attacked.points, shapes)

    assert low_margins(0.9).mean() > low_margins(0).mean() + 0.5


@pytest.mark.slow
def test_advpc_fools_it_on_the_reconstruction(attack_shapes, pointnet, shapes):
    def rebuilt_margins(gamma):
        attacked = attack_shapes(f"advpc:rounds=1,steps=10,gamma={gamma}", "shift=0.02")
        return margins(pointnet, load_autoencoder(None)(attacked.points), shapes)

    assert rebuilt_margins(0.9).mean() > rebuilt_margins(0).mean() + 0.5


@pytest.mark.slow
def test_eotpg_survives_a_turn_better_than_ifgm(attack_shapes, pointnet, shapes):
    def turned_margins(attack):
        points = attack_shapes(attack, "l2=0.7").points
        turns = about_axis(2, torch.tensor([-0.3, 0.3]))
        return sum(margins(pointnet, points @ turn, shapes) for turn in turns).mean()

    assert turned_margins("eotpg:views=5,degrees=20") > turned_margins("ifgm:steps=10")
