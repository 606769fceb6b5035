"""Both forms of the network operators, against torch's own modules in float64."""

import copy
import pickle
from itertools import pairwise

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

from robench import ops
from robench.ops.cpu import threads
from tests.ops.fallbacks import expect_fallback


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def make_layers(*widths, slope=0.0):
    layers = []
    for inputs, outputs in pairwise(widths):
        linear, norm = nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs)
        for tensor in (norm.weight, norm.bias, norm.running_mean):
            nn.init.normal_(tensor)
        nn.init.uniform_(norm.running_var, 0.5, 2)
        nn.Sequential(linear, norm).eval().requires_grad_(False)
        layers.append(ops.Layer(f"layer{len(layers)}", linear, norm, slope))
    return layers


def through(values, *layers):
    for layer in layers:
        modules = copy.deepcopy(nn.Sequential(layer.linear, layer.norm)).to(values.dtype)
        rows = functional.leaky_relu(modules(values.flatten(0, -2)), layer.slope)
        values = rows.unflatten(0, values.shape[:-1])
    return values


def pick(values, index):
    return torch.stack([cloud[rows] for cloud, rows in zip(values, index, strict=True)])


def check(operator, truth, *shapes, fused=True):
    """Values and gradients of both forms. Backward runs twice, and must repeat itself.

    `fused` says whether a kernel covers the case. If so, a fallback to plain torch is a failure.
    """
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    expected = truth(*(tensor.double() for tensor in inputs)).float()
    weights = torch.randn_like(expected)
    gradients = torch.autograd.grad(expected, inputs, weights)
    for form in (ops.plain(), expect_fallback(not fused)):
        with form:
            found = operator(*inputs)
        assert_close(found, expected, rtol=1e-4, atol=1e-4)
        once, again = (torch.autograd.grad(found, inputs, weights, retain_graph=True) for _ in "12")
        assert_close(once, gradients, rtol=1e-4, atol=1e-4)
        assert_close(once, again, rtol=0, atol=0)


slopes = pytest.mark.parametrize("slope", [0.0, 0.2, 1.0])
chains = pytest.mark.parametrize(
    "widths", [(70,), (8, 16), (64, 64, 128), (130, 5, 200), (9, 9, 9, 9), (9, 9, 9, 9, 9)]
)


@slopes
@pytest.mark.parametrize(
    ("shape", "outputs"), [((1, 1), 1), ((2, 75, 3), 64), ((2, 3, 5, 131), 70), ((5, 256), 9)]
)
def test_linear(shape, outputs, slope):
    (layer,) = make_layers(shape[-1], outputs, slope=slope)
    check(lambda x: ops.linear(x, layer), lambda x: through(x, layer), shape)


@slopes
@chains
@pytest.mark.parametrize("size", [1, 150])
def test_linear_max(size, widths, slope):
    layers = make_layers(67, *widths, slope=slope)
    check(
        lambda x: ops.linear_max(x, *layers),
        lambda x: through(x, *layers).amax(1),
        (2, size, 67),
        fused=len(layers) <= 4,
    )


@slopes
@pytest.mark.parametrize(("size", "inputs", "outputs"), [(1, 3, 5), (150, 130, 70), (64, 64, 192)])
def test_linear_max_mean(size, inputs, outputs, slope):
    (layer,) = make_layers(inputs, outputs, slope=slope)
    check(
        lambda x: ops.linear_max_mean(x, layer),
        lambda x: torch.cat([through(x, layer).amax(1), through(x, layer).mean(1)], 1),
        (3, size, inputs),
    )


@slopes
@chains
@pytest.mark.parametrize("k", [1, 70])
@pytest.mark.parametrize("pooled", [True, False])
def test_groups(pooled, k, widths, slope):
    layers = make_layers(3 + 5, *widths, slope=slope)
    index = torch.randint(90, (2, 3, k))
    index[:, 0, k // 2 :] = index[:, 0, :1].clone()
    operator = ops.group_max if pooled else ops.group_linear

    def truth(points, features, centres):
        offsets = pick(points, index) - centres[:, :, None]
        values = through(torch.cat([offsets, pick(features, index)], 3), *layers)
        return values.amax(2) if pooled else values

    shapes = (2, 90, 3), (2, 90, 5), (2, 3, 3)
    check(lambda *x: operator(*x, index, *layers), truth, *shapes, fused=2 <= len(layers) <= 4)


@slopes
@pytest.mark.parametrize(("inputs", "outputs"), [(3, 64), (70, 100)])
def test_edge_max(inputs, outputs, slope):
    (layer,) = make_layers(2 * inputs, outputs, slope=slope)
    index = torch.randint(30, (2, 30, 6))

    def truth(features):
        own = features[:, :, None].repeat(1, 1, 6, 1)
        return through(torch.cat([pick(features, index) - own, own], 3), layer).amax(2)

    check(lambda x: ops.edge_max(x, index, layer), truth, (2, 30, inputs))


@pytest.mark.parametrize("channels", [1, 64, 70])
def test_gather_max(channels):
    index = torch.randint(20, (2, 7, 5))
    check(lambda x: ops.gather_max(x, index), lambda x: pick(x, index).amax(2), (2, 20, channels))


@pytest.mark.parametrize("shape", [(5, 3), (2, 9, 70), (2, 3, 1, 16)])
def test_max_pool(shape):
    check(ops.max_pool, lambda x: x.amax(-2), shape)


@pytest.mark.parametrize(("size", "inputs", "outputs"), [(1, 3, 3), (100, 64, 64), (70, 66, 5)])
def test_transform(size, inputs, outputs):
    check(ops.transform, torch.matmul, (3, size, inputs), (3, inputs, outputs))


@pytest.mark.parametrize(("k", "channels", "kernels"), [(1, 1, 1), (32, 128, 16), (70, 67, 5)])
def test_weighted_sum(k, channels, kernels):
    check(
        ops.weighted_sum,
        lambda values, weights: torch.einsum("bskc,bskm->bscm", values, weights),
        (2, 3, k, channels),
        (2, 3, k, kernels),
    )


def is_tuned(output):
    return isinstance(output.grad_fn, torch.autograd.function.BackwardCFunction)


def test_the_tuned_form_is_for_frozen_float32_layers():
    (layer,), values = make_layers(4, 4), torch.randn(3, 4, requires_grad=True)
    assert is_tuned(ops.linear(values, layer))
    with ops.plain():
        assert not is_tuned(ops.linear(values, layer))
    layer.norm.train()
    assert not is_tuned(ops.linear(values, layer))
    layer.norm.eval().bias.requires_grad_()
    assert not is_tuned(ops.linear(values, layer))


def test_function_transforms_get_the_plain_form():
    (layer,), values = make_layers(4, 4), torch.randn(3, 4)
    found = torch.func.jacrev(lambda x: ops.linear(x, layer))(values)
    assert_close(found, torch.autograd.functional.jacobian(lambda x: through(x, layer), values))


def swap_rows(layer):
    layer.linear.weight.data[:2] = layer.linear.weight[:2].flip(0)


def train_a_little(layer):
    layer.norm.train()(torch.randn(8, 6))
    layer.norm.eval()


@pytest.mark.parametrize(
    "edit",
    [
        lambda layer: layer.linear.weight.neg_(),
        lambda layer: layer.linear.weight.data[2, 3].add_(0.5),
        lambda layer: layer.norm.running_var.numpy().fill(3),
        lambda layer: layer.linear.load_state_dict(nn.Linear(5, 6).state_dict()),
        lambda layer: layer.linear.bfloat16().float(),
        lambda layer: setattr(layer.norm, "eps", 0.5),
        swap_rows,
        train_a_little,
    ],
)
def test_folded_weights_never_go_stale(edit):
    (layer,), values = make_layers(5, 6, slope=1), torch.randn(9, 5)
    before, twin = ops.linear(values, layer), copy.deepcopy(layer)
    edit(layer)
    assert_close(ops.linear(values, layer), through(values, layer))
    assert not torch.allclose(ops.linear(values, layer), before)
    assert torch.equal(ops.linear(values, twin), before)


def test_copies_and_pickles_leave_folded_weights_out():
    (layer,) = make_layers(5, 6)
    ops.linear(torch.randn(9, 5), layer)
    assert layer.memo.layouts and not copy.deepcopy(layer).memo.layouts
    assert not pickle.loads(pickle.dumps(layer)).memo.layouts


@pytest.mark.parametrize("row", [-1, 10])
def test_an_index_out_of_range_is_an_error(row):
    points, index = torch.randn(1, 10, 3), torch.full((1, 10, 2), row)
    with pytest.raises(RuntimeError, match="out of bounds"):
        ops.gather_max(points, index)
    with pytest.raises(RuntimeError, match="out of bounds"):
        ops.group_max(points, None, points, index, *make_layers(3, 4, 5))


def test_layers_that_do_not_fit_are_an_error():
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        ops.linear_max(torch.randn(1, 10, 3), *make_layers(3, 4), *make_layers(200, 5))


@pytest.mark.parametrize("openmp", [True, False])
def test_threads_do_each_task_once_and_report_errors(openmp, monkeypatch):
    if not openmp:
        monkeypatch.setattr(threads, "_openmp_team", lambda: None)
    done = []
    threads.run(lambda start, stop: done.extend(range(start, stop)), 101)
    assert sorted(done) == list(range(101))
    with pytest.raises(ZeroDivisionError):
        threads.run(lambda start, stop: 1 / (stop - 101), 101)


@pytest.mark.parametrize("widths", [(70,), (64, 64), (130, 5, 70)])
def test_sampled_edge_max(widths):
    layers, index = make_layers(10, *widths, slope=0.2), torch.rand(2, 7, 30).argsort()[..., :9]

    def truth(features, centres):
        own = centres[:, :, None].expand(-1, -1, 9, -1)
        return through(torch.cat([pick(features, index) - own, own], 3), *layers).amax(2)

    shapes = (2, 30, 5), (2, 7, 5)
    check(
        lambda *x: ops.sampled_edge_max(*x, index, *layers), truth, *shapes, fused=len(layers) > 1
    )
