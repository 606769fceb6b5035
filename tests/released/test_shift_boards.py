"""Boards under `shift` and `total_shift`. Entries of robench 0.3.0 hold only L2 distances there."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import robench
from tests.released.test_figures import tables_of_board

HERE = Path(__file__).parent


def test_entries_with_only_l2_verify_and_are_not_compared_by_it():
    found = robench.verify(HERE / "board-format-1-shift", progress=False)
    assert (found.problems, len(found.replayed) + len(found.not_replayed)) == ([], 4)
    assert all("fingerprint" in reason for reason in found.not_replayed.values())
    tables = tables_of_board(HERE / "board-format-1-shift")
    assert set(tables["attacks"].distance) == {"shift", "total_shift"}
    assert tables["attacks"][["median_distance", "optimality"]].isna().all(axis=None)
    assert "budgets" not in tables


@pytest.mark.slow
def test_new_entries_are_compared_by_the_threats_distance(tmp_path):
    board = shutil.copytree(HERE / "board-format-1-shift", tmp_path / "board")
    robench.submit(HERE / "run-format-2-shift", name="new", to=board)
    assert robench.verify(board, progress=False).problems == []
    tables = tables_of_board(board)
    rows = tables["attacks"].set_index(["name", "threat", "attack"]).sort_index()
    assert rows.loc["A lab"].optimality.isna().all()
    for threat, summary in (("shift=0.1", np.max), ("total_shift=2", np.sum)):
        sizes = {}
        for attack in ("fgm", "minimal"):
            cell = robench.load(HERE / "run-format-2-shift").only(threat=threat, attack=attack)
            cell.export(tmp_path / "clouds.npz", overwrite=True)
            with np.load(tmp_path / "clouds.npz") as clouds:
                size = summary(np.linalg.norm(clouds["data"] - clouds["clean"], axis=2), axis=1)
            sizes[attack] = np.where(cell.samples().success, size, np.inf)
        sizes = pd.DataFrame(sizes).query("minimal < inf or fgm < inf")
        for attack, own in sizes.items():
            row = rows.loc["new", threat, attack]
            assert row.median_distance == pytest.approx(own[own < np.inf].median(), rel=1e-5)
            assert row.optimality == pytest.approx((sizes.min(axis=1) / own).mean(), rel=1e-4)
    assert tables["budgets"].groupby("distance")["size"].max().tolist() == [0.1, 2]
