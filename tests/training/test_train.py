import json
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from filelock import FileLock
from safetensors import safe_open
from torch import nn
from torch.testing import assert_close

import robench
from robench import RobenchError, checkpoints
from robench.cli import main
from robench.training import augmentation
from robench.training.loop import Trainer
from robench.training.recipe import Recipe
from robench.training.victim import VictimTrainer

CLASSES = ("low", "high")


def heights(count=40, seed=0, classes=CLASSES, flip=False):
    """Blobs below and above z = 0, which no augmentation mixes up."""
    labels = np.arange(count) % 2
    points = np.random.default_rng(seed).uniform(-0.2, 0.2, (count, 24, 3))
    points[..., 2] += labels[:, None] - 0.5
    return robench.Dataset("heights", points, 1 - labels if flip else labels, classes=classes)


class Pooled(nn.Module):
    def __init__(self, count=2):
        super().__init__()
        self.norm, self.dropout, self.last = nn.BatchNorm1d(3), nn.Dropout(0.1), nn.Linear(3, count)

    def forward(self, points):
        return self.last(self.dropout(self.norm(points.mean(1))))


def pooled(classes=()):
    return Pooled(len(classes))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "mine.safetensors"


@pytest.fixture
def train(out):
    usual = {"victim": pooled, "dataset": heights(), "out": out, "epochs": 4, "batch_size": 8}
    return lambda **choices: robench.train(**usual | {"lr": 0.2, "progress": False} | choices)


def interrupt(train, monkeypatch, at):
    step = Trainer._step

    def stop(self, number, optimiser):
        if number == at:
            raise KeyboardInterrupt
        return step(self, number, optimiser)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_step", stop)
        train()


def test_it_learns_and_tests_by_class_name(train, out):
    test = heights(10, seed=1, classes=CLASSES[::-1], flip=True)
    trained = train(test=test)
    checkpoint, network = checkpoints.load(out), Pooled().eval()
    checkpoint.restore(network)
    assert network(torch.from_numpy(test.points)).argmax(1).tolist() == [0, 1] * 5
    assert (trained.accuracy, checkpoint.classes, checkpoint.training) == (1, CLASSES, trained.card)
    assert trained.card["dataset"]["fingerprint"] == heights().fingerprint
    assert trained.card["accuracy"]["dataset"]["fingerprint"] == test.fingerprint
    assert list(out.parent.iterdir()) == [out]


def test_what_is_held_out_is_never_trained_on(train):
    seen = set()

    class Watched(Pooled):
        def training_loss(self, points, labels):
            """Watched."""
            seen.update(labels.tolist())
            return nn.functional.cross_entropy(self(points), labels)

    each_its_own = robench.Dataset("unique", heights().points, np.arange(40))
    card = train(victim=Watched(40), dataset=each_its_own).card
    assert (len(seen), card["accuracy"]["samples"], card["accuracy"]["held_out"]) == (36, 4, True)
    assert card["recipe"]["loss"] == "Watched."


def test_a_module_is_copied_and_its_frozen_part_stays(train):
    network = Pooled()
    network.last.requires_grad_(False)
    trained = train(victim=network).network
    assert torch.equal(trained.last.weight, network.last.weight)
    assert network.norm.weight.tolist() == [1, 1, 1] != trained.norm.weight.tolist()


def test_statistics_come_from_whole_clouds(train):
    # The mean x of 24 points, shifted, varies by 0.004; that of one point by 0.017.
    network = train(points=1, epochs=1, batch_size=100, dataset=heights(400)).network
    assert network.norm.running_var[0] == pytest.approx(0.004, rel=0.25)
    assert network.norm.momentum == 0.1


@pytest.mark.parametrize(("count", "batch_size"), [(9, 8), (3, 2), (2, 48)])
def test_no_batch_has_one_sample(train, count, batch_size):
    sizes = []

    class Watched(Pooled):
        def training_loss(self, points, labels):
            sizes.append(len(points))
            return nn.functional.cross_entropy(self(points), labels)

    data = {"dataset": heights(count), "test": heights(1)}
    train(victim=Watched(), **data, batch_size=batch_size, epochs=1)
    assert min(sizes) > 1
    assert sum(sizes) == count


def test_data_without_class_names(train, out):
    trained = train(victim="pointnet", dataset=heights(classes=()), epochs=1, lr=1e-3)
    victim = robench.victim("pointnet", weights=out)
    assert victim.classes == trained.network.classes == ()
    assert victim(torch.zeros(1, 5, 3)).shape == (1, 2)


def test_a_run_resumes_within_an_epoch(train, out, monkeypatch):
    monkeypatch.setattr("robench.training.loop._SECONDS_BETWEEN_SAVES", -1)
    unbroken = train().network.state_dict()
    interrupt(lambda: train(force=True), monkeypatch, at=7)
    taken, step = [], Trainer._step
    monkeypatch.setattr(Trainer, "_step", lambda self, n, o: taken.append(n) or step(self, n, o))
    assert_close(train(force=True).network.state_dict(), unbroken, rtol=0, atol=0)
    assert taken == list(range(7, 20))


KILLER = """
import os, signal
from robench.cli import main
from robench.training.loop import Trainer
step = Trainer._step
kill = lambda: os.kill(os.getpid(), signal.SIGKILL)
Trainer._step = lambda self, n, optimiser: kill() if n == 3 else step(self, n, optimiser)
main()
"""


@pytest.mark.slow
def test_the_command_survives_a_kill(tmp_path):
    words = "train -v pointnet -d shapes:per_class=1,points=300 --epochs 2 --batch-size 8 --out"
    broken, whole = ([*words.split(), str(tmp_path / f"{name}.safetensors")] for name in "ab")
    assert subprocess.run([sys.executable, "-c", KILLER, *broken]).returncode == -signal.SIGKILL
    resumed, unbroken = CliRunner().invoke(main, broken), CliRunner().invoke(main, whole)
    assert "Resuming after step 2 of 4" in resumed.stderr and "left" in unbroken.stderr
    assert resumed.stdout.count("\n") == 1 and "of 1 samples held out of shapes" in resumed.stdout
    assert (tmp_path / "a.safetensors").read_bytes() == (tmp_path / "b.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("change", "what"),
    [({"epochs": 5}, "epochs"), ({"dataset": heights(seed=1)}, "data"), ({"seed": 1}, "seed")],
)
def test_the_state_of_another_run_is_refused(train, monkeypatch, change, what):
    interrupt(train, monkeypatch, at=7)
    with pytest.raises(RobenchError, match=f"unfinished run that differs in its {what}"):
        train(**change)
    train(**change, force=True)


def test_a_run_resumes_after_its_descriptions_were_reworded(train, monkeypatch):
    interrupt(train, monkeypatch, at=7)
    reworded = {"loss": "Other words.", "augmentation": "Others.", "precision": "float32"}
    monkeypatch.setattr(VictimTrainer, "describe", lambda self: reworded)
    assert train().card["recipe"]["loss"] == "Other words."


def test_nothing_is_overwritten_unasked(train, out):
    state = out.with_name(f"{out.name}.unfinished")
    for file, message in ((state, "not a valid training state"), (out, "exists")):
        file.write_text("mine")
        with pytest.raises(RobenchError, match=message):
            train()
        assert file.read_text() == "mine"
    with (
        FileLock(out.with_name(f".{out.name}.lock")),
        pytest.raises(RobenchError, match="another run is training"),
    ):
        train(force=True)


def test_a_loss_that_is_not_finite_leaves_no_checkpoint(train, out):
    with pytest.raises(RobenchError, match=r"diverged.*--lr"):
        train(lr=1e30)
    assert not out.exists()


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"victim": "pointnet2:raduis=0.1"}, "did you mean 'radius'"),
        ({"test": "shapse"}, "did you mean 'shapes'"),
        ({"test": heights(classes=("low", "tall"))}, "no class 'tall'"),
        ({"victim": Pooled(), "dataset": "shapes:per_class=1,points=16"}, "has 2 logits"),
        ({"victim": nn.Linear(3, 2)}, r"must give logits.* got \[2, 24, 2\]"),
        ({"victim": nn.Linear(4, 2)}, "fails on clouds"),
        ({"victim": nn.Flatten()}, "no parameters"),
        ({"lr": float("nan")}, "lr=nan"),
        ({"batch_size": 1}, "batch_size=1"),
        ({"points": 25}, "have 24"),
        ({"limit": 2}, "takes 2 samples"),
        ({"out": "mine.pth"}, r"ends in \.safetensors"),
    ],
)
def test_bad_input_is_refused_before_any_work(train, out, choices, message):
    with pytest.raises(RobenchError, match=message):
        train(**choices)
    assert not list(out.parent.iterdir())


def test_the_card_carries_the_radius_and_no_path(train, out, tmp_path):
    start = tmp_path / "start.safetensors"
    checkpoints.save(start, robench.victim("pointnet2"))
    trained = train(victim=f"pointnet2:weights={start},radius=0.1", limit=5, epochs=1, lr=1e-4)
    victim, points = robench.victim("pointnet2", weights=out), torch.tensor(heights(2).points)
    assert (victim.sa1.radius, victim.classes) == (0.1, CLASSES)
    assert torch.equal(victim(points), trained.network(points))
    with safe_open(out, "pt") as file:
        text = file.metadata()["robench"]
    assert tmp_path.name not in text and json.loads(text)["format"] == checkpoints.FORMAT


@pytest.mark.parametrize("victim", ["pointnet", "dgcnn"])
def test_the_loss_of_a_victim_works_in_bfloat16(train, monkeypatch, victim):
    monkeypatch.setattr(VictimTrainer, "uses_bfloat16", True)
    trained = train(victim=victim, limit=3, epochs=1, lr=1e-3)
    assert trained.card["recipe"]["precision"] == "bfloat16"
    assert {weight.dtype for weight in trained.network.parameters()} == {torch.float32}


@pytest.mark.parametrize(("typed", "split"), [("", "train"), (",split=test", "test")])
def test_it_takes_the_training_split_unless_told(train, typed, split):
    card = train(dataset=f"shapes:per_class=1,points=16{typed}", epochs=1).card
    expected = robench.dataset("shapes", per_class=1, points=16, split=split)
    assert card["dataset"]["fingerprint"] == expected.fingerprint


def test_the_command_and_the_function_have_the_same_defaults():
    given = ["-v", "v", "-d", "d", "--out", "o"]
    defaults = main.commands["train"].make_context("train", given).params
    shared = defaults.keys() & robench.train.__kwdefaults__.keys()
    assert len(shared) == 13
    assert all(defaults[name] == robench.train.__kwdefaults__[name] for name in shared)


def test_the_rate_warms_up_and_decays():
    recipe = Recipe(lr=1)
    assert [recipe.learning_rate(step, 100) for step in (0, 9, 10, 55)] == pytest.approx(
        [0.1, 1, 1, 0.5]
    )
    assert (recipe.learning_rate(149, 9000), recipe.learning_rate(0, 1)) == (0.5, 1)


def test_augmentation_keeps_z_up():
    torch.manual_seed(0)
    origin, *axes = augmentation.random_affine(torch.eye(4)[:, 1:].expand(2000, 4, 3)).unbind(1)
    matrix = torch.stack(axes, 1) - origin[:, None]
    assert origin.abs().max() <= 0.1
    assert matrix[:, 2, :2].abs().max() == matrix[:, :2, 2].abs().max() == 0
    assert 0.8 * 0.85 <= matrix[:, 2, 2].min() < matrix[:, 2, 2].max() <= 1.25 * 1.15
    assert (matrix.det() < 0).float().mean() == pytest.approx(0.5, abs=0.04)
    oblique = matrix[:, 0, :2].abs().amin(1) > 1e-4
    assert oblique.float().mean() == pytest.approx(0.2, abs=0.04)


class TwoCues(nn.Module):
    """Linear in a cloud's mean height and, greatly magnified, in its thickness."""

    def __init__(self):
        super().__init__()
        self.last = nn.Linear(2, 2)

    def forward(self, points):
        heights = points[..., 2]
        return self.last(torch.stack([heights.mean(1), 50 * heights.std(1)], 1))


@pytest.mark.slow
def test_adversarial_training_gives_up_a_cue_that_the_threat_can_forge(train, tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(120) % 2
    points = rng.uniform(-0.2, 0.2, (120, 24, 3))
    # Thickness always tells the class, but by less than the budget; height does for nine in ten.
    heights = np.where(rng.random(120) < 0.9, labels - 0.5, 0.5 - labels)
    points[..., 2] = heights[:, None] + 0.04 * labels[:, None] * (-1) ** np.arange(24)
    data = robench.Dataset("cues", points, labels, classes=CLASSES)
    robust = {}
    for threat in (None, "linf=0.05"):
        out = tmp_path / f"{bool(threat)}.safetensors"
        trained = train(
            victim=TwoCues(), dataset=data, adversarial=threat, out=out, lr=0.1, epochs=6
        )
        matrix = {"victims": [trained.network], "attacks": ["pgd:steps=10"], "progress": False}
        robust[threat] = robench.run(dataset=data, **matrix, threats=["linf=0.05"]).table()
        assert trained.card["recipe"].get("adversarial") == threat
    assert robust[None].robust_accuracy[0] < 0.4
    assert robust["linf=0.05"].robust_accuracy[0] > 0.8


@pytest.mark.parametrize("threat", ["unbounded", "dropped=3", "l2=1,targeted"])
def test_adversarial_training_needs_limits_on_moves(train, threat):
    with pytest.raises(RobenchError, match="limits on moves"):
        train(adversarial=threat)
