"""A crash while the planner tries a victim or a defense."""

import subprocess
import sys
from pathlib import Path

import pytest

import robench

CRASHING = """
import os, robench

@robench.hookimpl
def robench_victims():
    return {"leaves": lambda: os._exit(0)}

@robench.hookimpl
def robench_defenses():
    return {"aborts": lambda points: os.abort()}
"""


@pytest.mark.slow
def test_a_crash_in_a_trial_fails_only_the_cells_of_its_component(robench_cli):
    Path("mine.py").write_text(CRASHING)
    line = "run -d blobs -t linf=0.1 -v leaves -v sign -a push -f aborts -f none"
    program = [sys.executable, "-m", "robench", "--plugin", "toy.py", "--plugin", "mine.py"]
    assert subprocess.run([*program, *line.split()]).returncode == 1
    table = robench.load("runs/default").table().set_index(["victim", "defense"])
    assert table.reason.to_dict() == {
        ("leaves", "aborts"): "victim leaves: its process ended early with exit code 0",
        ("leaves", "none"): "victim leaves: its process ended early with exit code 0",
        ("sign", "aborts"): "defense aborts: its process ended with SIGABRT",
        ("sign", "none"): "",
    }
    assert table.robust_accuracy["sign", "none"] == 0.4
