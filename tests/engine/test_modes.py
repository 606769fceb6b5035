"""Transfer and adaptive mode."""

import numpy as np
import pandas as pd
import pytest
import torch

import robench
from robench import RobenchError
from tests.toys import SignOfX, blobs, push, run, ten_blobs


class Mirrored(torch.nn.Module):
    """SignOfX, with its classes in the other order."""

    classes = ("right", "left")

    def forward(self, points):
        score = 20 * points[..., 0].mean(1)
        return torch.stack([score, -score], 1)


class SignOfY(torch.nn.Module):
    def forward(self, points):
        score = points[..., 1].mean(1)
        return torch.stack([-score, score], 1)


def test_transfer_makes_clouds_on_the_surrogate_and_judges_them_on_the_victim():
    results = run(attacks=["pgd:random_start=false"], surrogates=[Mirrored(), SignOfY()])
    table = results.table().set_index("surrogate")
    assert table.success_rate.to_dict() == {"Mirrored": 0.5, "SignOfY": 0}
    assert set(table["mode"]) == {"transfer"}
    assert "| attack | surrogate | SignOfX |" in results.render("md")
    assert "| SignOfY | 0.0% (0-32) |" in results.render("md").replace("\\", "")


def test_transfer_reuses_the_clouds_of_an_unaware_run(tmp_path, capsys):
    def loud(model, batch, threat):
        print("attacking")
        return push(model, batch, threat)

    run(attacks=[loud], out=tmp_path)
    results = run(attacks=[loud], victims=[Mirrored()], surrogates=[SignOfX()], out=tmp_path)
    assert capsys.readouterr().out.count("attacking") == 1
    assert results.table().success_rate[0] == 0.5
    assert robench.load(tmp_path).table()["mode"].tolist() == ["unaware", "transfer"]


def test_a_run_has_one_mode():
    with pytest.raises(RobenchError, match="one mode"):
        run(adaptive=True, surrogates=[SignOfX()])


def turn_y_into_x(points):
    return points[..., [1, 0, 2]]


def rounded(points):
    return (points * 50).round() / 50


def voxels(points):
    """A gradient leaks through the corner, and says nothing of the other points."""
    corner = points.amin(1, keepdim=True)
    return ((points - corner) * 50).round() / 50 + corner


def through_numpy(points):
    return points.numpy()[:, ::-1].copy()


def vote(points, model):
    votes = model(torch.cat([points, points * 1.01])).argmax(1)
    return torch.nn.functional.one_hot(votes, 2).float().view(2, -1, 2).sum(0)


def test_an_adaptive_attack_follows_the_defense():
    data = ten_blobs()
    data.points[:] = data.points[..., [1, 0, 2]]
    matrix = {"dataset": data, "attacks": ["ifgm:steps=3"], "defenses": [turn_y_into_x]}
    assert run(**matrix).table().success_rate[0] == 0
    row = run(**matrix, adaptive=True).table().iloc[0]
    assert (row.success_rate, row.gradient, row["mode"]) == (0.5, "exact", "adaptive")


def test_a_gradient_that_only_leaks_is_not_taken_for_exact():
    class Spread(torch.nn.Module):
        def forward(self, points):
            score = 20 * (points[..., 0].std(1) - 0.15)
            return torch.stack([-score, score], 1)

    matrix = {"dataset": blobs([0.0] * 4, [1] * 4, size=256), "victims": [Spread()]}
    results = run(**matrix, attacks=["ifgm:steps=3"], defenses=[voxels, "sor"], adaptive=True)
    assert results.table()[["gradient", "success_rate"]].values.tolist() == [
        ["bpda", 1],
        ["exact", 1],
    ]


@pytest.mark.parametrize("order", [1, -1], ids=["in order", "reordered"])
def test_bpda_follows_a_turn_that_is_made_in_numpy(order):
    def half_turn(points):
        return points.numpy()[:, ::order] * np.float32([-1, -1, 1])

    data = ten_blobs()
    data.points[..., 0] *= -1
    row = run(dataset=data, attacks=["fgm"], defenses=[half_turn], adaptive=True).table().iloc[0]
    assert (row.success_rate, row.gradient) == (0.5, "bpda")


@pytest.mark.parametrize("defense", [rounded, through_numpy, vote])
def test_a_defense_that_hides_its_gradient_gets_bpda(defense):
    results = run(attacks=["ifgm:steps=3"], defenses=[defense], adaptive=True)
    row = results.table().iloc[0]
    assert (row.success_rate, row.gradient) == (0.5, "bpda")
    assert "by BPDA" in results.render()


def test_a_random_pipeline_is_averaged_over_counted_draws_and_the_bare_victim_is_not():
    def noisy(points, draws):
        return points + draws.normal(1, 3)

    def measure(model, batch, threat):
        def deviation(each):
            return torch.stack([each(batch.points)[:, 1] for _ in range(50)]).std(0).mean()

        assert (model.repeats, model.bare.repeats, model.bare.is_random) == (4, 1, False)
        assert deviation(model.bare) < 1e-5
        assert float(deviation(model.averaged(1))) == pytest.approx(20, rel=0.2)
        assert float(deviation(model)) == pytest.approx(10, rel=0.2)
        return batch.points

    results = run(attacks=[measure], defenses=[noisy], adaptive=True, draws=4, limit=3)
    assert results.table().forward_passes[0] == 50 * (1 + 1 + 4)


def test_stopping_early_saves_passes_and_changes_no_verdict():
    unaware, adaptive = (run(attacks=["ifgm:steps=9"], adaptive=a).samples() for a in (False, True))
    pd.testing.assert_series_equal(unaware.success, adaptive.success)
    assert set(unaware.forward_passes) == {10}
    # The wrong ones stop at once, and a move of 0.05 takes five steps of 0.1 / 9.
    assert sorted(adaptive.forward_passes) == [1, 1, 6, 6, 6, 6, 10, 10, 10, 10]


@pytest.mark.parametrize(
    "choices", [{"threats": ["unbounded"]}, {"defenses": ["srs"], "draws": 1}, {"adaptive": False}]
)
def test_no_attack_stops_early_unless_it_faces_its_own_judge_under_a_budget(choices):
    samples = run(**{"attacks": ["ifgm:steps=9"], "adaptive": True} | choices).samples()
    assert samples.forward_passes.min() >= 9


def test_a_success_outside_the_threat_stops_nothing():
    @robench.about(stops_early=True)
    def peek(model, batch, threat):
        model(push(model, batch, threat, by=0.5))
        return batch.points

    assert run(attacks=[peek], adaptive=True).table().success_rate[0] == 0


def test_a_trace_has_each_pass_and_each_moved_points_worth(tmp_path):
    def two_points(model, batch, threat):
        points = batch.points.clone()
        model(points)
        points[:, 3, 0] -= 0.08
        points[:, 5, 1] += 0.06
        model(points)
        return points

    (cell,) = run(dataset=blobs([0.01], [1]), attacks=[two_points], trace=True, out=tmp_path)._cells
    before, after = (1 / (1 + np.exp(-40 * x)) for x in (0.01, 0.01 - 0.08 / 16))
    assert cell.attacked["trace.l2"][0] == pytest.approx([0, 0.1])
    assert cell.attacked["trace.probabilities"][0, :, 1] == pytest.approx([before, after])
    assert cell.attacked["trace.contribution"][0] == pytest.approx(
        (before - after) * (np.arange(16) == 3), abs=1e-6
    )
    assert cell.columns["forward_passes"].tolist() == [2]
