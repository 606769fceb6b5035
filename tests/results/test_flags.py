"""Each flag is raised by the fault that it names, and not without it."""

import pytest
import torch

import robench
from robench import checkpoints
from tests.toys import FirstPoints, SignOfX, blobs, push, run

blind_push = robench.about(access="none")(lambda *given: push(*given))


def flags(attack="ifgm:steps=3", **choices):
    choices.setdefault("attacks", [attack])
    return set(run(**choices).only(attack=attack).table()["flags"][0].split())


class Rounding(SignOfX):
    def forward(self, points):
        return super().forward((points * 1000).round() / 1000)


class Detached(SignOfX):
    def forward(self, points):
        return super().forward(points.detach())


class Undefined(SignOfX):
    def forward(self, points):
        return super().forward(points + (points - points).sqrt())


def rounded(points):
    return (points * 50).round() / 50


@pytest.mark.parametrize("adaptive", [False, True])
@pytest.mark.slow
def test_a_sound_run_has_no_flag(adaptive):
    attacks = ["ifgm:steps=3", "xiang:rounds=1,steps=20", "random"]
    matrix = {"attacks": attacks, "defenses": ["none", "sor"], "threats": ["linf=0.1", "unbounded"]}
    assert set(run(**matrix, adaptive=adaptive).table()["flags"]) == {""}


@pytest.mark.parametrize("network", [Rounding, Detached, Undefined])
def test_a_victim_without_a_gradient(network):
    assert flags(victims=[network()]) == {"no-gradient"}
    assert flags(victims=[network()], threats=["unbounded"]) == {"no-gradient", "unbounded-fails"}
    assert "beaten" in flags(victims=[network()], attacks=["ifgm:steps=3", blind_push])


def test_a_transferred_attack_that_wins_flags_the_white_box_one(tmp_path):
    matrix = {"victims": [Rounding()], "attacks": ["fgm"], "out": tmp_path}
    run(**matrix)
    run(**matrix, surrogates=[SignOfX()])
    assert robench.load(tmp_path).table()["flags"].tolist() == ["no-gradient beaten", ""]


def test_a_defense_that_only_hides_gradients_is_flagged_and_then_broken():
    unaware, adaptive = (
        run(attacks=["fgm"], defenses=[rounded], adaptive=a) for a in (False, True)
    )
    assert "flag hidden-gradient (SignOfX)" in unaware.render()
    assert adaptive.table()[["flags", "success_rate"]].values.tolist() == [["", 0.5]]


def test_a_random_pipeline():
    data = blobs([0.6, -0.6], [1, 0])
    assert flags(dataset=data, victims=[FirstPoints()]) == {"random"}
    assert flags(dataset=data, victims=[FirstPoints()], adaptive=True) == set()


def test_probabilities():
    assert flags(victims=[lambda: torch.nn.Sequential(SignOfX(), torch.nn.Softmax(1))]) >= {
        "probabilities"
    }


@pytest.mark.parametrize(
    ("right", "card", "low"), [(24, 100, True), (24, 70, False), (24, None, False), (8, None, True)]
)
def test_clean_accuracy_far_under_the_cards(tmp_path, right, card, low):
    network = SignOfX()
    training = {"accuracy": {"right": card, "samples": 100}} if card else None
    checkpoints.save(tmp_path / "a.safetensors", network, training=training)
    checkpoints.load(tmp_path / "a.safetensors").restore(network)
    data = blobs([0.3] * 40, [1] * right + [0] * (40 - right))
    assert ("low-accuracy" in flags(dataset=data, victims=[network])) == low
    assert robench.checkpoints.shipped("pointnet").accuracy == 2177 / 2468


def test_an_attack_that_is_weaker_when_adaptive(tmp_path):
    def shy(model, batch, threat):
        return push(model, batch, threat, by=0.1 if model.bare is model else 0.0)

    for adaptive in (False, True):
        run(attacks=[shy], adaptive=adaptive, out=tmp_path)
    assert robench.load(tmp_path).table()["flags"].tolist() == ["", "adaptive-weaker"]


def test_a_surrogate_with_its_classes_in_another_order():
    class Swapped(SignOfX):
        def forward(self, points):
            return -super().forward(points)

    assert flags(surrogates=[Swapped()]) == {"blind-surrogate"}
