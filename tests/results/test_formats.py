import csv
import io
import json
from itertools import pairwise
from time import sleep

import pytest
from markdown_it import MarkdownIt

import robench
from tests.toys import FirstPoints, SignOfX, push, run, ten_blobs

AWKWARD = ["=1+1", "a|b", "<script>", "50%_&", "[red]x[/]", "\x1b[2Jx", "\\input{x}", "*a* `b`"]


@pytest.fixture(scope="module")
def results():
    return run(
        victims=[SignOfX(), FirstPoints()],
        attacks=[push, "random", "gp:steps=2"],
        defenses=["none", "srs"],
        threats=["linf=0.1", "dropped=2", "unbounded"],
        limit=9,
    )


@pytest.fixture(scope="module")
def awkward():
    return run(attacks=[robench.use(push, name=name) for name in AWKWARD])


def test_json_is_strict_and_has_the_promised_fields(results):
    rows = json.loads(results.render("json"), parse_constant=pytest.fail)
    promised = (
        "dataset victim defense attack threat mode samples clean_accuracy robust_accuracy "
        "success_rate violations median_l2 seconds"
    )
    assert len(rows) == 36
    assert all(row.keys() >= set(promised.split()) for row in rows)
    assert {row["rank"] for row in rows if row["threat"] == "unbounded"} == {None}
    assert {row["clean_accuracy"] for row in rows if row["status"] != "ok"} == {None}


def test_csv_holds_the_same_rows(results):
    rows = json.loads(results.render("json"))
    as_text = [{key: "" if v is None else str(v) for key, v in row.items()} for row in rows]
    assert list(csv.DictReader(io.StringIO(results.render("csv")))) == as_text


def test_each_table_fits_80_columns_and_says_what_was_measured(results):
    text = results.render()
    assert max(map(len, text.splitlines())) <= 80
    assert text.splitlines()[:4] == [
        "Dataset  blobs",
        "Samples  9, a subset of 10; seed 0",
        "Threat   linf=0.1",
        "Mode     unaware",
    ]
    assert [text.count(word) for word in ("Dataset ", "Threat ", "flatters")] == [1, 3, 1]
    assert "unbounded (not ranked)" in text


def test_other_columns_can_be_shown(results):
    assert "| median moved | draws |" in results.render("md", ["median_moved", "draws"])
    with pytest.raises(robench.RobenchError, match="did you mean 'median_moved'"):
        results.render("md", ["median_move"])


def test_a_row_for_each_sample(results):
    rows = json.loads(results.only(attack="push", threat="linf=0.1").render("json", samples=True))
    assert len(rows) == 4 * 9
    assert all(row["class"] == ["left", "right"][row["label"]] for row in rows)


def test_names_stay_text_in_markdown(awkward):
    tokens = MarkdownIt("commonmark").enable("table").parse(awkward.render("md"))
    entries = [token.children for before, token in pairwise(tokens) if before.type == "td_open"]
    assert {child.type for children in entries for child in children} == {"text"}
    texts = {"".join(child.content for child in children) for children in entries}
    assert texts >= {name.replace("\x1b", "") for name in AWKWARD}


def test_names_stay_text_in_the_other_formats(awkward):
    assert next(csv.DictReader(io.StringIO(awkward.render("csv"))))["attack"] == "'=1+1"
    latex = awkward.render("latex")
    assert r"50\%\_\&" in latex and r"\textbackslash{}input\{x\}" in latex
    assert "[red]x[/]" in awkward.render() and "\x1b" not in awkward.render()


def test_rates_by_class():
    # One of the left ones is wrong when clean, and two of each class flip.
    data = ten_blobs()
    data.labels[0] = 0
    table = run(dataset=data).by_class().table()
    assert table[["class", "samples", "clean_accuracy", "success_rate"]].values.tolist() == [
        ["left", 6, 5 / 6, 2 / 5],
        ["right", 4, 1.0, 2 / 4],
    ]


def test_tables_by_class_and_with_time_fit_and_keep_every_figure(results):
    by_class = results.only(threat="linf=0.1").by_class()
    text = by_class.render(time=True)
    assert max(map(len, text.splitlines())) <= 80 and "…" not in text
    assert "FirstPoints, defense srs" in text and "ms per" in text
    assert "| victim | defense | class | attack | # | samples |" in by_class.render("md")


def test_the_time_for_a_sample_is_the_attacks_share():
    def slow(model, batch, threat):
        sleep(0.02 * len(batch))
        return batch.points

    row = run(attacks=[slow], batch_size=5).table().iloc[0]
    assert 20 <= row.ms_per_sample <= 1000 * row.seconds / 10


def test_long_options_go_to_a_footnote_and_no_name_is_broken():
    long = "l3a:neighbourhood=ball,distance=chamfer,steps=2"
    lines = run(attacks=[long, "gp:steps=2"], defenses=["sor:k=10,alpha=1,squared=false"]).render()
    assert "sor[1] is sor:k=10,alpha=1.0,squared=false\n" in lines
    assert f"l3a[2] is {long}\n" in lines
    assert sum("%" in line and "gp:steps=2" in line for line in lines.splitlines()) == 1


def test_cells_are_picked_by_the_text_that_made_them():
    made = run(attacks=["gp:steps=1|2", "random"], threats=["moved=3,l2=0.5", "linf=1"], limit=2)
    assert len(made.only(attack="gp", threat="moved=3,l2=.5").table()) == 2
    assert len(made.only(attack="gp:thickness=0.05,steps=2").table()) == 2
    with pytest.raises(robench.RobenchError, match="no attack 'gp:steps=3'"):
        made.only(attack="gp:steps=3")
