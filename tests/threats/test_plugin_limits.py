"""A limit from a plugin, from the attack to the published board."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import robench
from robench import Draws, RobenchError, Threat, toolkit
from robench.base.plugins import Plugins
from robench.threats.admission import admit
from tests import toys
from tests.attacks.test_contract import ATTACKS
from tests.threats.test_projection import clouds

PLUGIN = Path(__file__).with_name("rotation_plugin.py")
# The rotation, in degrees, that takes each cloud's mean across the toy victim's boundary x = 0.
NEEDED = np.array([5.0, 15.0, 19.0, 21.0, 40.0])


def dataset():
    data = toys.blobs(0.5 * np.sin(np.radians(NEEDED)), [1] * len(NEEDED))
    points = data.points.copy()
    points[..., 1] += 0.5 * np.cos(np.radians(NEEDED))[:, None]
    return robench.Dataset("arc", points, data.labels, classes=data.classes)


def run(**choices):
    usual = {"dataset": dataset(), "attacks": ["pgd:steps=10"], "threats": ["yaw=20"]}
    return toys.run(**usual | {"plugins": [PLUGIN]} | choices)


def parse(text, plugin=PLUGIN):
    return Threat.parse(text, Plugins([plugin]))


@pytest.fixture(scope="module")
def results():
    return run()


def test_pgd_finds_every_rotation_within_the_budget(results):
    samples = results.samples().sort_values("id")
    assert samples.success.tolist() == (NEEDED < 20).tolist()
    assert set(samples.violation) == {""}
    assert samples.yaw.tolist() == pytest.approx([20] * len(NEEDED), rel=1e-4)


@pytest.mark.slow
def test_workers_give_the_same_verdicts(results):
    parallel = run(workers=2, batch_size=3)
    pd.testing.assert_frame_equal(toys.verdicts(parallel), toys.verdicts(results), rtol=1e-5)


def test_it_is_submitted_and_replayed(results, tmp_path):
    supplied = {"datasets": [dataset()], "victims": [toys.SignOfX()]}
    (file,) = robench.submit(results.folder, name="lab", to=tmp_path, **supplied)
    assert json.loads(file.read_text())["verdicts"]["distances"].keys() == {"l2", "yaw"}
    found = robench.verify(tmp_path, **supplied, plugins=[PLUGIN], progress=False)
    assert (found.problems, len(found.replayed)) == ([], 1)
    without = robench.verify(tmp_path, **supplied, progress=False)
    assert without.problems == []
    assert ["unknown limit 'yaw'" in text for text in without.not_replayed.values()] == [True]


WITHOUT_THE_PLUGIN = """
import sys, robench
run, board, site = sys.argv[1:]
print(robench.load(run).render())
assert "median yaw" in robench.load(run).render("html")
robench.publish(board, out=site)
assert robench.Threat.parse("moved=3, l2=0.5").ranked
assert "torch" not in sys.modules
"""


@pytest.mark.slow
def test_reports_and_boards_need_neither_the_plugin_nor_torch(results, tmp_path):
    robench.submit(results.folder, name="lab", to=tmp_path / "board")
    folders = results.folder, tmp_path / "board", tmp_path / "site"
    command = [sys.executable, "-c", WITHOUT_THE_PLUGIN, *folders]
    report = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
    assert "yaw=20" in report and "20.0" in report
    (table,) = tmp_path.glob("site/tables/*/attacks.csv")
    row = pd.read_csv(table).iloc[0]
    assert (row["rank"], row.success_rate, row.distance) == (1, 0.6, "yaw")
    assert row.median_distance == pytest.approx(20, rel=1e-4)


def test_editing_the_limit_computes_the_cell_again(tmp_path):
    plugin = Path(shutil.copy(PLUGIN, tmp_path / "edited_limit.py"))
    assert run(plugins=[plugin], out=tmp_path / "run").table().success_rate.tolist() == [0.6]
    halved = plugin.read_text().replace("clamp(-most, most)", "clamp(-most / 2, most / 2)")
    plugin.write_text(halved)
    assert run(plugins=[plugin], out=tmp_path / "run").table().success_rate.tolist() == [0.2]


def test_the_referee_enforces_it():
    samples = run(attacks=[toys.push]).samples()
    assert set(samples.violation) == {"yaw: inf, over 20"}


@pytest.mark.parametrize("name", ["apgd", "auto-brief", "fgm", "knn", "l3a", "random", "si-adv"])
@pytest.mark.slow
def test_other_attacks_stay_within_it(name):
    threats = ["yaw=20", "shift=0.1,roughness=0.01,dropped=2"]
    results = run(attacks=[ATTACKS[name]], threats=threats, limit=2)
    assert results.table().status.tolist() == ["ok", "ok"]
    assert results.table().violations.sum() == 0
    assert results.only(threat="yaw=20").samples().yaw.min() > 0.01


@pytest.mark.parametrize(
    "text",
    [
        "yaw=20",
        "yaw=0",
        "l2=0.1,yaw=20",
        "moved=3,yaw=20",
        "chamfer=0.01,added=2,yaw=20",
        "shift=0.1,roughness=0.01",
        "roughness=0.001,yaw=20",
    ],
)
@pytest.mark.parametrize("spread", [1e-3, 0.3, 3.0])
def test_whatever_is_projected_is_admitted(text, spread):
    clean, wanted = clouds(0, 20, spread, samples=3)
    wanted, threat = torch.cat([wanted, wanted[:, :4] + spread], 1), parse(text)
    assert admit(threat, clean, threat.project(clean, wanted))[1] == [""] * 3


def test_limits_that_conflict_still_use_the_tighter_budget():
    clean, threat = clouds(0, 20, 0, samples=3)[0], parse("l2=0.1,yaw=20")
    wanted = clean + toolkit.steepest(parse("yaw=20"), clean.flip(2), points=clean)
    assert toolkit.l2(clean, threat.project(clean, wanted)).tolist() == pytest.approx(
        [0.1] * 3, rel=0.01
    )


def test_its_own_random_start_is_used():
    clean, draws = clouds(0, 5, 0, samples=200)[0], Draws.seeded(0, range(200), "test")
    threat = parse("yaw=20")
    angles = threat.constraints[0].distance(clean, toolkit.random_start(threat, clean, draws))
    assert angles.min() < 1 and 19 < angles.max() <= 20.001


def test_its_text_is_the_same_without_the_plugin():
    threat = parse("targeted, yaw=20.0, roughness=1e-3, l2=1")
    assert str(threat) == "l2=1,roughness=0.001,yaw=20,targeted"
    assert (threat.yaw, Threat.read(str(threat))) == (20, threat)


@pytest.mark.parametrize(
    ("text", "message"),
    [("yaw=181", "less than or equal to 180"), ("yow=1", "did you mean 'yaw'")],
)
def test_a_bad_budget_or_name_is_refused(text, message):
    with pytest.raises(RobenchError, match=message):
        parse(text)


@pytest.mark.parametrize(
    ("offer", "message"),
    [("len", "subclass of robench.Limit"), ("robench.Limit", "define distance, project, steepest")],
)
def test_a_bad_class_is_refused(tmp_path, offer, message):
    source = f"import robench\n@robench.hookimpl\ndef robench_limits(): return {{'x': {offer}}}"
    (plugin := tmp_path / "bad_limit.py").write_text(source)
    with pytest.raises(RobenchError, match=message):
        parse("x=1", plugin)


def test_a_step_without_the_points_is_refused():
    with pytest.raises(RobenchError, match="needs points="):
        toolkit.steepest(parse("yaw=20"), torch.ones(1, 4, 3))
