import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock

import robench
from tests.toys import FirstPoints, SignOfX, blobs, push, run, verdicts

PLUGIN = """
import robench

STEP = {step}

def log(name, ids):
    with open({log!r}, "a") as file:
        file.writelines(f"{{name}} {{each}}\\n" for each in ids)

def first(model, batch, threat):
    log("first", batch.ids)
    return batch.points + STEP

def second(model, batch, threat, *, by=0.01):
    log("second", batch.ids)
    return batch.points - by

def spread(clean, attacked, verdicts):
    return {metric}

@robench.hookimpl
def robench_attacks():
    return {{"first": first, "second": second}}

@robench.hookimpl
def robench_metrics():
    return {{"spread": spread}}
"""


@pytest.fixture
def attacked(tmp_path):
    """Runs in one folder, and returns which attack ran on which samples."""
    log, plugin = tmp_path / "log", tmp_path / "logging_plugin.py"

    def go(step=0.01, metric="attacked.counts", **choices):
        log.write_text("")
        plugin.write_text(PLUGIN.format(step=step, metric=metric, log=str(log)))
        go.results = run(
            **{"attacks": ["first"], "batch_size": 4} | choices,
            plugins=[plugin],
            out=tmp_path / "run",
        )
        return log.read_text().splitlines()

    return go


def test_an_attack_is_made_once_for_all_defenses_and_all_reruns(attacked):
    assert len(attacked(defenses=["none", "sor"])) == 10
    assert attacked(defenses=["srs", "none"]) == []
    assert {line.split()[0] for line in attacked(attacks=["second", "first"])} == {"second"}


def test_a_larger_limit_computes_only_the_new_samples(attacked):
    few, rest = attacked(limit=3), attacked(limit=9, batch_size=5)
    assert (len(few), len(rest), len({*few, *rest})) == (3, 6, 9)


def test_editing_a_plugin_redoes_only_what_the_edit_reaches(attacked):
    attacked(attacks=["first", "second"])
    assert {line.split()[0] for line in attacked(0.02, attacks=["first", "second"])} == {"first"}
    assert attacked(0.02, metric="attacked.counts * 2") == []
    assert attacked.results.table().mean_spread[0] == 32


def heavier():
    network = SignOfX()
    network.gain.data += 1
    return network


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"threats": ["linf=0.2"]},
        {"victims": [heavier()]},
        {"victims": [robench.use(SignOfX(), shuffle=True)]},
        {"dataset": blobs([0.1] * 10, [1] * 10)},
        {"attacks": ["second:by=0.02"]},
    ],
)
def test_whatever_decides_a_result_is_in_its_key(attacked, change):
    attacked(attacks=["second"])
    assert len(attacked(**{"attacks": ["second"]} | change)) == 10


def test_a_failing_metric_costs_only_its_column(attacked):
    for _ in range(2):
        attacked(metric="1 / 0")
        row = attacked.results.table().iloc[0]
        assert row.clean_accuracy == 0.8 and pd.isna(row.mean_spread)
        assert attacked.results.failures == ["metric spread: ZeroDivisionError: division by zero"]


def test_damaged_blocks_are_made_again(attacked, tmp_path):
    attacked()
    before = verdicts(attacked.results)
    for block in (tmp_path / "run").rglob("*.h5"):
        block.write_bytes(block.read_bytes()[:300])
    assert robench.load(tmp_path / "run").table().status.tolist() == ["unfinished"]
    assert len(attacked()) == 10
    pd.testing.assert_frame_equal(verdicts(attacked.results), before)


def test_growing_a_run_gives_the_verdicts_of_one_made_at_once(tmp_path):
    matrix = {"victims": [FirstPoints()], "attacks": ["random"], "defenses": ["srs"]}
    run(**matrix, limit=3, out=tmp_path)
    pd.testing.assert_frame_equal(verdicts(run(**matrix, out=tmp_path)), verdicts(run(**matrix)))


def test_a_folder_keeps_every_cell_that_no_later_one_covers(tmp_path):
    run(limit=4, out=tmp_path)
    run(limit=8, out=tmp_path)
    assert len(run(attacks=["random"], limit=8, out=tmp_path).table()) == 1
    run(limit=2, out=tmp_path)
    table = robench.load(tmp_path).table()
    assert list(zip(table.attack, table.samples, strict=True)) == [
        ("push", 8),
        ("random", 8),
        ("push", 2),
    ]


def test_a_run_folder_can_be_moved(tmp_path):
    expected = verdicts(run(out=tmp_path / "a"))
    shutil.move(tmp_path / "a", tmp_path / "b")
    pd.testing.assert_frame_equal(verdicts(robench.load(tmp_path / "b")), expected)


def test_different_components_with_one_name_are_kept_apart():
    table = run(
        attacks=[lambda m, b, t: b.points, lambda m, b, t: push(m, b, t), push, push]
    ).table()
    assert table.attack.tolist() == ["<lambda>#1", "<lambda>#2", "push"]
    assert table.robust_accuracy.tolist() == [0.8, 0.4, 0.4]


def test_a_folder_that_is_in_use_foreign_or_newer_is_left_alone(tmp_path):
    manifest = tmp_path / "manifest.json"
    with FileLock(tmp_path / ".lock"), pytest.raises(robench.RobenchError, match="another run"):
        run(out=tmp_path)
    for content, message in (
        ({"name": "app"}, "not a robench"),
        ({"robench_format": 9}, "upgrade"),
    ):
        manifest.write_text(json.dumps(content))
        with pytest.raises(robench.RobenchError, match=message):
            run(out=tmp_path)
        assert json.loads(manifest.read_text()) == content


WEIGHTED = """
from pathlib import Path
import robench

def stored(model, batch, threat, *, step: Path = "step"):
    return batch.points + float((step / "size" if step.is_dir() else step).read_text())

@robench.hookimpl
def robench_attacks():
    return {"stored": stored}
"""


@pytest.fixture
def sizes(tmp_path, monkeypatch):
    """Writes step sizes to files, runs, and returns the folder's attacks with their sizes."""
    monkeypatch.chdir(tmp_path)
    Path("weighted.py").write_text(WEIGHTED)

    def go(files, **choices):
        for name, size in files.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(str(size))
        run(plugins=["weighted.py"], out="run", **choices)
        return robench.load("run").samples().groupby("attack").linf.max().round(4).to_dict()

    return go


@pytest.mark.parametrize("file", ["step", "step/size"])
def test_a_file_or_folder_behind_an_option_counts_by_its_content(sizes, file):
    assert sizes({file: 0.01}, attacks=["stored"]) == {"stored": 0.01}
    assert sizes({file: 0.02}, attacks=["stored"]) == {"stored": 0.02}


def test_files_of_one_name_in_two_folders_are_both_kept(sizes):
    sizes({"a/best": 0.01}, attacks=["stored:step=a/best"])
    both = {"stored:step=best#1": 0.01, "stored:step=best#2": 0.02}
    assert sizes({"b/best": 0.02}, attacks=["stored:step=b/best"]) == both
    shutil.rmtree("run")
    matrices = [f'[[matrix]]\nattacks = "stored:step={folder}/best"\n' for folder in "ab"]
    assert sizes({"suite.toml": "".join(matrices)}, suite="suite.toml", attacks=[]) == both


def test_a_failed_or_smaller_rerun_loses_no_result_and_mixes_no_versions(sizes):
    sizes({"step": 0.01}, attacks=["stored"])
    assert sizes({"step": "broken"}, attacks=["stored"]) == {"stored#1": 0.01}
    assert sizes({"step": 0.02}, attacks=["stored"], limit=3) == {
        "stored#1": 0.01,
        "stored#3": 0.02,
    }
    assert sizes({}, attacks=["stored"]) == {"stored": 0.02}
