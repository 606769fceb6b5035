import json
import shlex

import pytest
from click.testing import CliRunner

from robench import registry
from robench.cli import main
from robench.leaderboard import claims

PLUGIN = """
from pathlib import Path
import robench
from tests import toys

def sign(*, weights: Path | None = None):
    network = toys.SignOfX()
    network.gain.data.fill_(float(weights.read_text()) if weights else 20)
    return network

def blobs():
    centres = [-0.2, 0.2, 0.05, 0.05, -0.05, -0.05, 0.4, 0.4, -0.4, -0.4]
    return toys.blobs(centres * 2, [1, 0, 1, 1, 0, 0, 1, 1, 0, 0] * 2)

def shaken(points, draws, *, by: float = 0.001):
    return points + by * draws.normal(1, 3)

@robench.about(certifies=lambda points, *_: (points[..., 0].mean(1) > 0.3).long() * 2 - 1)
def proving(points):
    return points

def fitted(points, draws):
    '''It answers only on the draws that it has learnt.'''
    draw = Path(f"draw {float(draws.uniform(1)[0])}")
    if Path("learning").exists():
        draw.touch()
    return points if draw.exists() else points * float("nan")

@robench.hookimpl
def robench_attacks():
    return {"push": toys.push}

@robench.hookimpl
def robench_victims():
    return {"sign": sign}

@robench.hookimpl
def robench_defenses():
    return {"shaken": shaken, "fitted": fitted, "proving": proving}

@robench.hookimpl
def robench_datasets():
    return {"blobs": blobs}
"""
SUITES = {
    "standard": {"dataset": "blobs", "threats": ["linf=0.1"], "limit": 20, "ranking_attack": "push"}
}


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Calls the command line in an empty folder, with toys and a standard suite of them.

    Of the 20 blobs, 16 are right when clean, and 8 withstand a push of 0.1.
    """
    monkeypatch.chdir(tmp_path)
    (tmp_path / "toy.py").write_text(PLUGIN)
    card = registry.card
    monkeypatch.setattr(registry, "card", lambda kind, name: SUITES.get(name) or card(kind, name))
    claims._matrices.cache_clear()

    def call(line, status=0, plugin="--plugin toy.py"):
        monkeypatch.setattr("sys.argv", words := ["robench", *shlex.split(f"{plugin} {line}")])
        result = CliRunner().invoke(main, words[1:], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    yield call
    claims._matrices.cache_clear()


@pytest.fixture
def submitted(cli, tmp_path):
    """Runs one cell and submits it to `board`. The result edits the entry's JSON in place."""

    def submit(cell="-v sign -a push", options=""):
        cli(f"run -d blobs {cell} --batch-size 20 --out run")
        cli(f"submit run --name lab --to board {options}")
        (path,) = tmp_path.glob("board/*/*.json")

        def edit(change=lambda entry: None):
            change(entry := json.loads(path.read_text()))
            path.write_text(json.dumps(entry))
            return entry

        return edit

    return submit
