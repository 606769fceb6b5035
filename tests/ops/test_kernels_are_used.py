"""On the CPU, the usual calls run on kernels. `test_network.py` checks the network operators."""

import pytest
import torch

import robench
from robench import ops
from tests.ops.fallbacks import WITH_KERNELS, fallbacks
from tests.ops.test_trainable import CASES

GEOMETRY = {
    "knn": lambda points: ops.knn(points, points, 20),
    "knn of few queries": lambda points: ops.knn(points[:, :5], points, 20),
    "knn of features": lambda points: ops.knn(*[points.repeat(1, 1, 8)] * 2, 20),
    "knn of many neighbours": lambda points: ops.knn(points, points, 100),
    "nearest": lambda points: ops.nearest(points, points),
    "farthest_points": lambda points: ops.farthest_points(points, 256),
    "ball_query": lambda points: ops.ball_query(points, points, 0.2, 32),
    "density": lambda points: ops.density(points, 0.1),
}


def test_every_kernel_is_watched():
    operators = [each for each in vars(ops).values() if isinstance(each, ops.Operator)]
    assert {each.__name__ for each in operators if each.kernel("cpu")} == set(WITH_KERNELS)


@pytest.mark.parametrize("size", [512, 2048])
@pytest.mark.parametrize("name", GEOMETRY)
def test_geometric_operators(name, size):
    points = torch.rand(1, size, 3, generator=torch.Generator().manual_seed(0))
    with fallbacks() as found:
        GEOMETRY[name](points)
    assert found == []


def test_a_fallback_is_noticed():
    with fallbacks() as found:
        GEOMETRY["density"](torch.zeros(1, 8, 3, dtype=torch.float64))
    assert found == ["density"]


@pytest.mark.parametrize("name", CASES)
def test_trainable_layers_under_quick_training(name):
    tensors, layers = CASES[name]()
    with ops.quick_training(), fallbacks([name]) as found:
        getattr(ops, name)(*tensors, *layers)
    assert found == []


@pytest.mark.parametrize("victim", ["pointnet", "pointnet2", "dgcnn", "pointconv"])
@pytest.mark.slow
def test_an_attack_on_a_built_in_victim(victim):
    one_shape = {"dataset": "shapes:per_class=1", "limit": 1, "threats": ["l2=0.5"]}
    with fallbacks() as found:
        results = robench.run(victims=[victim], attacks=["fgm"], **one_shape, progress=False)
    assert results.table().backward_passes.tolist() == [1]
    assert found == []
