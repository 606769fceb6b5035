import numpy as np
import pandas as pd
import pytest
import torch

import robench
from robench.base.verdicts import majority
from tests.toys import FirstPoints, SignOfX, blobs, push, run, verdicts


def test_the_rates_of_ten_samples_worked_out_by_hand():
    results = run()
    row = results.table().iloc[0]
    assert (row.clean_accuracy, row.robust_accuracy, row.success_rate) == (0.8, 0.4, 0.5)
    assert (row.error_rate, row.samples, row.violations) == (0.6, 10, 0)
    assert row.median_l2 == pytest.approx(0.1 * 16**0.5)
    assert (row.median_linf, row.median_moved) == (pytest.approx(0.1), 16)
    line = next(line for line in str(results).splitlines() if "push" in line)
    assert [word for word in line.split() if "%" in word] == ["80.0%", "40.0%", "50.0%"]


def test_an_attack_that_mends_a_wrong_answer_does_not_make_it_robust():
    row = run(dataset=blobs([-0.05], [1]), attacks=[robench.use(push, by=-0.1)]).table().iloc[0]
    assert (row.clean_accuracy, row.robust_accuracy, row.error_rate) == (0, 0, 0)
    assert np.isnan(row.success_rate)


def over_budget(model, batch, threat):
    return push(model, batch, threat, by=0.101)


def not_finite(model, batch, threat):
    return batch.points * torch.nan


def wrong_shape(model, batch, threat):
    return push(model, batch, threat).mT


def edits_its_input(model, batch, threat):
    batch.points.copy_(push(model, batch, threat, by=0.9))
    batch.labels.copy_(1 - batch.labels)
    model._clean.copy_(batch.points)
    return batch.points


def widens_the_threat(model, batch, threat):
    object.__setattr__(threat, "linf", 9.0)
    return push(model, batch, threat, by=0.9)


def edits_the_victim(model, batch, threat):
    called = []
    with torch.nn.modules.module.register_module_forward_pre_hook(lambda m, _: called.append(m)):
        model(batch.points)
    network = called[0]
    network.gain.data.neg_()
    network.train()
    network.register_forward_hook(lambda *call: -call[2])
    return batch.points + 1e-3


def flips_switches(model, batch, threat):
    torch.set_grad_enabled(False)
    torch.set_default_dtype(torch.float64)
    torch.set_autocast_enabled("cpu", True)
    torch.manual_seed(99)
    return batch.points + 1e-3


@pytest.mark.parametrize(
    ("cheat", "violations"),
    [
        (over_budget, 10),
        (not_finite, 10),
        (wrong_shape, 10),
        (edits_its_input, 10),
        (widens_the_threat, 10),
        (edits_the_victim, 0),
        (flips_switches, 0),
    ],
)
def test_a_cheat_gains_nothing_and_spoils_no_other_cell(cheat, violations):
    network = SignOfX()
    matrix = {"defenses": ["none", "srs"], "victims": [network], "batch_size": 4}
    results = run(attacks=[cheat, "pgd:steps=5"], **matrix)
    cheated = results.only(attack=cheat.__name__, defense="none").table().iloc[0]
    assert (cheated.status, cheated.violations) == ("failed" if violations else "ok", violations)
    assert results.only(attack=cheat.__name__, defense="none").samples().robust.mean() == 0.8
    alone = run(attacks=["pgd:steps=5"], **matrix)
    pd.testing.assert_frame_equal(verdicts(results.only(attack="pgd:steps=5")), verdicts(alone))
    assert ("violations" in str(results)) == bool(violations)
    assert network.gain == 20 and network.training and network.gain.requires_grad
    assert torch.is_grad_enabled() and torch.get_default_dtype() == torch.float32
    assert not torch.is_autocast_enabled("cpu")


def test_a_defense_or_victim_that_edits_its_input_spoils_no_other_cell():
    def wipes(points):
        return points.zero_()

    class Recentres(SignOfX):
        def forward(self, points):
            logits = super().forward(points)
            points.detach().zero_()
            return logits

    results = run(victims=[Recentres()], defenses=[wipes, "none"])
    assert results.only(defense="none").table().robust_accuracy.tolist() == [0.4]


@pytest.mark.parametrize("threat", ["l2=0", "linf=0", "moved=0", "chamfer=0,hausdorff=0"])
@pytest.mark.slow
def test_a_zero_budget_leaves_the_clean_accuracy(threat):
    table = run(
        victims=[SignOfX(), FirstPoints()],
        attacks=["pgd:steps=2", "random", "l3a:steps=3", "nudge:steps=2,scouting=1", "gp:steps=2"],
        defenses=["none", "srs"],
        threats=[threat],
    ).table()
    assert (table.robust_accuracy == table.clean_accuracy).all()
    assert (table.violations == 0).all()


def test_passes_are_counted_for_each_sample():
    def counted(model, batch, threat):
        model(batch.points)
        right = batch.labels == 1
        points = batch.points[right].requires_grad_()
        logits = model[right](points)
        for _ in range(2):
            logits.sum().backward(retain_graph=True)
        model(batch.points[~right][:1] + 0.001)  # Not narrowed: recognised by its points.
        model[[0, 0, 0]](batch.points[[0, 0, 0]])
        return batch.points

    data = blobs([0.3, -0.3, 0.2, -0.2], [1, 0, 1, 0])
    samples = run(dataset=data, attacks=[counted], ids=["0", "1", "2", "3"]).samples()
    assert samples.forward_passes.tolist() == [5, 2, 2, 1]
    assert samples.backward_passes.tolist() == [2, 0, 2, 0]


def test_an_attack_gets_only_the_access_that_it_declares(tmp_path):
    def peeking(access):
        @robench.about(access=access)
        def peek(model, batch, threat):
            logits = model(batch.points.requires_grad_())
            assert not logits.requires_grad
            assert (set(logits.flatten().tolist()) == {0, 1}) == (access == "labels")
            return batch.points

        return robench.use(peek, name=access)

    table = run(attacks=[peeking("scores"), peeking("labels"), peeking("none")]).table()
    assert table.status.tolist() == ["ok", "ok", "failed"]
    assert "access='none'" in table.reason[2]


def test_targets_are_wrong_classes_and_normals_are_estimated():
    def checks(model, batch, threat):
        assert (batch.targets == 1 - batch.labels).all()
        assert (batch[1:].normals[..., 2].abs() > 0.999).all()
        return batch.points

    flat = blobs([0.3, -0.3, 0.1], [1, 0, 1], size=40)
    flat.points[..., 2] = 0.25
    assert run(dataset=flat, attacks=[checks]).failures == []


def test_a_victim_that_depends_on_order_is_shuffled_unless_told_not_to():
    fixed = robench.use(FirstPoints(), shuffle=False)
    table = run(victims=[SignOfX(), FirstPoints(), fixed], defenses=["none", "srs"]).table()
    assert table.victim.tolist()[::2] == ["SignOfX", "FirstPoints", "FirstPoints:shuffle=false"]
    assert table.shuffle.tolist() == [False, False, True, True, False, False]
    assert table.draws.tolist() == [1, 5, 5, 5, 1, 5]


def test_the_attacks_own_calls_are_shuffled_too():
    def asks_twice(model, batch, threat):
        assert model[:2].is_random and not torch.equal(model(batch.points), model(batch.points))
        return batch.points

    assert run(victims=[FirstPoints()], attacks=[asks_twice]).failures == []


@pytest.mark.slow
def test_a_random_pipeline_is_judged_by_the_majority_of_independent_draws():
    def coin(points):
        # It draws once for its whole batch, from the global generator, and declares nothing.
        return points if torch.rand(()) < 0.7 else -points

    def barely(model, batch, threat):
        return batch.points + 1e-4

    data = blobs([0.3] * 400, [1] * 400, size=4)
    row = run(dataset=data, defenses=[coin], attacks=[barely], batch_size=400).table().iloc[0]
    three_of_five = 10 * 0.7**3 * 0.3**2 + 5 * 0.7**4 * 0.3 + 0.7**5
    assert row.draws == 5
    assert row.clean_accuracy == pytest.approx(three_of_five, abs=0.05)
    assert row.mean_draw_accuracy == pytest.approx(0.7, abs=0.03)
    # The attacked cloud meets the clean one's draws, so luck alone flips nothing.
    assert row.success_rate == 0


def test_the_majority_is_more_than_half():
    votes = np.array([[1, 1, 0, 2], [1, 1, 1, 2], [0, 2, 2, 1], [-1, -1, -1, 1]])
    assert majority(votes, np.ones(4, int)).tolist() == [0, 1, 2, -1]


@pytest.mark.slow
def test_batch_size_changes_no_draw_and_no_judgement():
    rng = np.random.default_rng(0)
    matrix = {
        "dataset": blobs(rng.uniform(-0.1, 0.1, 40), rng.integers(2, size=40)),
        "victims": [FirstPoints()],
        "attacks": ["random", "pgd:steps=3"],
        "defenses": ["srs", "sor"],
    }
    one, many = (verdicts(run(**matrix, batch_size=size)) for size in (1, 32))
    pd.testing.assert_frame_equal(one, many, rtol=1e-12)
    assert not verdicts(run(**matrix, seed=1)).prediction.equals(one.prediction)


def test_padding_never_reaches_the_victim():
    class CountsPoints(torch.nn.Module):
        def forward(self, points):
            odd = points.new_full((len(points),), points.shape[1] % 2)
            return torch.stack([1 - odd, odd], 1)

    def drops(model, batch, threat):
        ragged = [cloud[int(name) :] for name, cloud in zip(batch.ids, batch.points, strict=True)]
        assert model(ragged).argmax(1).tolist() == [int(name) % 2 for name in batch.ids]
        return ragged

    results = run(victims=[CountsPoints()], attacks=[drops], threats=["dropped=9"])
    assert verdicts(results).prediction.tolist() == [0, 1] * 5


def test_a_defense_may_wrap_the_model_or_leave_no_points():
    def mirror_vote(points, model):
        return model(torch.cat([points, points * 0.5])).view(2, -1, 2).sum(0).flip(1)

    def empty(points):
        return points[:, :0]

    assert run(defenses=[mirror_vote, empty]).table().clean_accuracy.tolist() == [0.2, 0]


def test_labels_are_matched_to_the_victims_classes_by_name():
    network = SignOfX()
    network.classes = ("right", "left")
    assert run(victims=[network]).table().clean_accuracy[0] == 0.2
    network.classes = ("lefts", "right")
    with pytest.raises(robench.RobenchError, match="no class 'left'"):
        run(victims=[network])


def test_an_attack_that_cannot_work_under_a_threat_says_why_before_the_run(capsys):
    @robench.about(refuses=lambda threat, options: f"needs {options['n']} points")
    def picky(model, batch, threat, *, n=3):
        raise AssertionError

    results = run(attacks=["pgd", picky, "random"], threats=["dropped=3"])
    assert results.table().status.tolist() == ["not applicable", "not applicable", "ok"]
    assert results.failures == []
    assert "n/a: picky: needs 3 points" in str(results)
    assert "pgd is not applicable under dropped=3: it moves points" in capsys.readouterr().err


def test_a_failing_component_fails_its_own_cells_only(capsys):
    def broken_attack(model, batch, threat):
        return 1 / 0

    def broken_defense(points):
        return "clouds"

    def broken_victim():
        raise SystemExit(3)

    results = run(
        victims=[broken_victim, SignOfX()],
        attacks=[broken_attack, push],
        defenses=[broken_defense, "none"],
    )
    assert results.table().status.tolist() == ["failed"] * 7 + ["ok"]
    assert results.table().robust_accuracy[7] == 0.4
    assert len(results.failures) == 3
    assert "return 1 / 0" in capsys.readouterr().err
