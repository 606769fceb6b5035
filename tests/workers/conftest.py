import pytest

# A user's plugin, with a helper beside it. It notes in a log which process does what.
PLUGIN = """
import os, signal, time
from functools import cache
from pathlib import Path

import torch
import robench
import sideways
from tests import toys

def note(*words):
    with open({log!r}, "a") as log:
        print(os.getpid(), *words, file=log)

def arrive():
    note("loaded", os.getppid())
    return Tag()

class Tag:
    def __reduce__(self):
        return arrive, ()

    def __deepcopy__(self, memo):
        return self

def tagged():
    network = toys.FirstPoints()
    network.tag = Tag()
    return network

@cache
def size_in(file):
    return float(file.read_text())

def wander(model, batch, threat, *, size: Path):
    note("attacked", torch.get_num_threads(), size, *batch.ids)
    print("an attack that talks")
    if "7" in batch.ids and os.environ.pop("MORTAL", None):
        try:
            open({log!r} + ".death", "x").close()
        except FileExistsError:
            pass
        else:
            os.kill(os.getppid(), signal.SIGKILL)  # The Dask worker.
            time.sleep(60)
    signs = model(batch.points).sign()[:, :1, None]
    return sideways.moved(batch.points, size_in(size) * signs * torch.rand(len(signs), 16, 1))

def broken(model, batch, threat):
    raise ValueError("out of luck")

@robench.hookimpl
def robench_attacks():
    return {{"wander": wander, "broken": broken}}

@robench.hookimpl
def robench_victims():
    return {{"tagged": tagged}}
"""


@pytest.fixture
def matrix(tmp_path):
    """Arguments of `toys.run`: an order-dependent victim, a random attack and a random defense."""
    (home := tmp_path / "home").mkdir()
    (home / "mine.py").write_text(PLUGIN.format(log=str(tmp_path / "log")))
    (home / "sideways.py").write_text("def moved(points, by):\n    return points + by\n")
    (home / "size").write_text("0.1")
    return {
        "plugins": [str(home / "mine.py")],
        "victims": ["tagged"],
        "attacks": [f"wander:size={home / 'size'}", "pgd:steps=2", "broken"],
        "defenses": ["none", "srs:drop=4"],
        "batch_size": 2,
    }


@pytest.fixture
def notes(tmp_path):
    """The log's lines of one kind since `clear`, as (process id, words)."""

    def read(kind):
        lines = [line.split() for line in (tmp_path / "log").read_text().splitlines()]
        return [(int(line[0]), line[2:]) for line in lines if line[1] == kind]

    read.clear = lambda: (tmp_path / "log").write_text("")
    return read
