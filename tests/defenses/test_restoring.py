"""DUP-Net and IF-Defense."""

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from scipy.spatial import KDTree
from scipy.stats import variation
from torch.nn.functional import normalize

import robench
from robench import Draws, checkpoints
from robench.cli import main
from robench_defenses.dup_net import dup_net
from robench_defenses.if_defense import if_defense
from robench_defenses.networks.occupancy import Occupancy, grid_transform, splat
from robench_defenses.resizing import resize
from robench_defenses.sor import sor


def draws(count=1):
    return Draws.seeded(0, range(count), "test")


def sphere(size):
    return normalize(torch.randn(1, size, 3, generator=torch.Generator().manual_seed(0)), dim=2)


@pytest.fixture(scope="module")
def solids():
    """Shapes that no network was trained on."""
    return robench.dataset("shapes", per_class=1, points=8192)


def distances(queries, points, rank=1):
    return KDTree(points).query(queries, [rank])[0]


def test_dup_net_fills_the_gaps_and_keeps_to_the_surface(solids):
    for dense in torch.from_numpy(solids.points):
        made, kept = dup_net(dense[None, :1024], draws())[0], sor(dense[None, :1024]).unbind()[0]
        assert len(made) == 4096
        assert distances(dense, made).mean() < 0.8 * distances(dense, kept).mean()
        assert distances(made, dense).mean() < distances(dense, kept).mean()


def test_if_defense_spreads_the_points_evenly(solids):
    def unevenness(cloud):
        return variation(distances(cloud, cloud, 2)).item()

    clouds = torch.from_numpy(solids.points[:, :1024])
    made = if_defense(clouds, draws(len(clouds)))
    assert made.shape == clouds.shape
    assert sum(map(unevenness, made)) < 0.9 * sum(map(unevenness, clouds))


@pytest.mark.slow
def test_if_defenses_gradient_changes_no_point_and_is_chosen_over_bpda(solids):
    cloud = torch.from_numpy(solids.points[:1, :1024])
    with_gradient = if_defense(cloud.clone().requires_grad_(), draws())
    assert torch.equal(with_gradient, if_defense(cloud, draws()))
    choices = {"attacks": ["fgm"], "limit": 1, "draws": 1, "progress": False}
    table = robench.run(defenses=["if-defense"], adaptive=True, **choices).table()
    assert table.gradient.item() == "exact"


def test_the_occupancy_network_tells_inside_from_outside(solids):
    network, said, true = Occupancy(), [], []
    checkpoints.shipped("if-defense").restore(network)
    for row, dense in enumerate(torch.from_numpy(solids.points)):
        cloud, queries = dense[None, :1024], dense[None, -500:] + 0.1 * draws().normal(500, 3)
        centre, factor = grid_transform(cloud)
        grids = network(splat((cloud - centre) * factor))
        said.append(network.logits(grids, (queries - centre) * factor)[0] > 0)
        true.append(solids.inside(row, queries[0].numpy()))
    said, true = np.concatenate(said), np.concatenate(true)
    assert (said & true).sum() / (said | true).sum() > 0.6


@pytest.mark.parametrize("defense", [dup_net, if_defense])
@pytest.mark.parametrize("size", [1, 7, 3000])
def test_it_takes_a_cloud_of_any_size(defense, size):
    assert defense(sphere(size), draws()).isfinite().all()


@pytest.mark.parametrize(("count", "copies"), [(3, {3, 4}), (10, {1}), (25, {1})])
def test_resizing_uses_all_points_as_evenly_as_it_can(count, copies):
    points = torch.arange(float(count))[None, :, None].expand(-1, -1, 3)
    assert (
        set(resize(points, 10, draws())[0, :, 0].unique(return_counts=True)[1].tolist()) == copies
    )


def train(*arguments):
    return CliRunner().invoke(main, ["train", "-f", *map(str, arguments)])


@pytest.mark.parametrize(
    ("name", "points"), [("dup-net", 4096), ("if-defense", 256), ("pointguard", 64)]
)
@pytest.mark.slow
def test_trained_weights_take_the_place_of_the_shipped_ones(tmp_path, name, points):
    out, data = tmp_path / "own.safetensors", f"shapes:per_class=1,points={points}"
    result = train(name, "-d", data, "--epochs", 2, "--out", out)
    assert result.exit_code == 0, result.output
    first = float(result.output.split("Loss in epoch 1 of 2: ")[1].split()[0])
    assert checkpoints.load(out).training["loss"] < first
    assert "exists" in train(name, "-d", data, "--out", out).output
    if name != "pointguard":
        defense = robench.component("defense", name).component.function
        own, shipped = (defense(sphere(200), draws(), weights=each) for each in (out, None))
        assert not torch.allclose(own, shipped, atol=1e-3)


def test_the_upsampler_refuses_sparse_training_shapes(tmp_path):
    result = train(
        "dup-net", "-d", "shapes:per_class=1,points=64", "--out", tmp_path / "w.safetensors"
    )
    assert "4,096 or more points" in result.output
