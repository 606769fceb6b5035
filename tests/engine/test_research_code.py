"""Components written the way that research code is."""

import random

import numpy as np
import pytest
import torch
from torch import nn

import robench
from tests.toys import SignOfX, push, run


class Untidy(SignOfX):
    def train(self, mode=True):
        super().train(mode)

    def forward(self, points):
        self.logits = super().forward(points)
        return self.logits.squeeze(), points


def untidy():
    network = Untidy()
    network(torch.ones(1, 4, 3))
    return network


class Averaging(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(3, 2, bias=False).double()
        self.head.weight.data = torch.tensor([[-20.0, 0, 0], [20, 0, 0]]).double()

    def forward(self, points):
        return self.head(points.mean(1))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("make", [untidy, Averaging, lambda: torch.jit.script(SignOfX())])
def test_any_module_is_a_victim(make):
    table = run(victims=[make()], attacks=["pgd:steps=5"]).table()
    assert (table.clean_accuracy[0], table.robust_accuracy[0]) == (0.8, 0.4), table.reason[0]


def test_an_attack_may_loop_over_samples_and_use_backward_and_numpy():
    def looping(model, batch, threat, *, size=1):
        clouds = []
        for points, label in zip(batch.points.split(1), batch.labels.split(1), strict=True):
            points = points.clone().requires_grad_()
            model.zero_grad()
            nn.functional.cross_entropy(model(points).double(), label).backward()
            moved = points.detach().numpy() + size * np.sign(points.grad.numpy())
            clouds.append(threat.project(points.detach(), moved))
        return clouds

    row = run(attacks=[robench.use(looping, size="0.5")]).table().iloc[0]
    assert (row.robust_accuracy, row.forward_passes, row.backward_passes) == (0.4, 1, 1)


def test_a_module_as_a_defense_is_frozen_and_has_forwards_options():
    class Denoiser(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = nn.BatchNorm1d(3)

        def forward(self, points, *, sign: int = 1):
            return sign * self.norm(points.mT).mT

    denoiser = Denoiser()
    table = run(defenses=[denoiser, robench.use(denoiser, sign=-1)]).table()
    assert table.clean_accuracy.tolist() == [0.8, 0.2]
    assert denoiser.training and denoiser.norm.num_batches_tracked == 0


def test_a_defense_may_optimise():
    def descends(points):
        points.requires_grad_().square().sum().backward()
        return points - points.grad

    assert run(defenses=[descends]).table().clean_accuracy[0] == 0.2


@pytest.mark.parametrize("draw", [random.random, np.random.rand, lambda: torch.rand(())])
def test_a_defense_that_is_seldom_random_still_gets_its_draws(draw):
    def seldom(points):
        return -points if draw() < 0.01 else points

    assert run(defenses=[seldom]).table().draws[0] == 5


def test_common_slips_are_named(capsys):
    def with_flags(model, batch, threat):
        return push(model, batch, threat), batch.labels

    def moves_and_drops(model, batch, threat):
        return batch.points[:, 1:] + 0.01

    def positional(model, batch, threat, steps=3):
        return batch.points

    run(attacks=[with_flags, moves_and_drops], threats=["linf=0.1,dropped=1"])
    warnings = capsys.readouterr().err
    assert "a tuple with an item of shape [10, 16, 3]" in warnings
    assert "return Clouds with a mask" in warnings
    with pytest.raises(robench.RobenchError, match="options come after a"):
        run(attacks=[robench.use(positional, steps=1)])
    with pytest.raises(robench.RobenchError, match="give an instance"):
        run(defenses=[nn.Identity])
