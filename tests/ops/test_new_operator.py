"""A fused operator from outside robench: its reference, its kernel and its relevance rule."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from robench import ops
from robench_relevance.flow import operator_rules, relevance

calls = []


@ops.Operator
def linear_twice_max(values, layer):
    """Twice the maximum of a layer over the points."""
    calls.append("reference")
    return 2 * ops.max_pool(ops.linear(values, layer))


@linear_twice_max.register("cpu")
def _fused(values, layer):
    if values.ndim != 3:
        return None
    calls.append("kernel")
    return 2 * ops.linear_max(values, layer)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.lift, self.head = nn.Linear(3, 8), nn.Linear(8, 4)

    def forward(self, points):
        return self.head(linear_twice_max(points, ops.Layer("lift", self.lift)))


@pytest.fixture
def net():
    calls.clear()
    torch.manual_seed(0)
    return Net().eval().requires_grad_(False)


def test_the_kernel_runs_and_gives_the_references_values_and_gradient(net):
    points = torch.randn(2, 9, 3, requires_grad=True)
    found = net(points)
    with ops.plain():
        expected = net(points)
    assert calls == ["kernel", "reference"]
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(each.sum(), points) for each in (found, expected)))


def test_the_reference_runs_where_the_kernel_does_not_apply(net):
    net(torch.randn(2, 2, 9, 3))
    net.requires_grad_()(torch.randn(2, 9, 3))
    net.requires_grad_(False).double()(torch.randn(2, 9, 3).double())
    assert calls == ["reference"] * 3


def test_a_relevance_rule_lets_the_kernel_run_and_changes_no_relevance(net, monkeypatch):
    points = torch.randn(2, 9, 3)
    expected = relevance(net, points)
    assert "kernel" not in calls
    rules = operator_rules.RESULT_OWNERS
    monkeypatch.setitem(rules, linear_twice_max, rules[ops.linear_max])
    found = relevance(net, points)
    assert "kernel" in calls
    assert_close(found.saliency, expected.saliency)


def test_an_operator_does_not_get_the_kernel_of_another_with_its_name():
    @ops.Operator
    def max_pool(values):
        return values.amax(dim=-1)

    assert max_pool(torch.tensor([[1.0, 2.0], [3.0, 0.0]])).tolist() == [2, 3]


def test_an_unknown_backend_is_refused():
    with pytest.raises(ValueError, match="unknown backend 'cuda'"):
        linear_twice_max.register("cuda")
