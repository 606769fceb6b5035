import csv
import html.parser
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy.stats import quantile_test

import robench
from robench.base.statistics import median_interval
from robench.leaderboard.folder import Checks, read_entries, write_record
from tests.leaderboard.made_up import HOSTILE, entry, file, hostile_entries

ROOT = Path(__file__).parents[2]


@pytest.fixture
def table(tmp_path):
    """Publishes `tmp_path / "board"`, and gives some columns of its one board's table."""

    def read(name, *columns):
        robench.publish(tmp_path / "board", out=tmp_path / "site")
        (path,) = tmp_path.glob(f"site/tables/*/{name}.csv")
        rows = csv.DictReader(path.read_text(encoding="utf-8").splitlines())
        return [tuple(row[column] for column in columns) for row in rows]

    return read


def test_a_new_attack_lowers_an_old_entry_but_a_forged_one_no_verified_one(tmp_path, table):
    file(board := tmp_path / "board", entry("11111100"))
    columns = "victim", "rank", "standard_accuracy", "worst_accuracy", "unverified_claim"
    honest = [Checks(sha256=read_entries(board)[0][0].sha256, own_run=True)]
    file(board, entry("00111111", attack="new", name="rival", mode="unaware"))
    assert table("models", *columns) == [("net", "1", "0.75", "0.5", "")]
    write_record(board, honest)
    file(board, entry("11111111", victim="boast"), entry("00000000", weights="1" * 64, name="x"))
    assert table("models", *columns) == [
        ("net", "1", "0.75", "0.75", "0.5"),
        ("boast", "", "", "1.0", ""),
        ("net#2", "", "", "0.0", ""),
    ]
    assert ("new", "", "unverified") in table("attacks", "attack", "rank", "status")


def test_attacks_budgets_classes_and_transfer(tmp_path, table):
    file(
        tmp_path / "board",
        entry("00110", "11110", [0.2, 0.8, 1, 1, 0], attack="a"),
        entry("01010", "11110", [0.4, 1, 0.6, 1, 0], attack="b", mode="transfer", surrogate="s"),
    )
    rows = table("attacks", "success_rate", "median_distance", "coverage", "optimality")
    assert np.array(rows, float) == pytest.approx(
        np.array([[0.5, 0.5, 2 / 3, 2 / 3], [0.5, 0.5, 2 / 3, (0.2 / 0.4 + 0 + 1) / 3]])
    )
    curve = np.array(table("budgets", "size", "worst_accuracy"), float).tolist()
    assert curve == [[0, 0.8], [0.25, 0.6], [0.5, 0.6], [0.75, 0.4], [1, 0.2]]
    assert table("classes", "class", "worst_accuracy") == [("left", "0.0"), ("right", "0.5")]
    assert table("transfer", "surrogate", "success_rate") == [("s", "0.5")]
    assert table("matrix", "attack", "robust_accuracy") == [("a", "0.4"), ("b", "0.4")]


@pytest.mark.parametrize("count", [5, 6, 17, 100])
def test_a_medians_interval_is_scipys(count):
    values = np.random.default_rng(0).random(count)
    expected = tuple(quantile_test(values).confidence_interval())
    assert median_interval(values) == (None if np.isnan(expected).any() else expected)


def test_other_threats_data_samples_and_seeds_get_boards_of_their_own(tmp_path):
    others = [{}, {"threat": "l2=2"}, {"fingerprint": "f" * 64}, {"seed": 1}]
    file(tmp_path / "board", entry("110"), *(entry("1100", **fields) for fields in others))
    robench.publish(tmp_path / "board", out=tmp_path / "site")
    assert len(list(tmp_path.glob("site/tables/*/models.csv"))) == 5
    shutil.rmtree(tmp_path / "board")
    file(tmp_path / "board", entry("110"))
    (tmp_path / "site/CNAME").touch()
    robench.publish(tmp_path / "board", out=tmp_path / "site")
    assert len(list(tmp_path.glob("site/entries/*.html"))) == 1
    assert (tmp_path / "site/CNAME").exists()
    (tmp_path / "mine/assets").mkdir(parents=True)
    with pytest.raises(robench.RobenchError, match="is no robench site"):
        robench.publish(tmp_path / "board", out=tmp_path / "mine")


class Cells(html.parser.HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.texts = set(), set()
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.add(text)


def test_names_stay_text(tmp_path, table, cli):
    file(tmp_path / "board", *hostile_entries())
    assert {name.removeprefix("'") for (name,) in table("attacks", "name")} == set(HOSTILE)
    assert ("'=1+1",) in table("attacks", "name")
    (folder,) = tmp_path.glob("site/tables/*")
    parser = MarkdownIt("commonmark").enable("table")
    for name in ("models", "attacks", "classes"):
        page = Cells(parser.render((folder / f"{name}.md").read_text(encoding="utf-8")))
        assert page.texts >= set(HOSTILE)
        assert not page.tags & {"script", "a", "em"}
    assert r"50\%\_\&" in (folder / "attacks.tex").read_text(encoding="utf-8")
    if shutil.which("pdflatex"):
        inputs = "".join(rf"\input{{{path.name}}}" for path in folder.glob("*.tex"))
        paper = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{inputs}"
        command = ["pdflatex", "-halt-on-error", "-draftmode", paper + r"\end{document}"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    (tmp_path / "board/[red]50%_&\x1b[2J.json").write_text("{}")
    assert "FAILED [red]50%_& [2J.json: format" in cli("verify board", 1)


def test_stale_tables_and_headlines_are_found(cli):
    file(board := Path("board"), entry("1100", attack="push"), entry("1000", threat="l2=2"))
    Path("README.md").write_text("Top\n<!-- leaderboard -->\n<!-- /leaderboard -->\nEnd\n")
    line = "publish board --tables --readme README.md"
    cli(f"{line} --check", 1)
    cli(line)
    cli(f"{line} --check")
    text = Path("README.md").read_text(encoding="utf-8")
    assert "| net | 100% (51-100) | #1 · 50.0% (15-85) |" in text
    assert (text[:4], text[-4:]) == ("Top\n", "End\n")
    next(board.glob("*/*l2-2*.json")).unlink()
    assert cli(f"{line} --check", 1).count("Out of date") == 2
    cli(line)
    assert len(list(board.glob("tables/*.md"))) == 2


def without_torch(*words):
    code = "import sys; sys.modules['torch'] = None; from robench.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
def test_a_runs_page_needs_no_torch():
    without_torch("report", ROOT / "tests/released/run-format-2", "--format", "html")


@pytest.mark.slow
def test_a_thousand_entries_publish_without_torch(tmp_path):
    generator, classes = np.random.default_rng(0), [f"class {n}" for n in range(40)]
    for number in range(1000):
        names = {"victim": f"net{number % 100}", "attack": f"attack{number // 100}"}
        file(tmp_path / "board", entry(generator.random(100) < 0.8, classes=classes, **names))
    without_torch("publish", tmp_path / "board", "--out", tmp_path / "site")
    assert len(list(tmp_path.glob("site/entries/*.html"))) == 1000


@pytest.mark.skipif(not any(ROOT.glob("leaderboards/*/*.json")), reason="there are no entries")
@pytest.mark.slow
def test_the_projects_own_board_holds_and_its_tables_are_current():
    without_torch("verify", ROOT / "leaderboards", "--no-replay")
    readmes = [path for path in ROOT.glob("README.md") if b"<!-- leaderboard" in path.read_bytes()]
    marked = [f"--readme={path}" for path in readmes]
    without_torch("publish", ROOT / "leaderboards", "--tables", *marked, "--check")


def test_the_headline_leaves_out_a_value_that_no_adaptive_attack_has_tried(cli):
    ranked = (entry("1000", attack="push", victim=f"net{n}", threat=f"l2={n}") for n in (1, 2))
    file(Path("board"), *ranked, entry("1110", victim="net2", attack="weak"))
    Path("README.md").write_text("<!-- leaderboard --><!-- /leaderboard -->")
    cli("publish board --readme README.md")
    text = Path("README.md").read_text(encoding="utf-8")
    assert (text.count("#1 · 25.0%"), text.count("75.0%")) == (2, 0)
