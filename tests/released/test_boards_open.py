"""A released submission opens in every later release. Never make its files again."""

import csv
from pathlib import Path

import pytest

import robench

HERE = Path(__file__).parent


@pytest.mark.slow
def test_a_board_of_format_1(tmp_path):
    found = robench.verify(board := HERE / "board-format-1", progress=False)
    # Another processor may round the procedural shapes otherwise, which stops the replay early.
    assert (found.problems, len(found.replayed) + len(found.not_replayed)) == ([], 2)
    assert all("fingerprint" in reason for reason in found.not_replayed.values())
    robench.publish(board, out=tmp_path)
    (table,) = tmp_path.glob("tables/*/models.csv")
    rows = csv.DictReader(table.read_text().splitlines())
    assert [(row["defense"], row["worst_accuracy"], row["status"]) for row in rows] == [
        ("none", "0.5", "replayed"),
        ("srs:drop=16", "0.5", "replayed"),
    ]


def test_a_board_of_format_2(tmp_path):
    found = robench.verify(board := HERE / "board-format-2", replay=False)
    assert (found.problems, len(found.not_replayed)) == ([], 2)
    robench.publish(board, out=tmp_path)
    (table,) = tmp_path.glob("tables/*/attacks.csv")
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert {row["status"] for row in rows} == {"maintainer's run"}
    # A plugin's metric, with the values that the run reported.
    unmoved = {row["attack"]: float(row["mean_unmoved"]) for row in rows}
    assert unmoved == {"fgm": 69 / 1024, "random": 0}


@pytest.mark.parametrize(
    ("run", "count"), [("run-format-1", 2), ("run-format-2", 3), ("run-format-3", 1)]
)
def test_a_released_run_can_be_submitted(tmp_path, run, count):
    assert len(robench.submit(HERE / run, name="lab", to=tmp_path)) == count
    assert robench.verify(tmp_path, replay=False).problems == []
