"""A run and the leaderboard made from it go through the same results, views and formats."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import robench
from robench import RobenchError
from robench.cli import main
from robench.results import views
from robench.suites import Choices, suite_for
from tests import toys
from tests.leaderboard.made_up import entry, file

FORMATS = ["table", "json", "csv", "md", "latex", "html"]
PAGE_VIEWS = ["models", "attacks", "matrix", "budgets", "transfer", "classes"]
METRIC = """
import numpy as np
import robench

def lean(clean, attacked, verdicts):
    "The mean x of the clean clouds of class 1."
    return np.where(verdicts.labels == 1, clean[..., 0].mean(1), np.nan)

@robench.hookimpl
def robench_metrics():
    return {"lean": lean}
"""
NEW_VIEW = """
from robench.results.table import Column, Row, Table, Value
from robench.results.views import view

@view(position=99)
def table(results):
    rows = [Row((e.attack,), [Value(f"{e.successes} fooled")]) for e in results.shown]
    yield Table(["attack"], [Column("count")], rows, facts=results.facts)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds `run`, with every mode and a plugin's metric, and the `board` submitted from it."""
    folder = tmp_path_factory.mktemp("both")
    (plugin := folder / "lean.py").write_text(METRIC)
    common = {"plugins": [plugin], "out": folder / "run"}
    toys.run(attacks=[toys.push, robench.use(toys.push, by=0.01)], **common)
    toys.run(adaptive=True, **common)
    toys.run(surrogates=[toys.SignOfX()], **common)
    robench.submit(folder / "run", name="lab", to=folder / "board")
    robench.publish(folder / "board", out=folder / "site")
    return folder


def published(site, view):
    (path,) = site.glob(f"tables/*/{view}.csv")
    return pd.read_csv(path)


@pytest.mark.parametrize("view", PAGE_VIEWS)
def test_a_view_of_a_run_equals_that_of_its_board(folder, view):
    of_run = robench.load(folder / "run").table(view).replace("", np.nan)
    # Among equally strong attacks the first is named, and a board has them in another order.
    of_run = of_run.drop(columns="strongest_attack", errors="ignore").dropna(axis=1, how="all")
    of_board = published(folder / "site", view)[of_run.columns]
    order = [name for name in ("attack", "mode", "class", "size") if name in of_run] or ["victim"]
    tables = (each.sort_values(order, ignore_index=True) for each in (of_run, of_board))
    pd.testing.assert_frame_equal(*tables, check_dtype=False, rtol=1e-6)


@pytest.mark.parametrize("format", FORMATS)
def test_every_view_renders_in_every_format(folder, format):
    results = robench.load(folder / "run")
    for view in [*PAGE_VIEWS, "cells"]:
        assert "SignOfX" in results.render(format, view=view)
    assert "SignOfX" in results.render(format, across="mode")
    assert "SignOfX" in results.only(mode="unaware").render(format, mce="SignOfX")


def test_one_new_file_adds_a_table_everywhere(folder, tmp_path, monkeypatch):
    (tmp_path / "counts.py").write_text(NEW_VIEW)
    monkeypatch.setattr(views, "__path__", [*views.__path__, str(tmp_path)])
    for format in FORMATS:
        words = ["report", str(folder / "run"), "--view", "counts", "--format", format]
        assert "4 fooled" in CliRunner().invoke(main, words).output
    assert "4 fooled" in robench.load(folder / "run").render("html")
    board = shutil.copytree(folder / "board", tmp_path / "board")
    robench.publish(board, out=(site := tmp_path / "site"), tables=True)
    files = [site / "index.html", *site.glob("tables/*/counts.*"), *board.glob("tables/blobs*.md")]
    assert ["4 fooled" in path.read_text(encoding="utf-8") for path in files] == [True] * 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"view": "modles"}, "did you mean 'models'"),
        ({"view": "models", "time": True}, "'models' does not take --time"),
        ({"view": "mce"}, "'mce' needs --mce"),
        ({"view": "matrix", "defenses": True}, "views matrix and models"),
        ({"view": "transfer"}, "no finished cell to show in the view 'transfer'"),
    ],
)
def test_a_view_that_cannot_be_shown_says_why(folder, options, message):
    with pytest.raises(RobenchError, match=message):
        robench.load(folder / "run").only(mode="unaware").render(**options)


def test_a_plugins_metric_reaches_the_board(folder):
    # The blobs of class 1 are centred at these x.
    expected = np.mean([-0.2, 0.05, 0.05, 0.4, 0.4])
    assert published(folder / "site", "attacks").mean_lean.tolist() == pytest.approx([expected] * 4)
    page = (folder / "site/index.html").read_text(encoding="utf-8")
    assert "mean lean" in page and "0.140" in page


@pytest.mark.parametrize("name", ["robust_accuracy", "success_rate_low", "rank", "median_l2", "l2"])
def test_an_entrys_metric_cannot_replace_a_checked_value(folder, tmp_path, name):
    content = json.loads(next(folder.glob("board/*/*.json")).read_text())
    forged = {"summary": "rate", "shown": "always", "values": [1.0] * 10}
    content["verdicts"]["metrics"][name] = forged
    (tmp_path / "forged.json").write_text(json.dumps(content))
    (problem,) = robench.verify(tmp_path, replay=False).problems
    assert f"a metric cannot be called '{name}'" in problem.text


def test_a_board_says_when_different_versions_made_its_entries(tmp_path):
    def text():
        robench.publish(tmp_path, tables=True)
        return next(tmp_path.glob("tables/toys*.md")).read_text(encoding="utf-8")

    file(tmp_path, *(entry("10", name=name, versions={"robench": "0.3.0"}) for name in "ab"))
    assert "different versions" not in text()
    file(tmp_path, entry("10", name="c", versions={"robench": "0.4.0"}))
    assert "different versions of robench made these results (2 by 0.3.0, 1 by 0.4.0)" in text()


def test_a_limit_on_counts_shows_the_count_and_no_l2():
    def drop(model, batch, threat):
        order = (batch.points[..., 0] * (2 * batch.labels[:, None] - 1)).argsort(1)
        return robench.Clouds(batch.points, order.argsort(1) < 10)

    text = toys.run(attacks=[drop], threats=["dropped=6"]).render("md")
    assert "median dropped" in text and "| 6.00 |" in text and "median l2" not in text


@pytest.mark.slow
def test_submit_needs_neither_the_command_nor_the_data_nor_torch(tmp_path):
    data = {"dataset": "shapes:per_class=1,points=32", "limit": 3}
    toys.run(**data, victims=["pointnet"], attacks=["random"], out=tmp_path / "run")
    code = "import sys; sys.modules['torch'] = None; from robench.cli import main; main()"
    words = ["submit", tmp_path / "run", "--name", "lab", "--to", tmp_path / "board"]
    subprocess.run([sys.executable, "-c", code, *words], check=True)
    stored = json.loads(next(tmp_path.glob("board/*/*.json")).read_text())
    assert sorted(stored["dataset_spec"].replace(":", ",").split(",")) == [
        *("per_class=1", "points=32", "shapes")
    ]
    assert (stored["selection"], stored["weights_with_code"]) == ("limit", False)


def test_a_run_like_the_first_one_leaves_room_for_its_progress_on_one_screen(tmp_path):
    for matrix in suite_for(None, Choices()).matrix:
        victims = [robench.use(toys.SignOfX(), name=name) for name in matrix.victims]
        attacks = [robench.use(toys.push, name=name) for name in matrix.attacks]
        choices = {"defenses": matrix.defenses, "adaptive": matrix.adaptive, "out": tmp_path}
        toys.run(victims=victims, attacks=attacks, **choices)
    text = robench.load(tmp_path).render()
    # `robench run` adds two lines of progress, and one with the next command.
    assert len(text.splitlines()) <= 24 - 3
    assert [text.count(word) for word in ("Dataset", "95%", "flatters")] == [1, 1, 1]


def test_a_suite_writes_a_view_and_a_misspelt_one_stops_it_before_the_run(tmp_path):
    text = 'limit = 2\nattacks = ["random"]\ndataset = "shapes:per_class=1,points=32"\n'
    (suite := tmp_path / "suite.toml").write_text(text + '[[report]]\nto = "a.md"\nview = "matrx"')
    with pytest.raises(RobenchError, match="did you mean 'matrix'"):
        robench.run(suite, out=tmp_path / "run", progress=False)
    assert not (tmp_path / "run").exists()
    suite.write_text('[[report]]\nto = "a.md"\nview = "matrix"')
    toys.run(suite=suite, out=tmp_path / "run")
    assert "push (unaware)" in (tmp_path / "run/reports/a.md").read_text(encoding="utf-8")
