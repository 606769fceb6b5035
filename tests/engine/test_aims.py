"""Targets, and limits on queries."""

import numpy as np
import pytest
import torch

import robench
from robench import RobenchError, Threat
from tests.toys import SignOfX, blobs, run


class Quadrant(torch.nn.Module):
    """The compass point that the cloud's mean is nearest to."""

    def __init__(self, classes=("east", "north", "west", "south")):
        super().__init__()
        self.classes = classes
        self.directions = torch.tensor([COMPASS[name] for name in classes])

    def forward(self, points):
        return 20 * points.mean(1) @ self.directions.T


COMPASS = {"east": (1.0, 0, 0), "north": (0, 1.0, 0), "west": (-1.0, 0, 0), "south": (0, -1.0, 0)}
EASTERN = robench.Dataset("eastern", blobs([0.05] * 12, [0] * 12).points, [0] * 12, ["east"])


@robench.about(targeted=True)
def go_north(model, batch, threat):
    return batch.points + batch.points.new_tensor([0, 0.1, 0])


@pytest.mark.parametrize(
    "text", ["l2=0.5,targeted", "unbounded,queries=10,targeted", "linf=0.1,moved=3,queries=7"]
)
def test_a_threat_reads_what_it_writes(text):
    assert str(Threat.parse(text)) == text
    assert Threat.parse(" , ".join(reversed(text.split(",")))) == Threat.parse(text)
    assert Threat.parse(text).or_else(l2=1).targeted == ("targeted" in text)


@pytest.mark.parametrize("text", ["targeted", "queries=5", "l2=1,queries=0", "l2=1,targetted"])
def test_a_threat_needs_a_budget_and_known_words(text):
    with pytest.raises(RobenchError, match="threat"):
        Threat.parse(text)


def test_only_reaching_the_target_is_a_success():
    results = run(dataset=EASTERN, victims=[Quadrant()], attacks=[go_north], targeted=True)
    samples = results.samples()
    assert set(samples.target) == {1, 2, 3}
    assert (samples.success == (samples.target == 1)).all()
    row = results.table().iloc[0]
    assert (row.robust_accuracy, row.success_rate) == (0, (samples.target == 1).mean())
    assert row.threat == "linf=0.1,targeted"


def test_targets_are_the_same_classes_in_any_order_of_logits():
    orders = [tuple(COMPASS), ("south", "west", "east", "north")]
    named = [
        np.array(order)[
            run(dataset=EASTERN, victims=[Quadrant(order)], attacks=[go_north], targeted=True)
            .samples()
            .target
        ]
        for order in orders
    ]
    assert named[0].tolist() == named[1].tolist()


AIMING = [
    *("fgm", "ifgm", "mifgm", "pgd", "gp:thickness=1", "eotpg:views=2", "jgba", "nudge", "simba"),
    *("chamfer:rounds=12,steps=10", "xiang:rounds=2,steps=30", "geoa3:rounds=2,steps=60"),
    *("knn:steps=30,lr=0.01", "aof:rounds=1,steps=30", "si-adv:step_size=0.5"),
]


@pytest.mark.parametrize("attack", AIMING)
def test_an_attack_that_declares_it_reaches_its_targets(attack):
    matrix = {"dataset": EASTERN, "victims": [Quadrant()], "limit": 6}
    row = run(**matrix, attacks=[attack], threats=["linf=0.2,targeted"]).table().iloc[0]
    assert (row.success_rate, row.violations) == (1, 0)


def test_an_attack_that_cannot_aim_or_needs_gradients_is_not_applicable():
    table = run(attacks=["l3a"], threats=["l2=1,targeted", "l2=1,queries=100"]).table()
    assert table.status.tolist() == ["not applicable"] * 2
    assert "target" in table.reason[0]
    assert "gradients" in table.reason[1]


def test_one_query_too_many_is_a_violation_of_that_sample_alone():
    @robench.about(access="scores")
    def greedy(model, batch, threat):
        for _ in range(threat.queries):
            model(batch.points)
        model[:1](batch.points[:1])
        assert model.passes.tolist() == [4, 3]
        return batch.points - batch.points.new_tensor([0.1, 0, 0])

    matrix = {"dataset": blobs([0.05, 0.05], [1, 1]), "threats": ["linf=0.1,queries=3"]}
    samples = run(**matrix, attacks=[greedy]).samples()
    assert samples.violation.tolist() == ["queries: 4, over 3", ""]
    assert samples.success.tolist() == [False, True]


@pytest.mark.parametrize("attack", ["simba", "si-adv-query:surrogate=pointnet", "nudge-evolution"])
@pytest.mark.parametrize("queries", [1, 2, 7, 250])
def test_the_query_attacks_keep_to_the_limit(attack, queries):
    matrix = {"dataset": blobs([0.4, -0.4], [1, 0]), "victims": [SignOfX()]}
    samples = run(**matrix, attacks=[attack], threats=[f"linf=0.01,queries={queries}"]).samples()
    assert samples.violation.tolist() == ["", ""]
    assert samples.forward_passes.between(1, queries).all()
    assert samples.backward_passes.sum() == 0


def test_a_black_box_attack_may_not_bring_the_victim_as_its_surrogate():
    attack = "si-adv-query:surrogate=pointnet"
    matrix = {"dataset": "shapes:per_class=1", "limit": 1, "victims": ["pointnet:shuffle=true"]}
    assert "no black box" in run(**matrix, attacks=[attack]).table().reason[0]


def test_asking_for_a_withheld_gradient_fails_by_name():
    @robench.about(access="scores")
    def climber(model, batch, threat):
        return robench.toolkit.ascend(model, batch, threat, steps=1, step_size=1)

    assert run(attacks=[climber]).failures == [
        "attack climber: it declares access='scores', but asked for a gradient"
    ]


def test_nameless_logits_are_not_matched_to_another_number_of_classes():
    with pytest.raises(RobenchError, match="2 logits for the 1 classes of eastern"):
        run(dataset=EASTERN)
