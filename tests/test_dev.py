"""What `dev.py` installs for each command."""

import re
import runpy
import subprocess
import tomllib
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Calls a copy of `dev.py`, and returns the extras' packages that it would have installed."""
    for name in ("dev.py", "pyproject.toml", "constraints.txt"):
        (tmp_path / name).write_bytes((ROOT / name).read_bytes())
    calls, main = [], runpy.run_path(str(tmp_path / "dev.py"))["main"]
    monkeypatch.setattr(venv, "create", lambda folder, **_: folder.mkdir(exist_ok=True))
    monkeypatch.setattr(subprocess, "call", lambda command, **_: calls.append(command[-1]))
    monkeypatch.setitem(main.__globals__, "call", lambda *_, **__: 0)

    def call(line):
        calls.clear()
        main(line.split())
        extras = [name for target in calls for name in re.findall(r"\w+", target)]
        wanted = [each for name in extras for each in PROJECT["optional-dependencies"][name]]
        return {re.match(r"[\w-]+", each)[0] for each in wanted} if calls else None

    return call


def test_each_command_installs_only_what_it_needs_and_only_once(installed):
    assert installed("run") == set()
    assert {"mypy", "playwright"} & installed("lint") == {"mypy"}
    assert {"mypy", "playwright"} & installed("test -q") == {"playwright"}
    assert installed("run --scheduler tcp://127.0.0.1:8786") == {"distributed"}
    assert [installed(line) for line in ("run", "lint", "test")] == [None] * 3


def test_the_lowest_set_pins_every_dependency_and_a_torch_that_loads_safely(installed, capsys):
    assert installed("lowest") is None
    pins = dict(line.split("==") for line in capsys.readouterr().out.splitlines())
    assert len(pins) == len(PROJECT["dependencies"]) + 1
    # Before 2.6, a checkpoint can run code in spite of weights_only=True (CVE-2025-32434).
    assert (2, 6) <= tuple(map(int, pins["torch"].split(".")[:2])) < (2, 11)
