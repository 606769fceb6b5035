"""The table of victims and defenses, on verdicts that can be worked out by hand."""

import json

import pytest
from scipy.stats import binomtest

import robench
from robench.leaderboard.boards import boards_of
from robench.leaderboard.folder import EntryFile
from tests import toys
from tests.leaderboard.made_up import entry


def models(*results, threat="l2=1"):
    """The view `models` of results given as victim, attack, mode and the robust samples."""
    entries = [
        entry(bits, victim=v, attack=a, mode=m, threat=threat, surrogate="s" * (m == "transfer"))
        for v, a, m, bits in results
    ]
    (board,) = boards_of([EntryFile("", b"", each) for each in entries], None)
    return board.records_of("models")


def test_the_worst_case_is_per_sample_and_not_the_least_rate():
    outcomes = [
        ("net", "a", "unaware", "11110000"),
        ("net", "b", "unaware", "01111000"),
        ("net", "auto", "adaptive", "00111111"),
        ("net", "c", "adaptive", "11111110"),
        ("net", "a", "transfer", "11101111"),
    ]
    row = models(*outcomes)[0]
    names = ["clean", "unaware", "adaptive", "transfer", "standard", "worst"]
    assert [8 * row[f"{name}_accuracy"] for name in names] == [8, 3, 5, 7, 6, 1]
    interval = binomtest(1, 8).proportion_ci(method="wilson")
    assert (row["worst_accuracy_low"], row["worst_accuracy_high"]) == pytest.approx(interval)


def test_a_rank_needs_the_ranking_attack_in_adaptive_mode():
    outcomes = [
        ("untried", "auto", "unaware", "1" * 12),
        ("half-tried", "auto:steps=1", "adaptive", "1" * 12),
        ("weak", "auto", "adaptive", "1" * 4 + "0" * 8),
        ("close", "auto", "adaptive", "1" * 8 + "0" * 4),
        ("best", "auto", "adaptive", "1" * 10 + "00"),
    ]
    lines = models(*outcomes)
    # Six to nothing is the least that McNemar's exact test tells apart: p = 2 / 64.
    assert [(line["victim"], line["rank"]) for line in lines] == [
        *[("best", 1), ("close", 1), ("weak", 3)],
        *[("untried", None), ("half-tried", None)],
    ]
    assert lines[-1]["unranked"] == "no result of adaptive auto"
    assert {line["rank"] for line in models(*outcomes, threat="unbounded")} == {None}


def right_only(model, batch, threat):
    return batch.points - batch.points.new_tensor([0.1, 0, 0])


def mirror(points):
    return -points


def test_a_run_shows_the_table_once_it_has_adaptive_cells(tmp_path, monkeypatch):
    monkeypatch.setattr("robench.results.result_set.ranking_attack", lambda: "fgm")
    unaware = toys.run(attacks=[right_only], defenses=["none", mirror], out=tmp_path)
    assert "worst case" not in unaware.render()
    toys.run(attacks=["fgm"], adaptive=True, out=tmp_path)
    impostor = robench.use(right_only, name="fgm")
    toys.run(attacks=[impostor], defenses=[mirror], adaptive=True, out=tmp_path)
    results = robench.load(tmp_path)
    columns = ["defense", "clean_accuracy", "unaware_accuracy", "worst_accuracy", "unranked"]
    assert results.defenses()[columns].values.tolist() == [
        ["none", 0.8, 0.6, 0.4, ""],
        ["mirror", 0.2, 0.2, 0.2, "no result of adaptive fgm"],
    ]
    for format in ("table", "md", "latex"):
        assert "unranked (SignOfX + mirror): no result of adaptive fgm" in results.render(format)
    (picked,) = json.loads(
        results.only(attack="right_only", defense="none").render("json", defenses=True)
    )
    assert (picked["worst_accuracy"], picked["rank"]) == (0.4, 1)


def test_a_value_that_no_row_has_gets_no_column():
    assert "median l2" in toys.run().render("md")
    assert "median l2" not in toys.run(attacks=[robench.use(toys.push, by=0.0)]).render("md")


def test_a_suite_cannot_lower_the_bar(tmp_path):
    (suite := tmp_path / "easy.toml").write_text('ranking_attack = "random"')
    with pytest.raises(robench.RobenchError, match="standard suite's, 'auto'"):
        toys.run(suite=suite)


def test_a_run_with_no_finished_cell_says_so():
    results = toys.run(threats=["linf=0.1,queries=5"], attacks=["fgm"])
    with pytest.raises(robench.RobenchError, match="has no finished cell to show"):
        results.render(defenses=True)
