"""From a victim to files, in Python and on the command line."""

import base64
import json
import re
import shlex
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner
from matplotlib.colors import to_rgb
from matplotlib.image import imread

import robench
from robench.cli import main
from robench_relevance.explain import Explainer, analyse, gallery
from robench_relevance.explain.file_names import file_stems
from robench_relevance.explain.pictures import LEVEL_MARKERS

SMALL = "shapes:per_class=1,points=256"


class Highest(torch.nn.Module):
    """Its winning logit is the greatest z, so that one point has all the relevance."""

    classes = ("flat", "tall")

    def __init__(self):
        super().__init__()
        self.height = torch.nn.Linear(3, 2, bias=False)
        self.height.weight.data = torch.tensor([[0.0, 0, 0], [0, 0, 1]])

    def forward(self, points):
        return self.height(points).amax(1)


class First(Highest):
    def forward(self, points):
        return self.height(points + 2)[:, 0]


@pytest.fixture(scope="module")
def shapes():
    return robench.dataset("shapes", per_class=1, points=256)


@pytest.fixture
def explain(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    return lambda line: CliRunner().invoke(
        main, ["explain", *shlex.split(line)], catch_exceptions=False
    )


def test_saliency_is_in_the_datasets_order():
    data = robench.Dataset("toy", np.random.default_rng(0).random((5, 30, 3)), [0] * 5)
    maps = Explainer(Highest(), data, batch_size=2, progress=False).maps()
    top = np.eye(30)[maps.points[..., 2].argmax(1)]
    assert maps.layers == ["input", "height"]
    assert maps.predicted == ["tall"] * 5
    np.testing.assert_allclose(maps.saliency, np.stack([top, top], 1), atol=1e-5)


def test_the_shuffle_follows_from_the_seed_and_the_sample(shapes):
    def first_points(**choices):
        maps = Explainer(First(), shapes, progress=False, **choices).maps()
        return dict(zip(maps.ids, abs(maps.saliency[:, 0]).argmax(1), strict=True))

    usual = first_points()
    assert len(set(usual.values())) > 10
    assert first_points(batch_size=3) == usual != first_points(seed=1)
    assert first_points(classes="chair") == {"chair_0000": usual["chair_0000"]}


def test_the_shuffle_can_be_turned_off(shapes):
    one, other = (
        Explainer("pointnet2:shuffle=false", shapes, limit=1, layers=[-1], seed=seed).maps()
        for seed in (0, 1)
    )
    assert one.present.sum() == 128
    assert (one.saliency == other.saliency).all()


@pytest.mark.slow
def test_the_command_alone(explain):
    result = explain("")
    assert "shapes (synthetic), 6 of 340 samples" in result.stdout
    values = np.load("runs/explain/maps.npz")
    assert values["saliency"].shape == values["levels"].shape == (6, 4, 1024)
    red = pd.read_csv("runs/explain/maps.csv").red
    assert red.tolist() == (values["levels"] == 2).sum(-1).ravel().tolist()
    picture = imread(f"runs/explain/maps/{values['id'][0]}.png")[:-60, :, :3]
    for level in np.unique(values["levels"][0]):
        assert (abs(picture - to_rgb(LEVEL_MARKERS[level + 1].colour)).max(-1) < 0.01).any()


@pytest.mark.slow
def test_all_analyses_fit_80_columns(explain):
    data = "shapes:per_class=6,points=512"
    result = explain(f"-v pointconv -d {data} --class chair --layer 0,sa1.linear --analysis all")
    assert max(map(len, result.stdout.splitlines())) <= 80
    assert len(re.findall(r"^sa1\.linear .*\d-\d", result.stdout, re.M)) == 2
    written = {path.name for path in Path("runs/explain").rglob("*.*")}
    assert written >= {"trend.png", "planes.png", "parts.png", "chair.png", "segments.csv"}
    assert set(pd.read_csv("runs/explain/parts.csv").victim) == {"pointconv"}


@pytest.mark.slow
def test_each_victim_gets_a_folder(explain):
    explain(f"-d {SMALL} -v pointnet -v dgcnn --limit 1 --layer -1 --out both")
    layers = [np.load(f"both/{name}/maps.npz")["layers"].item() for name in ("pointnet", "dgcnn")]
    assert layers == ["feat.conv3", "conv5"]


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("-v pointnt", "did you mean 'pointnet'"),
        ("--analysis plains", "did you mean 'planes'"),
        ("--class chiar", "did you mean 'chair'"),
        ("--ids chair_000", "did you mean 'chair_0000'"),
        ("--ids chair_0000 --class lamp", "no sample of those ids"),
        ("--layer feat.cnv1", "did you mean 'feat.conv1'"),
        ("--layer 9", "no layer 9"),
        ("--device cpuu", "did you mean 'cpu'"),
    ],
)
def test_mistakes_get_a_hint(explain, line, hint):
    result = explain(f"-d {SMALL} {line}")
    assert result.exit_code == 2
    assert hint in result.stderr


def test_data_without_parts(explain, shapes):
    with h5py.File("bare.h5", "w") as file:
        file["data"], file["label"] = shapes.points[:1], shapes.labels[:1]
    assert "has no part labels" in explain("-d bare.h5 --analysis segments").stderr
    assert "Skipped parts and segments" in explain("-d bare.h5 --analysis all").stdout


def test_classes_too_small_to_split_are_named(explain):
    result = explain(f"-d {SMALL} --class cup --analysis segments")
    assert "with under 6 shapes: cup (1)" in result.stdout


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.mark.slow
def test_names_stay_text(shapes, tmp_path):
    ids = ["../up", "</script><img src=x>", "=1+1", r"$\oops$", "[/b]", "[/B]"]
    data = robench.Dataset(
        "<b>", shapes.points[:6], [0] * 6, ids[3:4], ids, parts=shapes.parts[:6] % 2, part_names=ids
    )
    explainer, out = Explainer(Highest(), data, ids=ids, progress=False), tmp_path / "out"
    shown = gallery(explainer)
    shown.save(out, "svg")
    analyse(explainer, "parts", "segments").save(out, "svg")
    assert list(tmp_path.iterdir()) == [out]
    assert len([ElementTree.parse(path) for path in (out / "maps").iterdir()]) == 6
    assert "'=1+1" in set(pd.read_csv(out / "maps.csv").id)
    page = Page((out / "maps.html").read_text())
    assert page.links == ["data:,"]
    assert page.tags.count("script") == 2
    scene = json.loads(next(text for text in page.texts if text.startswith('{"')))
    assert [row["title"].partition(": ")[0] for row in scene["rows"]] == ids * 2
    markers = base64.b64decode(scene["arrays"][scene["rows"][2]["panels"][1]["markers"]])
    assert [marker - 1 for marker in markers] == shown.maps.levels[2, 1].tolist()


def test_file_names_are_distinct_and_plain():
    stems = file_stems(["chair_1", "a", "A", "a/b", "a_b", "", "..", "-x", "x" * 300])
    assert stems[0] == "chair_1"
    assert len({stem.lower() for stem in stems}) == len(stems)
    assert all(re.fullmatch(r"\w[\w.-]{0,99}", stem) for stem in stems)


def test_the_command_loads_nothing_heavy():
    code = "import sys, robench_relevance.command; print({'numpy', 'torch'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_trivial_baseline_on_real_shapes(shared):
    path = shared / "data/parts/sample.h5"
    findings = analyse(Explainer("pointnet", path, classes=["psb_table", "laptop"]), "segments")
    segments = findings.analyses["segments"]
    assert segments.left_out == {"laptop": 1}
    parts = segments.data.parts[segments.segmented["psb_table"].scored]
    top = (parts == segments.data.part_names.index("psb_table_support")).mean()
    assert findings["segments"].whole_shape[0] == pytest.approx(top / 2)


@pytest.mark.slow
def test_the_manuals_example_runs(request, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    manual = (request.config.rootpath / "docs/reference/explain.md").read_text()
    exec(re.search(r"```python\n(.*?)```", manual, re.S)[1], {})
    assert "(8, 4, 1024)" in capsys.readouterr().out


def test_no_local_path_reaches_a_heading():
    weights = robench.registry.folder("checkpoints") / "pointnet.safetensors"
    explainer = Explainer(f"pointnet:weights={weights}", "shapes:per_class=1", limit=1)
    assert explainer.heading["victim"] == "pointnet:weights=pointnet.safetensors"
