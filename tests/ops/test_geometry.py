"""Both forms of the geometric operators, against brute force in NumPy."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from robench import ops


@pytest.fixture(params=["plain", "kernel"], autouse=True)
def form(request):
    torch.manual_seed(0)
    with ops.plain() if request.param == "plain" else nullcontext():
        yield request.param


def distances(queries, points):
    apart = queries.detach().double().numpy()[:, :, None] - points.detach().numpy()[:, None]
    return (apart**2).sum(axis=3)


def lattice(*shape):
    """Many ties and duplicates, and distances that float32 holds exactly."""
    return torch.randint(-3, 4, shape) / 4


@pytest.mark.parametrize("make", [torch.randn, lattice, torch.zeros])
@pytest.mark.parametrize("channels", [2, 3, 7, 128])
@pytest.mark.parametrize(
    ("size", "k"), [(1, 5), (9, 20), (64, 64), (65, 1), (300, 3), (300, 20), (517, 50), (200, 70)]
)
def test_knn_finds_the_nearest_in_order(make, channels, size, k):
    queries, points = make(2, 70, channels), make(2, size, channels)
    index = ops.knn(queries, points, k)
    truth = distances(queries, points)
    assert index.dtype == torch.int64
    assert (index.sort().values.diff() > 0).all()
    found = np.take_along_axis(truth, index.numpy(), 2)
    np.testing.assert_allclose(found, np.sort(truth)[..., :k], rtol=1e-5)


def test_knn_is_exact_far_from_the_origin():
    points = 1000 + 0.1 * torch.randn(1, 200, 3)
    assert ops.knn(points, points, 4)[0, :, 0].tolist() == list(range(200))


@pytest.mark.parametrize("k", [2, 70])
def test_knn_of_a_large_cloud(k):
    points = torch.randn(1, 3000, 3)
    index = ops.knn(points[:, -400:], points, k)
    assert (index[:, -50:].numpy() == distances(points[:, -50:], points).argsort()[..., :k]).all()


@pytest.mark.parametrize("make", [torch.randn, lattice])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_nearest_and_its_gradients(make, dtype):
    queries, points = (make(2, size, 3).to(dtype).requires_grad_() for size in (40, 131))
    squared, index = ops.nearest(queries, points)
    assert_close(squared, torch.tensor(distances(queries, points).min(axis=2), dtype=dtype))
    expected = (queries - points[torch.arange(2)[:, None], index]).square().sum()
    assert_close(*(torch.autograd.grad(x, (queries, points)) for x in (squared.sum(), expected)))


@pytest.mark.parametrize("make", [torch.randn, lattice])
@pytest.mark.parametrize(("size", "count"), [(1, 4), (10, 25), (64, 1), (201, 100)])
def test_farthest_points(make, size, count):
    points = make(3, size, 3)
    for chosen, apart in zip(
        ops.farthest_points(points, count).tolist(), distances(points, points), strict=True
    ):
        expected = [0]
        while len(expected) < count:
            expected.append(apart[expected].min(axis=0).argmax())
        assert chosen == expected


@pytest.mark.parametrize(("size", "radius", "k"), [(1, 0.5, 4), (150, 0.25, 8), (150, 1.0, 32)])
def test_ball_query_takes_the_lowest_indices(size, radius, k):
    centres, points = lattice(2, 30, 3), lattice(2, size, 3)
    groups = ops.ball_query(centres, points, radius, k).flatten(0, 1).tolist()
    for members, apart in zip(groups, distances(centres, points).reshape(60, -1), strict=True):
        inside = np.flatnonzero(apart <= radius**2).tolist() or [0]
        assert members == (inside + inside[:1] * k)[:k]


@pytest.mark.parametrize("size", [1, 64, 150])
@pytest.mark.parametrize("bandwidth", [0.05, 0.4])
def test_density_and_its_gradient(size, bandwidth):
    points, weights = torch.rand(2, size, 3, requires_grad=True), torch.randn(2, size)
    apart = points.double()[:, :, None] - points.double()[:, None]
    expected = torch.exp(-apart.square().sum(3) / (2 * bandwidth**2)).mean(2).float()
    found = ops.density(points, bandwidth)
    assert_close(found, expected, rtol=1e-5, atol=0)
    assert_close(*(torch.autograd.grad(x, points, weights) for x in (found, expected)))


def test_gather():
    values, index = torch.randn(2, 5, 4), torch.randint(5, (2, 3, 6))
    assert torch.equal(
        ops.gather(values, index), torch.stack([values[b][index[b]] for b in (0, 1)])
    )


@pytest.mark.parametrize("poison", [torch.nan, torch.inf, -torch.inf, 3e38, 1e20])
@pytest.mark.parametrize("share", [0.05, 1.0])
def test_indices_stay_in_range_whatever_the_values(poison, share):
    features = torch.randn(2, 140, 8).masked_fill(torch.rand(2, 140, 8) < share, poison)
    points = features[..., :3]
    for index in (
        ops.knn(points, points, 64),
        ops.knn(points, points, 5),
        ops.knn(features, features, 20),
        ops.nearest(points, points)[1],
        ops.farthest_points(points, 150),
        ops.ball_query(points, points, 0.5, 16),
        ops.ball_query(points, points, torch.inf, 150),
    ):
        assert 0 <= index.min() <= index.max() < 140


def test_empty_batches_and_queries():
    assert ops.knn(torch.zeros(0, 5, 3), torch.zeros(0, 9, 3), 2).shape == (0, 5, 2)
    assert ops.nearest(torch.zeros(2, 0, 3), torch.zeros(2, 9, 3))[0].shape == (2, 0)


def flat(*shape):
    return torch.randn(shape) * torch.tensor([1.0, 1e-3, 0.0])


@pytest.mark.parametrize("make", [torch.randn, lattice, flat, torch.zeros])
@pytest.mark.parametrize(("size", "k"), [(2, 1), (65, 5), (1000, 1), (1000, 20), (4200, 3)])
def test_the_tree_breaks_ties_as_brute_force_does(form, make, size, k):
    if form == "plain":
        pytest.skip("torch's top-k leaves ties open")
    queries, points = 1.25 * make(2, 130, 3), make(2, size, 3)
    x, y, z = (queries[:, :, None] - points[:, None]).square().unbind(3)
    assert torch.equal(ops.knn(queries, points, k), (x + y + z).argsort(stable=True)[..., :k])


@pytest.mark.parametrize("make", [torch.randn, lattice])
def test_farthest_points_of_a_large_cloud(make):
    points = make(2, 4200, 3)
    for chosen, cloud in zip(
        ops.farthest_points(points, 400).tolist(), points.numpy(), strict=True
    ):
        expected, gaps = [0], np.float32(np.inf)
        while len(expected) < 400:
            x, y, z = np.square(cloud - cloud[expected[-1]]).T
            expected.append((gaps := np.minimum(gaps, x + y + z)).argmax())
        assert chosen == expected
