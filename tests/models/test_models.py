"""A user's network, as research code writes it."""

import re
import shlex
import sys
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner
from safetensors.torch import load_file
from torch import nn
from torch.testing import assert_close

import robench
from robench import toolkit
from robench.cli import main
from robench_relevance.explain import Explainer
from tests.toys import run
from tests.training.test_train import heights
from tests.victims.test_victims import clouds

SOURCE = """
import argparse
import torch
from torch import nn
from own_helper import WIDTH

argparse.ArgumentParser().parse_args()

class Net(nn.Module):
    def __init__(self, k, normal_channel=True, width=WIDTH, sample=False):
        super().__init__()
        self.conv, self.fc = nn.Conv1d(6 if normal_channel else 3, width, 1), nn.Linear(width, k)
        self.sample = sample

    def forward(self, x):
        if self.sample:
            x = x[:, :, torch.randperm(x.size(2))[:8]]
        feature = self.conv(x).relu().max(2)[0]
        return self.fc(feature).log_softmax(-1), feature

class Parsed(Net):
    def __init__(self, args, output_channels=40):
        super().__init__(output_channels, False, args.emb_dims)

class Broken(nn.Module):
    def forward(self, x):
        return x.missing
"""


@pytest.fixture
def net(tmp_path, monkeypatch):
    """The class, whose file is in the working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("own_helper.py").write_text("WIDTH = 8")
    Path("my_model.py").write_text(SOURCE)
    yield type(robench.victim("my_model.py:Net,k=2").module)
    for name in ("own_helper", "my_model"):
        sys.modules.pop(name, None)


def saved(network):
    torch.save({"state_dict": nn.DataParallel(network).state_dict()}, "best.pth")
    return network


@pytest.mark.parametrize("normals", [False, True])
@pytest.mark.parametrize("place", ["my_model.py:Net,", "my_model:Net,", "./my_model.py:Net:"])
def test_the_arguments_and_the_layout_are_found_out(net, place, normals):
    original, points = saved(net(5, normals, width=12)), clouds(2, 40)
    given = torch.cat([points, toolkit.estimate_normals(points)], 2) if normals else points
    victim = robench.victim(f"{place}weights=best.pth")
    assert_close(victim(points), original(given.mT)[0])


def test_parsed_arguments_and_the_frame(net):
    original, points = saved(net(5, False)), clouds(2, 40)
    chosen = robench.component(
        "victim", "my_model.py:Parsed,weights=best.pth,emb_dims=8,up=y,scale=2"
    )
    x, y, z = points.unbind(2)
    assert_close(chosen()(points), original(2 * torch.stack([x, z, -y], 1))[0])
    assert chosen.label == "my_model.Parsed:weights=best.pth,up=y,scale=2.0,emb_dims=8"


def test_random_sampling_inside_gets_draws_and_repeats(net):
    saved(net(2, False))
    victim = "my_model.py:Net,weights=best.pth,sample=true"
    assert run(victims=[victim + ",shuffle=false"]).table().draws[0] == 5
    first, second = (Explainer(victim, heights(2), progress=False).maps() for _ in range(2))
    assert first.layers == ["input", "conv"]
    assert (first.saliency == second.saliency).all()


def test_it_trains_under_its_own_keys_and_reloads(net, caplog):
    caplog.clear()
    spec, points = "my_model.py:Net,normal_channel=false,width=4,up=y", clouds(2, 30)
    trained = robench.train(spec, heights(), "w.safetensors", epochs=20, lr=0.1, progress=False)
    net(2, False, 4).load_state_dict(load_file("w.safetensors"))
    victim = robench.victim("my_model.py:Net,weights=w.safetensors")
    assert (trained.accuracy, victim.classes, victim.frame.up) == (1, ("low", "high"), "y")
    assert torch.equal(victim(points), trained.network(points))
    assert not caplog.text


def test_random_weights_are_said(net, caplog):
    robench.victim("my_model.py:Net,k=3")
    assert "my_model.Net runs on random weights" in caplog.text


def test_two_folders_keep_their_own_helpers(net):
    Path("other").mkdir()
    Path("other/my_model.py").write_text(SOURCE)
    Path("other/own_helper.py").write_text("WIDTH = 5")
    first, second = (
        robench.component("victim", f"{at}/my_model.py:Net,k=2") for at in ("other", ".")
    )
    assert (first().module.fc.in_features, second().module.fc.in_features) == (5, 8)
    assert first.source != second.source


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("absent.py:Net", "model file absent.py does not exist"),
        ("absent.module:Net", "cannot be imported: .*No module named 'absent'"),
        ("my_model.py", "name the network.*Broken, Net, Parsed"),
        ("my_model.py:Nett", "nothing called 'Nett'.*Net"),
        ("my_model.py:Net", r"needs arguments; add ,k=\.\.\."),
        ("my_model.py:Net,widht=3", "did you mean 'width'"),
        ("my_model.py:Net,k=many", r"cannot be built: .*\(my_model.py, line 12\)"),
        ("my_model.py:Parsed", r"reads args\.emb_dims; add ,emb_dims="),
        ("my_model.py:Broken", r"gives no logits: .*'missing' \(my_model.py, line 27\)"),
        (
            "my_model.py:Net,weights=best.pth,k=3",
            r"best.pth does not fit Net: .*fc.weight is \[2, 8\], not \[3, 8\]",
        ),
        ("pct", "no weights ship for pct"),
    ],
)
def test_bad_input_gets_one_line(net, spec, message):
    saved(net(2, False))
    words = ["run", "-v", spec, "-d", "shapes:per_class=1,points=16", "-a", "random"]
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == 2 and "Traceback" not in result.output
    assert re.search(message, result.output.splitlines()[-1])


class Sliced(nn.Module):
    """Channels first, but it runs on either layout. Class 1 if the mean x is positive."""

    def __init__(self, result):
        super().__init__()
        self.result, self.last = result, nn.Linear(3, 2, bias=False)
        self.last.weight.data = torch.tensor([[-20.0, 0, 0], [20, 0, 0]])

    def forward(self, x):
        feature = x[:, :3].mean(2)
        return self.result(self.last(feature), feature)


@pytest.mark.parametrize(
    "result",
    [
        lambda logits, feature: (logits, feature),
        lambda logits, feature: [None, feature, logits],
        lambda logits, feature: {"feature": feature, "out": logits},
        lambda logits, feature: logits.softmax(1),
    ],
)
def test_a_module_from_python(result):
    network, points = Sliced(result), clouds(2, 30)
    logits = robench.component("victim", network)()(points)
    assert_close(logits.softmax(1), network.last(points.mean(1)).softmax(1))
    table = run(victims=[network], attacks=["pgd:steps=5"]).table()
    assert (table.clean_accuracy[0], table.robust_accuracy[0]) == (0.8, 0.4)
    assert Explainer(network, heights(1), progress=False).maps().layers == ["input"]
    assert network.training


@pytest.mark.slow
def test_a_module_trained_with_y_up_is_found_out():
    class Sideways(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = robench.victim("pointnet")

        def forward(self, x):
            return self.inner(torch.stack([x[:, 0], x[:, 2], x[:, 1]], 2))

    victim, points = robench.component("victim", Sideways())(), clouds(1, 30)
    assert torch.equal(victim(points), robench.victim("pointnet")(points))
    assert victim.classes[0] == "airplane"
    told_again = robench.component("victim", robench.use(victim, up="y"))()
    assert torch.equal(told_again(points), victim(points))


def test_the_examples_of_the_docs_run(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/own-model.md").read_text()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    blocks = re.findall(r"```(\w+)\n(.*?)```", page.partition("## What robench detects")[0], re.S)
    for language, code in blocks:
        if language == "python":
            Path(re.match(r"# (\S+)", code)[1]).write_text(code)
    commands = [line for language, code in blocks if language == "sh" for line in code.splitlines()]
    assert len(commands) == 2
    for command in commands:
        small = command.replace("-d shapes", "-d shapes:per_class=1,points=32")
        result = CliRunner().invoke(main, shlex.split(small)[1:], catch_exceptions=False)
        assert result.exit_code == 0, result.output
