"""Replayed steps against fresh ones: as CUDA graphs, or else as a tape of torch's operations."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import robench
from robench import ops
from robench.ops import graphs

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Tape(TorchDispatchMode):
    """As a CUDA graph, it repeats operations on the same memory, and cannot ask for values."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        assert not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {
            *function.tags
        }
        assert function is not torch.ops.aten.lift_fresh.default, "a copy from the host"
        result = function(*args, **kwargs or {})
        if not function.is_view:
            self.calls.append((function, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for function, args, kwargs, result in self.calls:
            fresh = function(*args, **kwargs)
            for old, new in zip(tree_leaves(result), tree_leaves(fresh), strict=True):
                if old is not None:
                    old.copy_(new)


class TapeRecorder:
    can_record = staticmethod(lambda points: True)

    def __init__(self, device, warm_up):
        warm_up()

    def record(self, compute):
        with ops.plain(), Tape() as tape:
            return compute(), tape.replay


@pytest.fixture(autouse=True)
def switched_on(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setenv("ROBENCH_GPU_KERNELS", "1")
    if DEVICE == "cpu":
        monkeypatch.setattr(graphs, "_Recorder", TapeRecorder)


class Counted(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, self.gain, self.calls = nn.Linear(3, 4), 1.0, []

    def fresh(self, points):
        self.calls.append(len(points))
        return (self.gain * self.inner(points)).sin().sum(1)

    def forward(self, points):
        return ops.graphed(self, self.fresh, points)


def clouds(count=2, size=5):
    return (torch.rand(count, size, 3, device=DEVICE) - 0.5).requires_grad_()


def recorded(network, size=5):
    network = network.to(DEVICE).eval().requires_grad_(False)
    for _ in range(graphs._REPEATS_BEFORE_RECORDING):
        network(clouds(size=size))
    return network


def step(forward, *batches):
    logits = [forward(points) for points in batches]
    return logits, torch.autograd.grad(sum(x.square().sum() for x in logits), batches)


def test_overlapping_calls_each_get_their_own_gradient():
    network, batches = recorded(Counted()), [clouds() for _ in range(3)]
    network.calls.clear()
    found = step(network, *batches)
    assert network.calls == []
    assert_close(found, step(network.fresh, *batches))


@pytest.mark.parametrize(
    "edit",
    [
        lambda network: network.inner.weight.data.neg_(),
        lambda network: setattr(network, "gain", 2.0),
        lambda network: setattr(network, "inner", nn.Linear(3, 4, device=DEVICE).eval()),
        lambda network: network.inner.register_forward_hook(lambda _, __, out: -out),
    ],
)
def test_a_recording_never_goes_stale(edit):
    network, points = recorded(Counted()), clouds()
    edit(network)
    network.requires_grad_(False)
    assert_close(step(network, points), step(network.fresh, points))


def test_a_shape_that_comes_once_is_not_recorded():
    network = recorded(Counted())
    network.calls.clear()
    for count in (1, 2, 3, 2):
        network(clouds(count))
    assert network.calls == [1, 3]


@pytest.mark.parametrize("name", ["pointnet", "pointnet2", "dgcnn", "pointconv"])
def test_a_victims_step_needs_nothing_from_the_host(name, monkeypatch):
    monkeypatch.setattr(graphs, "_REPEATS_BEFORE_RECORDING", 1)
    victim = robench.victim(name)
    for level in victim.children():
        if getattr(level, "centres", 0):
            level.centres = 8
    victim, points = recorded(victim, size=24), clouds(size=24)
    found = step(victim, points)
    assert found[0][0].grad_fn.name() == "_ReplayBackward"
    with ops.plain():
        expected = step(victim._logits, points)
    assert_close(found, expected, rtol=1e-3, atol=1e-3 * float(expected[1][0].abs().max()))
