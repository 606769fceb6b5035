"""A real Dask scheduler and real workers, each a process on loopback."""

import ctypes
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time

import pandas as pd
import pytest

import robench
from robench.workers import dask_pool
from tests.toys import push, run, verdicts

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def address(start, tmp_path):
    contact = tmp_path / "scheduler.json"
    scheduler = start("scheduler", "--port", "0", "--scheduler-file", str(contact))
    while not (contact.exists() and contact.read_text().strip().endswith("}")):
        assert scheduler.poll() is None
        time.sleep(0.05)
    return json.loads(contact.read_text())["address"]


@pytest.fixture
def start(tmp_path):
    """Starts a Dask program in a folder of its own, from which the user's code cannot be found."""
    (elsewhere := tmp_path / "elsewhere").mkdir()
    started = []

    def go(program, *arguments, **variables):
        command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *LOOPBACK, *arguments]
        environment = os.environ | {"PYTHONPATH": "", "TMPDIR": str(elsewhere)} | variables
        started.append(subprocess.Popen(command, cwd=elsewhere, env=environment))
        return started[-1]

    yield go
    for process in started:
        process.kill()
        process.wait()


@pytest.mark.slow
def test_a_cluster_refuses_a_stranger_loses_a_worker_and_gives_the_local_verdicts(
    start, address, matrix, notes, tmp_path, caplog
):
    (extra := tmp_path / "site" / "extra-1.0.dist-info").mkdir(parents=True)
    (extra / "METADATA").write_text("Name: extra\nVersion: 1.0\n")
    (extra / "entry_points.txt").write_text("[robench]\nextra = extra\n")
    (extra.parent / "extra.py").touch()
    local = run(**matrix)
    notes.clear()
    worker = "worker", address, "--nthreads", "1", "--no-nanny"

    start(*worker, PYTHONPATH=str(extra.parent))
    with pytest.raises(robench.RobenchError, match=r"refused: the plugin extra is .* absent here"):
        run(**matrix, scheduler=address)

    workers = [start(*worker, MORTAL="1") for _ in range(2)]
    with distributed.Client(address, set_as_default=False) as client:
        client.wait_for_workers(3, timeout=300)
        remote = run(**matrix, scheduler=client, out=tmp_path / "run")
    assert {each.poll() for each in workers} == {None, -signal.SIGKILL}
    assert "is refused" in caplog.text and "is gone; another takes over" in caplog.text

    pd.testing.assert_frame_equal(verdicts(remote), verdicts(local))
    assert remote.table().reason.tolist() == local.table().reason.tolist()
    assert remote.failures == ["attack broken: ValueError: out of luck"]
    assert sorted(int(words[0]) for _, words in notes("loaded")) == sorted(w.pid for w in workers)
    # Five blocks, and again the one that was lost; each from a copy of the option's file.
    files = [words[1] for _, words in notes("attacked")]
    assert len(files) == 6 and all("elsewhere" in file for file in files)


@pytest.mark.slow
def test_a_dask_worker_outlives_a_crash_and_one_with_too_little_memory_says_so(
    start, address, tmp_path, caplog
):
    def segfaults(points):
        if os.getpid() != home:
            ctypes.string_at(0)
        return points

    def hungry(model, batch, threat):
        held = b"x" * (1 << 30)
        time.sleep(60)
        return held

    home = os.getpid()
    worker = start("worker", address, "--nthreads", "1", "--no-nanny", "--memory-limit", "1GiB")
    with pytest.raises(robench.RobenchError) as refusal:
        run(
            attacks=[push, hungry],
            defenses=[segfaults, "none"],
            scheduler=address,
            out=tmp_path / "run",
        )
    assert "memory limit of 1,024 MiB while running attack hungry" in str(refusal.value)
    assert worker.poll() is None and "is gone" not in caplog.text
    assert "SignOfX behind segfaults: its process ended with SIGSEGV" in caplog.text
    table = robench.load(tmp_path / "run").table().set_index(["attack", "defense"])
    assert table.success_rate["push", "none"] == 0.5


def test_each_documented_recipe_gives_a_worker_the_memory_that_it_needs(request):
    manual = (request.config.rootpath / "docs/scale.md").read_text("utf-8")
    processes, job = re.search(r'SLURMCluster\(.*processes=(\d+), memory="(\w+)"', manual).groups()
    assert dask.utils.parse_bytes(job) / int(processes) >= dask_pool.WORKER_MEMORY
    limit = re.search(r"^dask worker .* --memory-limit (\w+)", manual, re.MULTILINE)[1]
    assert dask.utils.parse_bytes(limit) >= dask_pool.WORKER_MEMORY
    assert int(re.search(r"--mem-per-cpu=(\d+)G", manual)[1]) << 30 >= dask_pool.WORKER_MEMORY


def test_a_scheduler_that_is_not_there_is_named_before_any_work(tmp_path):
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "50ms"}):
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(robench.RobenchError, match=f"no Dask scheduler at {address}"):
            run(scheduler=address, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_extra_is_named_if_dask_is_not_installed(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(robench.RobenchError, match=r"pip install '\.\[cluster\]'"):
        run(scheduler="tcp://127.0.0.1:1")


@pytest.mark.slow
def test_a_worker_with_an_old_helper_module_computes_with_the_commands(
    start, address, tmp_path, monkeypatch
):
    for folder, sign in ((tmp_path / "old", -1), (tmp_path / "new", 1)):
        folder.mkdir()
        (folder / "step_sign.py").write_text(f"SIGN = {sign}")
    monkeypatch.syspath_prepend(tmp_path / "new")

    def attack(model, batch, threat):
        from step_sign import SIGN

        return push(model, batch, threat, by=0.1 * SIGN)

    options = "--nthreads", "1", "--no-nanny", "--preload", "step_sign"
    start("worker", address, *options, PYTHONPATH=str(tmp_path / "old"))
    assert run(attacks=[attack], scheduler=address).table().robust_accuracy.item() == 0.4
