"""Each check fails for a component with that fault, and says why."""

import itertools

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from torch import nn

import robench
from robench.cli import main
from robench.plugin_dev.checks import CHECKS, run_check, trial_of
from robench.plugin_dev.toys import toy_dataset
from robench.plugin_dev.trials import CheckFailedError, NotCheckedError

VALID, SEED, BATCH, INPUT, LENGTH, DEGENERATE = CHECKS["defense"]


def unseeded(points):
    return points + 1e-3 * np.random.default_rng().random()


def in_place(points):
    return points.mul_(0.999)


# Faults of a function from clouds to clouds, out of which each kind's faulty component is made.
FAULTS = {
    VALID: (lambda points: points * torch.nan + torch.inf, "NaN or infinite"),
    SEED: (unseeded, "two runs with one seed differ"),
    BATCH: (lambda points: points + 0.1 * len(points), "alone and in a batch"),
    INPUT: (in_place, "wrote to the points"),
    LENGTH: (lambda points: points.view(-1, 1024, 3), "(?s)clouds of 907 points.*test_checks.py"),
    DEGENERATE: (lambda points: points / points.std(1, keepdim=True), "a single spot"),
}


class Network(nn.Module):
    def __init__(self, change):
        super().__init__()
        self.change = change

    def forward(self, points):
        return self.change(points).square().mean(1)


def component(kind, change):
    def metric(clean, attacked, verdicts):
        return change(clean).nan_to_num(torch.inf, torch.inf).square().sum((1, 2))

    return {
        "attack": lambda model, batch, threat: change(batch.points),
        "defense": lambda points: change(points),
        "metric": metric,
        "ranking": lambda model, batch: change(batch.points)[..., 2],
        "victim": lambda: Network(change),
    }[kind]


def check(kind, title, subject):
    run_check(trial_of(subject, kind), title)


def data_of(change):
    toy = toy_dataset()
    return lambda: robench.Dataset("changed", change(toy.points), toy.labels)


def over_budget(model, batch, threat):
    return batch.points + 1.02 * (threat.project(batch.points, batch.points + 1) - batch.points)


def crashes_under_linf(model, batch, threat):
    return batch.points + 0 * threat.l2


@robench.about(access="scores")
def asks_too_often(model, batch, threat):
    for _ in range(4):
        model(batch.points)
    return batch.points


OWN_FAULTS = [
    ("attack", "budget kept", asks_too_often, "queries: 4, over 3"),
    ("attack", "target heeded", robench.about(targeted=True)(lambda m, b, t: b.points), "Aim"),
    ("attack", "budget kept", robench.about(changes="moves")(over_budget), "linf: 0.0051"),
    ("attack", "budget kept", crashes_under_linf, "(?s)TypeError.*in crashes_under_linf"),
    ("attack", VALID, lambda model, batch, threat: batch.points.mT, r"shape \[3, 3, 1024\]"),
    ("attack", BATCH, component("attack", lambda x: x + 1e-4 * torch.rand_like(x)), "draws"),
    ("defense", DEGENERATE, lambda x: robench.Clouds(x, x.norm(dim=2) > 0), "sample 0 no points"),
    ("defense", DEGENERATE, lambda x: x + 0 * x.topk(20, dim=1)[0][:, :1], "clouds of 8 points"),
    ("defense", VALID, lambda points, model: model(points).argmax(1), "expected logits"),
    ("metric", VALID, lambda clean, attacked, verdicts: clean.mean(), r"shape \[\], not \[3\]"),
    ("metric", VALID, robench.about(summary="rate")(component("metric", abs)), "0, 1 or NaN"),
    ("metric", "padding ignored", lambda _, attacked, __: attacked.points.sum((1, 2)), "its mask"),
    ("victim", "gradient", component("victim", torch.Tensor.detach), "only seem robust"),
    ("victim", "gradient", component("victim", torch.round), "only seem robust"),
    ("dataset", "same data at each load", data_of(unseeded), "two loads differ"),
    ("dataset", "in the unit sphere", data_of(lambda points: 1000 * points), r"radius 1e\+03"),
]
CASES = OWN_FAULTS + [
    (kind, title, component(kind, change), message)
    for kind, (title, (change, message)) in itertools.product(CHECKS, FAULTS.items())
    if kind != "dataset"
]


def test_every_check_has_a_faulty_component():
    every = {(kind, title) for kind in CHECKS for title in CHECKS[kind]}
    assert {case[:2] for case in CASES} == every


@pytest.mark.parametrize(("kind", "title", "faulty", "message"), CASES)
def test_the_check_fails(kind, title, faulty, message):
    with pytest.raises(CheckFailedError, match=message):
        check(kind, title, faulty)


def test_an_attack_is_tried_under_a_threat_that_it_accepts():
    @robench.about(changes="drops")
    def drop(model, batch, threat):
        return in_place(batch.points)[:, threat.dropped :]

    with pytest.raises(CheckFailedError, match="wrote to"):
        check("attack", INPUT, drop)


def test_a_victim_that_samples_at_random_is_not_held_to_its_batch():
    with pytest.raises(NotCheckedError):
        check("victim", BATCH, component("victim", lambda x: x + torch.rand_like(x)))


def test_the_command_prints_each_verdict_and_fails(tmp_path):
    (file := tmp_path / "mine.py").write_text(
        "import robench\n"
        "def shrink(points, *, by: float = 1):\n    return points.mul_(by)\n"
        "@robench.hookimpl\ndef robench_defenses():\n    return {'shrink': shrink}\n"
    )
    result = CliRunner().invoke(main, ["--plugin", str(file), "plugin", "check", "shrink:by=0.5"])
    verdicts = [line.split()[0] for line in result.stdout.splitlines() if line[0] != " "]
    assert (result.exit_code, verdicts) == (1, ["ok", "ok", "ok", "FAILED", "ok", "ok"])


def test_an_unknown_name_gets_a_hint():
    result = CliRunner().invoke(main, ["plugin", "check", "pgdd"])
    assert result.exit_code == 2 and "did you mean 'pgd'" in result.stderr
