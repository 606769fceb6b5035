"""The released runs and boards give the values that their release, or 0.3.0 if later, gave.

`figures/SOURCE/TABLE.csv` holds those values. Never write these files again: a report may gain
columns and change its wording, but no value in them may change. (0.3.0 compared the
entries of `board-format-1-shift` by the wrong distance, so those columns are left out.)
"""

import io
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pytest

import robench

HERE = Path(__file__).parent
PINNED = sorted(HERE.glob("figures/*/*.csv"))
# Together these name a row, so that the order of the rows is free.
ROW_NAMES = [
    *("dataset", "threat", "victim", "defense", "attack", "mode", "surrogate"),
    *("id", "class", "size"),
]


def tables_of_run(folder):
    results = robench.load(folder)
    texts = {
        "cells": results.render("csv"),
        "samples": results.render("csv", samples=True),
        "classes": results.by_class().render("csv"),
        "defenses": results.render("csv", defenses=True),
    }
    return {name: pd.read_csv(io.StringIO(text)) for name, text in texts.items()}


def tables_of_board(folder):
    with TemporaryDirectory() as site:
        robench.publish(folder, out=site)
        files = sorted(Path(site).glob("tables/*/*.csv"))
        return {
            name: pd.concat(pd.read_csv(file) for file in files if file.stem == name)
            for name in {file.stem for file in files}
        }


@cache
def tables_of(source):
    """`submitted-RUN` is the board that a released run makes when it is submitted today."""
    if source.startswith("submitted-"):
        with TemporaryDirectory() as board:
            robench.submit(HERE / source.removeprefix("submitted-"), name="lab", to=board)
            return tables_of_board(board)
    return (tables_of_run if source.startswith("run") else tables_of_board)(HERE / source)


def in_order(table):
    return table.sort_values([name for name in ROW_NAMES if name in table], ignore_index=True)


@pytest.mark.parametrize("file", PINNED, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_no_value_has_changed(file):
    expected = pd.read_csv(file)
    found = tables_of(file.parent.name)[file.stem][expected.columns]
    pd.testing.assert_frame_equal(in_order(found), in_order(expected), check_dtype=False, rtol=1e-6)


def test_every_released_run_and_board_is_pinned():
    released = {folder.name for folder in (*HERE.glob("run-*"), *HERE.glob("board-*"))}
    assert released and released <= {file.parent.name for file in PINNED}
