"""One table in every format, through the API that plugins use."""

import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest

from robench import RobenchError
from robench.render import Column, Row, Table, Value, render

RATE = {"rate": 0.25, "rate_low": 0.1, "rate_high": 0.5}
TABLE = Table(
    ["network", "layer"],
    [Column("rate"), Column("remark", numeric=False)],
    [Row(("net", "conv1"), [Value.of(RATE, "rate"), Value("fine")])],
    facts={"Data": "toys"},
    legend=["Higher is better."],
)


def test_a_table_without_records_gives_its_names_and_numbers():
    record = {"network": "net", "layer": "conv1", "rate": 0.25, "remark": "fine"}
    assert json.loads(render([TABLE], "json")) == [record]
    assert list(csv.DictReader(io.StringIO(render([TABLE], "csv")))) == [record | {"rate": "0.25"}]
    assert "| net | conv1 | 25.0% (10-50) | fine |" in render([TABLE], "md")
    assert r"net & conv1 & 25.0\% (10--50) & fine" in render([TABLE], "latex")
    with pytest.raises(RobenchError, match="did you mean 'latex'"):
        render([TABLE], "latx")


@pytest.mark.parametrize("format", ["table", "md"])
def test_shared_text_is_printed_once(format):
    second = replace(TABLE, facts={"Data": "toys", "Threat": "large"}, notes=["always", "second"])
    text = render([replace(TABLE, notes=["always", "first"]), second], format)
    words = ["toys", "first", "large", "always", "second", "Higher is better."]
    assert [text.count(word) for word in words] == [1] * len(words)
    assert sorted(words, key=text.index) == words


@pytest.mark.parametrize(
    ("format", "active"),
    [("table", "\x1b"), ("md", "|<b>"), ("latex", r"\input"), ("html", "<b>x"), ("csv", ",=")],
)
def test_every_text_stays_text(format, active):
    text = "=|<b>x\\input{x}\x1b[2J"
    row = Row((text, text), [Value(text, (text, text))], remarks=[text])
    captions = {"title": text, "facts": {text: text}, "legend": [text], "notes": [text]}
    other = replace(row, names=("other", "names"))
    written = render([Table([text, "b"], [Column(text)], [row, other], **captions)], format)
    assert "input" in written and active not in written


def test_any_table_fits_the_terminal_and_keeps_every_value():
    generator = np.random.default_rng(0)
    for _ in range(30):
        names, count = generator.integers(1, 5), generator.integers(1, 30)
        options = "option=1," * generator.integers(8)
        rows = [
            Row(
                tuple(f"name{row % (n + 2)}:{options}" for n in range(names)),
                [Value(f"v{row}_{n}_", ("10", "90")) for n in range(count)],
                rank=1 + row,
            )
            for row in range(4)
        ]
        columns = [Column(f"a long heading {n}") for n in range(count)]
        text = render([Table(["kind"] * names, columns, rows)])
        for row in rows:
            assert all(text.count(value.text) == 1 for value in row.values)
            # A line that was too wide would have wrapped, and lost its name.
            lines = [line for line in text.splitlines() if f"v{row.rank - 1}_" in line]
            assert all("name" in line for line in lines)
