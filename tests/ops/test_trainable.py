"""The kernels for trainable layers, against the reference operators and torch's own batch norm."""

import copy
from itertools import pairwise

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from robench import ops


def stack(*widths, slope=0.0):
    layers = [
        ops.Layer(str(depth), nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), slope)
        for depth, (inputs, outputs) in enumerate(pairwise(widths))
    ]
    for layer in layers:
        # Of both signs, and away from zero, where rounding would pick the winners.
        nn.init.uniform_(layer.norm.weight, 0.5, 1.5).data[::2] *= -1
        nn.init.normal_(layer.norm.bias)
    return layers


def groups():
    index = torch.randint(30, (3, 45, 9))
    index[:, ::2, 5:] = index[:, ::2, :1]
    return [torch.randn(3, 30, 3), torch.randn(3, 30, 5), torch.randn(3, 45, 3), index]


CASES = {
    "linear_max": lambda: ([torch.randn(3, 150, 3)], stack(3, 64, 70, 130)),
    "linear_max_mean": lambda: ([torch.randn(3, 50, 7)], stack(7, 20, slope=0.2)),
    "edge_max": lambda: (
        [torch.randn(3, 30, 5), torch.randint(30, (3, 30, 6))],
        stack(10, 70, slope=0.2),
    ),
    "sampled_edge_max": lambda: (
        [groups()[1], torch.randn(3, 45, 5), groups()[3]],
        stack(10, 20, 70),
    ),
    "group_max": lambda: (groups(), stack(8, 20, 64, 70, slope=0.1)),
    "group_linear": lambda: (groups(), stack(8, 20, 9)),
}


def everything(form, tensors, layers, dtype):
    tensors = [each.to(dtype, copy=True) if each.is_floating_point() else each for each in tensors]
    layers = copy.deepcopy(layers)
    for layer in layers:
        nn.Sequential(layer.linear, layer.norm).to(dtype)
    inputs = [each.requires_grad_() for each in tensors if each.is_floating_point()]
    out = form(*tensors, *layers)
    out.backward(torch.randn(out.shape, generator=torch.Generator().manual_seed(1)).to(dtype))
    held = [each for layer in layers for each in layer.tensors()]
    return [out, *(each.grad if each.requires_grad else each for each in inputs + held)]


@pytest.mark.parametrize("norms_learn", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_values_gradients_and_statistics_are_exact_on_few_rows(name, norms_learn, monkeypatch):
    monkeypatch.setattr("robench.ops.cpu.trainable_chain._ROWS_PER_CHUNK", 300)
    torch.manual_seed(0)
    tensors, layers = CASES[name]()
    for layer in layers:
        layer.norm.train(norms_learn)
    found = everything(getattr(ops, name).kernel("cpu-training"), tensors, layers, torch.float32)
    expected = everything(getattr(ops, name), tensors, layers, torch.float64)
    assert_close(found, expected, rtol=1e-4, atol=2e-4, check_dtype=False)


def test_many_rows_are_sampled_and_only_on_request():
    torch.manual_seed(0)
    values, (layer,) = torch.randn(8, 2000, 3) + torch.arange(8)[:, None, None], stack(3, 16)
    layer.norm.momentum = 1.0
    rows = layer.linear(values).flatten(0, 1).detach()
    ops.linear_max(values, layer)
    assert_close(layer.norm.running_var, rows.var(0))
    with ops.quick_training():
        ops.linear_max(values, layer)
    assert 1e-3 < (layer.norm.running_var / rows.var(0) - 1).abs().max() < 0.12
    assert ((layer.norm.running_mean - rows.mean(0)).abs() < 0.1 * rows.std(0)).all()
