"""Training the network that a plugin's defense or attack declares."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from torch import nn

import robench
from robench import RobenchError, Trainable, checkpoints, registry
from robench.cli import main
from tests.training.test_train import heights, interrupt


def build_network(data, options, device):
    """Least squares for one scale of all coordinates. The minimum is at `factor`."""
    network, clouds = nn.Linear(1, 1, bias=False), torch.from_numpy(data.points)
    network.classes = data.classes

    def loss(rows, progress):
        values = clouds[rows][:, torch.randperm(clouds.shape[1])[:8], :, None].to(device)
        return (network(values) - options["factor"] * values).square().mean((1, 2, 3))

    return network, loss


TRAINABLE = Trainable(
    build_network, dataset="shapes:per_class=1,points=16", epochs=20, batch_size=4, lr=0.3
)


@robench.about(trainable=TRAINABLE)
def rescale(points, *, factor: float = 2.0, weights: Path | None = None):
    return points * checkpoints.load(weights).tensors["weight"]


@pytest.fixture
def train(tmp_path):
    usual = {"defense": rescale, "dataset": heights(), "out": tmp_path / "a.safetensors"}
    return lambda **choices: robench.train(**usual | {"epochs": 6, "progress": False} | choices)


def test_the_command_trains_a_plugins_defense_and_says_how_to_use_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scaling.py").write_text(
        "import robench\nfrom tests.training.test_declared import rescale\n\n"
        "@robench.hookimpl\ndef robench_defenses():\n    return {'rescale': rescale}\n"
    )
    result = CliRunner().invoke(main, shlex.split("--plugin scaling.py train -f rescale:factor=3"))
    assert result.stdout.endswith("-f rescale:factor=3.0,weights=rescale.safetensors\n")
    assert "Loss in epoch 20 of 20" in result.stderr and "left" in result.stderr
    stored = checkpoints.load("rescale.safetensors")
    assert stored.tensors["weight"].item() == pytest.approx(3, abs=0.1)
    card, data = stored.training, robench.dataset("shapes:per_class=1,points=16,split=train")
    assert (card["defense"], card["recipe"]["defense_options"]) == ("rescale", {"factor": "3.0"})
    assert (card["recipe"]["batch_size"], card["recipe"]["lr"]) == (4, 0.3)
    assert card["dataset"]["fingerprint"] == data.fingerprint


@pytest.mark.parametrize("at", [7, 57])
@pytest.mark.slow
def test_a_resumed_run_writes_the_same_file(train, tmp_path, monkeypatch, at):
    monkeypatch.setattr("robench.training.loop._SECONDS_BETWEEN_SAVES", -1)
    unbroken = train(out=tmp_path / "b.safetensors")
    interrupt(train, monkeypatch, at=at)
    with pytest.raises(RobenchError, match="differs in its defense_options"):
        train(defense=robench.use(rescale, factor=5))
    assert train().path.read_bytes() == unbroken.path.read_bytes()


def test_each_epoch_sees_each_chosen_row_once_and_the_card_has_the_last_ones_loss(train):
    calls = []

    def watched(data, options, device):
        network = nn.Linear(1, 1)

        def loss(rows, progress):
            calls.append((rows.tolist(), progress))
            return 0 * network.bias + progress

        return network, loss

    @robench.about(trainable=Trainable(watched, option="network", batch_size=3))
    def attack(model, batch, threat, *, network: Path | None = None):
        return batch.points

    trained = train(defense=None, attack=attack, epochs=2, limit=6)
    rows, progress = zip(*calls, strict=True)
    assert progress == (0, 0.25, 0.5, 0.75)
    assert np.sort(np.reshape(rows, (2, 6))).tolist() == [sorted(heights().select(6))] * 2
    assert (trained.card["loss"], trained.accuracy) == (0.625, None)


def test_training_starts_from_the_weights_that_the_option_names(train, tmp_path):
    start = train(out=tmp_path / "start.safetensors")
    resumed = robench.use(rescale, weights=start.path)
    with pytest.raises(RobenchError, match="trained for other classes"):
        train(defense=resumed, dataset=heights(classes=("a", "b")))
    tuned = train(defense=resumed, lr=1e-9, seed=1)
    assert tuned.network.weight.item() == pytest.approx(start.network.weight.item())
    assert tmp_path.name not in str(tuned.card)
    assert tuned.usage == f"-f rescale:weights={tuned.path}"


def declaring(trainable):
    return robench.about(trainable=trainable)(lambda points, *, weights=None: points)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"defense": None}, "exactly one victim"),
        ({"victim": "pointnet"}, "exactly one victim"),
        ({"defense": None, "victim": "pointnet", "dataset": None}, "-d DATASET"),
        ({"defense": "sor"}, "sor declares no network.* dup-net, if-defense, pointguard"),
        ({"test": "shapes", "points": 8}, "points and test can be set only for a victim"),
        ({"adversarial": "linf=0.1"}, "only for a victim"),
        ({"limit": 1}, "takes 2 samples"),
        ({"defense": declaring(Trainable(build_network, option="file"))}, "no option 'file'"),
        ({"defense": declaring(Trainable(build_network, batch_size=0))}, "batch_size=0"),
        ({"defense": declaring(Trainable(lambda *_: nn.Linear(1, 1)))}, r"\(network, loss\)"),
    ],
)
def test_bad_input_is_refused_before_any_work(train, tmp_path, choices, message):
    with pytest.raises(RobenchError, match=message):
        train(**choices)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["advpc-autoencoder", "dup-net", "if-defense", "pointguard"])
def test_the_command_on_a_shipped_card_has_the_cards_settings(name):
    card = registry.card("checkpoints", name)
    text = " ".join(card["recipe"].split())
    words = re.search("`robench train (.*?)`", text)[1].split()
    given = main.commands["train"].make_context("train", words).params
    kind = "defense" if given["defense"] else "attack"
    declared = robench.component(kind, given[kind]).about.trainable
    assert f"{declared.epochs} epochs" in text and f"batch size {declared.batch_size}," in text
    assert f"learning rate of {declared.lr}" in text
    assert declared.dataset.partition(":")[0] == card["dataset"]
