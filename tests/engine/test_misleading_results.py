"""Figures that would mislead are withheld, corrected or flagged."""

import pandas as pd
import pytest
import torch

import robench
from tests import toys


def forgets_to_return(model, batch, threat):
    toys.push(model, batch, threat)


def ignores_the_budget(model, batch, threat):
    return toys.push(model, batch, threat, by=0.5)


def skips_the_misclassified(model, batch, threat):
    wrong = model(batch.points).argmax(1) != batch.labels
    return torch.where(wrong[:, None, None], batch.points, ignores_the_budget(model, batch, threat))


@pytest.mark.parametrize("attack", [forgets_to_return, ignores_the_budget, skips_the_misclassified])
def test_an_attack_without_one_valid_attempt_has_failed(attack, tmp_path):
    results = toys.run(attacks=[attack], out=tmp_path / "run")
    row = results.table().iloc[0]
    assert row.status == "failed" and pd.isna(row.robust_accuracy) and pd.isna(row["rank"])
    assert results.failures == [row.reason] and "only violations" in row.reason
    assert row.violations == (results.samples().violation != "").sum() >= 8
    assert results.defenses().empty
    with pytest.raises(robench.RobenchError, match="no finished cell"):
        robench.submit(tmp_path / "run", name="lab", to=tmp_path / "board")


def test_many_violations_are_flagged():
    def overshoots_on_the_left(model, batch, threat):
        return toys.push(model, batch, threat, by=0.1 + 0.1 * (batch.labels[:, None] == 0))

    row = toys.run(attacks=[overshoots_on_the_left]).table().iloc[0]
    assert (row.status, row["flags"], row.violations) == ("ok", "violations", 5)


class OnItsSide(toys.SignOfX):
    def forward(self, points):
        return super().forward(-points)


def mirror(points):
    return -points


def flags(victim, defenses):
    data = toys.blobs([0.3, -0.3] * 10, [1, 0] * 10)
    table = toys.run(dataset=data, victims=[victim], defenses=defenses).table()
    return ["low-accuracy" in each for each in table["flags"]]


def test_low_accuracy_is_flagged_behind_a_defense_too():
    assert flags(OnItsSide(), ["sor"]) == [True]
    assert flags(toys.SignOfX(), ["sor"]) == [False]


def test_a_defense_that_costs_the_accuracy_does_not_put_the_victim_in_doubt():
    assert flags(toys.SignOfX(), ["none", mirror]) == [False, False]


class UsesBatchStatistics(toys.SignOfX):
    """On a batch of one, it is `SignOfX`."""

    def __init__(self, noise):
        super().__init__()
        self.noise = noise

    def forward(self, points):
        others = points.sum(0, keepdim=True) - points
        return super().forward(points - 3 * others + self.noise * torch.rand_like(points))


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_a_network_that_mixes_its_batch_is_flagged_and_attacked_as_it_is_judged(noise):
    row = toys.run(victims=[UsesBatchStatistics(noise)], attacks=["fgm"]).table().iloc[0]
    assert "batch-dependent" in row["flags"]
    assert (row.clean_accuracy, row.robust_accuracy) == (0.8, 0.4)


def test_a_random_network_is_not_taken_to_mix_its_batch():
    class Noisy(toys.SignOfX):
        def forward(self, points):
            return super().forward(points + 0.01 * torch.randn_like(points))

    assert "batch-dependent" not in toys.run(victims=[Noisy()]).table()["flags"].item()


def test_a_row_says_which_frames_it_was_measured_in():
    victim = robench.use(toys.SignOfX(), up="y", scale=2)
    row = toys.run(victims=[victim]).table().iloc[0]
    assert row.victim_frame.startswith("y up") and row.victim_frame.endswith("scale 2")
    assert row.dataset_frame == "z up"


def test_an_option_in_the_text_and_in_python_is_not_silently_replaced():
    with pytest.raises(robench.RobenchError, match="'steps' is given twice"):
        toys.run(attacks=[robench.use("pgd:steps=1", steps=2)])
