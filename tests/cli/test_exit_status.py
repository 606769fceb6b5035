"""A crash costs only its component's cells, and a command that is cut short never exits with 0."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import robench

PROGRAM = [sys.executable, "-m", "robench", "--plugin", "mine.py"]

CRASHING = """
import os, robench

def leaves(model, batch, threat):
    os._exit(0)

@robench.hookimpl
def robench_attacks():
    return {"leaves": leaves}
"""

# It needs no torch, so its process starts at once.
WAITING = """
import click, os, time, robench

@click.command()
def wait():
    try:
        print(os.getpid(), flush=True)
        time.sleep(60)
    except KeyboardInterrupt:
        time.sleep(0.1)
        print("cleaned up")
        raise SystemExit(130)

@click.command()
def ask():
    breakpoint()

@robench.hookimpl
def robench_commands():
    return {"wait": wait, "ask": ask}
"""


def call(source, line, **options):
    Path("mine.py").write_text(source)
    return subprocess.run([*PROGRAM, *line.split()], capture_output=True, text=True, **options)


@pytest.mark.slow
def test_a_run_without_workers_gets_past_a_crash(robench_cli):
    done = call(CRASHING, "--plugin toy.py run -d blobs -t linf=0.1 -v sign -a leaves -a push")
    assert done.returncode == 1
    assert "exit code 0 while running attack leaves on sign" in done.stderr
    table = robench.load("runs/default").table().set_index("attack")
    assert table.reason["leaves"] == "attack leaves: its process ended early with exit code 0"
    assert table.robust_accuracy["push"] == 0.4 and done.stdout.count("40.0%") >= 1


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("os._exit(0)", "exit code 0 while running the import of the plugin mine.py"),
        ("os.abort()", "SIGABRT while running the import of the plugin mine.py"),
        ("sys.exit(0)", "plugin mine.py failed to load: SystemExit"),
        (
            "@robench.hookimpl\ndef robench_commands(): os._exit(0)",
            "robench_commands of mine.py failed: its process ended early with exit code 0",
        ),
    ],
)
def test_a_plugin_that_ends_the_process_as_it_loads_is_named(robench_cli, source, message):
    done = call(f"import os, sys, robench\n{source}", "anything")
    assert done.returncode > 0 and message in done.stderr


@pytest.mark.parametrize("line", ["run", "judge a.npy", "train -v pointnet --out a.safetensors"])
def test_a_dataset_that_calls_exit_fails_the_command(robench_cli, line):
    np.save("a.npy", np.random.default_rng(0).random((2, 16, 3)))
    Path("mine.py").write_text(
        "import sys, robench\n@robench.hookimpl\n"
        "def robench_datasets(): return {'leaves': lambda: sys.exit(0)}"
    )
    result = robench_cli(f"--plugin mine.py {line} -d leaves")
    assert result.exit_code > 0 and "called sys.exit(0)" in result.stderr


def test_unfinished_cells_fail_the_command(robench_cli):
    Path("mine.py").write_text(
        "import shutil, robench\n"
        "def tidy(model, batch, threat):\n"
        "    if batch.ids[0] != '0': shutil.rmtree('runs/default/blocks')\n"
        "    return batch.points + 0.01\n"
        "@robench.hookimpl\ndef robench_attacks(): return {'tidy': tidy}"
    )
    line = "--plugin toy.py --plugin mine.py run -d blobs -v sign -a tidy --batch-size 5"
    result = robench_cli(line)
    assert result.exit_code == 1 and "unfinished" in result.stdout


@pytest.mark.parametrize(
    ("send", "number", "status", "output"),
    [
        (os.kill, signal.SIGTERM, 143, ""),
        (os.kill, signal.SIGKILL, -9, ""),
        (os.kill, signal.SIGINT, 130, "cleaned up\n"),
        (os.killpg, signal.SIGINT, 130, "cleaned up\n"),
    ],
    ids=["SIGTERM", "SIGKILL", "SIGINT", "Ctrl-C"],
)
def test_a_signal_ends_the_whole_command(robench_cli, tmp_path, send, number, status, output):
    Path("mine.py").write_text(WAITING)
    (temporary := tmp_path / "temporary").mkdir()
    with subprocess.Popen(
        [*PROGRAM, "wait"],
        env=os.environ | {"TMPDIR": str(temporary)},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as program:
        assert psutil.pid_exists(int(program.stdout.readline()))
        send(program.pid, number)
        # The pipe ends only once every process has.
        assert program.communicate(timeout=30)[0] == output
    assert program.returncode == status and not any(temporary.iterdir())


def test_a_debugger_reads_standard_input(robench_cli):
    done = call(WAITING, "ask", input="p 6 * 7\ncontinue\n")
    assert done.returncode == 0 and "(Pdb) 42" in done.stdout


def test_a_result_that_nobody_reads_is_a_failure(robench_cli):
    robench_cli("--plugin toy.py run -d blobs -t linf=0.1 -v sign -a push --shard 1/1 --out part")
    reader, writer = os.pipe()
    os.close(reader)
    line = [*PROGRAM[:3], "merge", "part", "--out", "whole"]
    assert subprocess.run(line, stdout=writer).returncode == 1
    os.close(writer)
    assert robench.load("whole").table().status[0] == "ok"
