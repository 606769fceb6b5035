import json
import shutil

import pandas as pd
import pytest
from click.testing import CliRunner

import robench
from robench.cli import main
from tests.toys import FirstPoints, SignOfX, push, run, verdicts


@pytest.mark.slow
def test_shards_share_the_work_evenly_and_merge_into_the_local_verdicts(matrix, notes, tmp_path):
    whole = run(**matrix)
    folders, shares = [tmp_path / name for name in "abc"], []
    for index, folder in enumerate(folders, 1):
        notes.clear()
        part = run(**matrix, shard=f"{index}/3", out=folder)
        shares.append([name for _, words in notes("attacked") for name in words[2:]])
        assert "ok" not in set(part.table().status) | set(robench.load(folder).table().status)
    assert sorted(map(len, shares)) == [2, 4, 4]
    assert sorted(name for share in shares for name in share) == list("0123456789")

    out = tmp_path / "whole"
    line = ["merge", *map(str, folders), "--out", str(out), "--format", "json"]
    result = CliRunner().invoke(main, line)
    assert result.exit_code == 1
    assert [row["reason"] for row in json.loads(result.stdout)] == whole.table().reason.tolist()
    robench.merge([*folders, out], out)
    for folder in folders:
        shutil.rmtree(folder)
    pd.testing.assert_frame_equal(verdicts(robench.load(out)), verdicts(whole))
    assert robench.load(out).export(tmp_path / "clouds.npz") == 20
    notes.clear()
    run(**matrix, out=out)
    assert notes("attacked") == []


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    root = tmp_path_factory.mktemp("shards")
    changes = {
        "1": {"shard": (1, 2)},
        "2": {},
        "seed": {"seed": 1},
        "limit": {"limit": 8},
        "thirds": {"shard": (2, 3)},
        "blocks": {"batch_size": 4},
        "victim": {"victims": [FirstPoints()]},
        "plain": {"shard": None},
    }
    for name, change in changes.items():
        run(**{"shard": (2, 2), "batch_size": 5, "out": root / name} | change)
    shutil.copytree(root / "2", root / "again")
    shutil.copytree(root / "2", root / "killed", ignore=shutil.ignore_patterns("*.h5"))
    return root


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("1", "shard 2/2 is missing"),
        ("1 2 again", "shard 2/2 is a duplicate: it is in 2 and again"),
        ("seed 1 2", "seed is from another command: its shard 2/2 differs from 1 in its seed$"),
        ("1 limit", "limit is from another command: .* samples\nshard 2/2 is missing"),
        ("1 thirds", "thirds is from another command: .* count of shards"),
        ("1 blocks", "blocks is from another command: .* batch size"),
        ("1 victim", "victim is from another command: .* its victim"),
        ("1 2 plain", "plain is not a shard"),
        ("1 killed", "shard 2/2 in killed is unfinished: it lacks 5 "),
        ("1 nowhere", "nowhere is not a run folder"),
        ("", "name the folders"),
    ],
)
def test_what_is_wrong_with_a_set_of_shards_is_named(shards, monkeypatch, names, message):
    monkeypatch.chdir(shards)
    with pytest.raises(robench.RobenchError, match=message):
        robench.merge(names.split(), "out")
    assert not (shards / "out").exists()


def test_a_failure_in_one_shard_fails_the_merged_cell(tmp_path):
    def picky(model, batch, threat):
        assert "1" not in batch.ids
        return batch.points

    for index in (1, 2):
        choices = {"attacks": [picky], "ids": ["0", "1"], "batch_size": 1}
        run(**choices, shard=(index, 2), out=tmp_path / str(index))
    merged = robench.merge([tmp_path / "1", tmp_path / "2"], tmp_path / "out")
    assert merged.table().status.tolist() == ["failed"]


def test_more_shards_than_blocks_and_clouds_that_two_cells_share(tmp_path):
    made = []

    def counted(model, batch, threat):
        made.append(batch.ids)
        return push(model, batch, threat)

    matrix = {"attacks": [counted], "victims": [SignOfX(), FirstPoints()], "surrogates": SignOfX()}
    for index in (1, 2):
        run(**matrix, shard=(index, 2), out=tmp_path / str(index))
    merged = robench.merge([tmp_path / "2", tmp_path / "1"], tmp_path / "out")
    assert merged.table().status.tolist() == ["ok", "ok"] and len(made) == 1


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"shard": "0/2"}, "count from 1"),
        ({"shard": (3, 2)}, "count from 1"),
        ({"shard": "2"}, "as I/N"),
        ({"shard": "1/2"}, "needs out="),
        ({"workers": 0}, "at least 1"),
        ({"workers": 2, "scheduler": "tcp://127.0.0.1:1"}, "leave out --workers"),
    ],
)
def test_bad_choices_are_named(choices, message):
    with pytest.raises(robench.RobenchError, match=message):
        run(**choices)


def test_a_shards_table_points_to_merge_and_not_to_a_rerun(shards, tmp_path):
    for results in (run(shard="1/2", batch_size=5, out=tmp_path), robench.load(shards / "1")):
        assert "`robench merge` joins" in (text := results.render("md").replace("\\", ""))
        assert "same command again" not in text
