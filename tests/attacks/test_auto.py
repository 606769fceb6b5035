"""Auto-PGD and the ensemble, on toys whose best attack is known."""

import numpy as np
import pytest
import torch
from torch import nn

import robench
from robench_attacks.apgd import checkpoints
from tests.toys import blobs, run


class FarthestRight(nn.Module):
    """A max pool: class 1 if some point has x over 0.5."""

    def forward(self, points):
        score = 10 * (points[..., 0].amax(1) - 0.5)
        return torch.stack([-score, score], 1)


class Decoy(nn.Module):
    """Class 0, until class 2 overtakes at a mean y of 0.1. Class 1 is nearer, but cannot win."""

    def forward(self, points):
        x, y, _ = points.mean(1).T
        return torch.stack([torch.zeros_like(x), -0.5 + 0.1 * x.tanh(), -300 + 3000 * y], 1)


def test_apgd_reviews_its_step_where_the_paper_does():
    assert list(checkpoints(100)) == [22, 41, 57, 70, 80, 87, 93, 99]


@pytest.mark.parametrize(
    "attack", ["apgd:steps=10", "apgd:steps=10,loss=targeted-dlr", "auto-brief"]
)
@pytest.mark.parametrize("threat", ["linf=0.1", "l2=0.4"])
def test_it_fools_exactly_what_the_budget_reaches(attack, threat):
    data = blobs([0.098, -0.098, 0.102, -0.102], [1, 0, 1, 0])
    samples = run(dataset=data, attacks=[attack], threats=[threat]).samples()
    assert samples.sort_values("id").success.tolist() == [1, 1, 0, 0]


def test_auto_reaches_a_class_that_the_cross_entropy_hides():
    data = robench.Dataset("decoy", blobs([0.0], [0]).points, [0], classes=("a", "b", "c"))
    table = run(
        dataset=data, victims=[Decoy()], attacks=["apgd:steps=20", "auto"], threats=["l2=0.45"]
    ).table()
    assert dict(zip(table.attack, table.success_rate, strict=True)) == {
        "apgd:steps=20": 0,
        "auto": 1,
    }


@pytest.mark.parametrize(
    ("threat", "label", "reached"),
    [
        ("dropped=3", 1, True),
        ("dropped=2", 1, False),
        ("added=1,hausdorff=0.11,moved=0", 0, True),
        ("added=1,hausdorff=0.09,moved=0", 0, False),
    ],
)
@pytest.mark.slow
def test_auto_adds_and_drops_what_it_must_behind_a_max_pool(threat, label, reached):
    points = blobs([0.0], [0]).points
    points[0, :3, 0] = [0.6, 0.62, 0.64] if label else [0.3, 0.35, 0.4]
    data = robench.Dataset("tips", points, [label])
    table = run(dataset=data, victims=[FarthestRight()], attacks=["auto"], threats=[threat]).table()
    assert (table.success_rate.item(), table.violations.item()) == (reached, 0)


@pytest.mark.parametrize(("attack", "most"), [("auto", 2000), ("auto-brief", 200)])
@pytest.mark.slow
def test_it_keeps_to_its_passes_with_eot_and_every_kind_of_change(attack, most):
    def jitter(points, draws):
        return points + 1e-4 * draws.normal(*points.shape[1:])

    # Just out of reach, so that it never gives up.
    data = blobs([0.105], [1])
    data.points[..., 0] = 0.105
    samples = run(
        dataset=data,
        attacks=[attack],
        defenses=[jitter],
        threats=["linf=0.1,dropped=2"],
        adaptive=True,
    ).samples()
    assert not samples.success.any()
    assert np.all((most / 4 < samples.forward_passes) & (samples.forward_passes <= most))


def test_an_attack_that_only_moves_does_not_apply_to_a_threat_that_only_adds():
    table = run(attacks=["fgm"], threats=["hausdorff=0.1,moved=0,added=3"]).table()
    assert table.status.item() == "not applicable"
