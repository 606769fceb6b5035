import os
import signal
import subprocess
import sys
import threading
import time

import pandas as pd
import psutil
import pytest
import torch

import robench
from robench.workers import execution, machine
from robench.workers.machine import WorkerResources
from tests.toys import push, run, verdicts

SCRIPT = """
import torch
from tests import toys

print("the script runs")

class Mine(torch.nn.Module):
    def forward(self, points):
        return points.amax(1)[:, :2]

step = 0.05
matrix = {matrix!r}
matrix["victims"].append(Mine())
matrix["attacks"].append(lambda model, batch, threat: batch.points - step)
toys.run(**matrix, out="workers", workers=2)
open("log", "a").write("0 finished\\n")
toys.run(**matrix, out="alone", workers=1)
"""


@pytest.mark.slow
def test_workers_give_the_verdicts_of_one_process_from_a_script_with_no_guard(
    matrix, notes, tmp_path, request
):
    (tmp_path / "script.py").write_text(SCRIPT.format(matrix=matrix))
    environment = os.environ | {"PYTHONPATH": str(request.config.rootpath), "OMP_NUM_THREADS": "2"}
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0 and "without workers" not in done.stderr, done.stderr
    assert done.stdout.count("the script runs") == 1 and "the script runs" not in done.stderr
    # Two victims' five blocks in each run. What workers print is kept off the standard output.
    assert done.stdout.count("that talks") == done.stderr.count("that talks") == 10
    assert done.stderr.count("attack broken: ValueError: out of luck") == 2

    by_workers, alone = robench.load(tmp_path / "workers"), robench.load(tmp_path / "alone")
    pd.testing.assert_frame_equal(verdicts(by_workers), verdicts(alone))
    assert by_workers.table().reason.tolist() == alone.table().reason.tolist()
    assert 0 < verdicts(alone).success.sum() < len(verdicts(alone))

    workers = sorted(process for process, _ in notes("loaded"))
    assert len(workers) == len(set(workers)) == 2
    assert {words[0] for process, words in notes("attacked") if process in workers} == {"1"}
    assert not any(map(psutil.pid_exists, workers))


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 2)


def test_a_short_run_and_a_debugged_one_stay_in_this_process(two_cores, monkeypatch):
    monkeypatch.setattr(execution, "LocalPool", lambda *_: pytest.fail("workers were started"))
    assert run(batch_size=1).table().success_rate[0] == 0.5
    assert run(batch_size=1, workers=2, pdb=True).table().success_rate[0] == 0.5


@pytest.mark.slow
def test_a_long_run_starts_workers_and_does_itself_what_fails_only_there(
    two_cores, monkeypatch, caplog
):
    monkeypatch.setattr(execution, "SECONDS_WORTH_WORKERS", 0)
    home = os.getpid()

    def homesick(model, batch, threat):
        assert os.getpid() == home, "far from home"
        return push(model, batch, threat)

    table = run(attacks=[homesick], batch_size=1).table()
    assert table[["status", "success_rate"]].values.tolist() == [["ok", 0.5]]
    assert "going on without workers: only in worker" in caplog.text
    assert "far from home" in caplog.text


def test_what_cannot_be_sent_to_a_worker_is_done_here(caplog):
    lock = threading.Lock()

    def careful(model, batch, threat):
        with lock:
            return push(model, batch, threat)

    assert run(attacks=["random", careful], workers=2).table().success_rate[1] == 0.5
    assert "careful on SignOfX, or one of its defenses or metrics, cannot be sent" in caplog.text


@pytest.mark.slow
def test_ctrl_c_ends_the_workers_and_keeps_what_is_finished(tmp_path):
    home, ids = os.getpid(), list("0123")

    def interrupted(model, batch, threat):
        if os.getpid() != home and batch.ids[0] in "23":
            (tmp_path / f"{os.getpid()}.pid").touch()
            if batch.ids[0] == "3":
                os.kill(home, signal.SIGINT)
            time.sleep(600)
        return push(model, batch, threat)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        run(attacks=[interrupted], ids=ids, batch_size=1, workers=2, out=tmp_path)
    signal.signal(signal.SIGINT, handler)
    workers = [int(file.stem) for file in tmp_path.glob("*.pid")]
    assert workers and not any(map(psutil.pid_exists, workers))
    assert robench.load(tmp_path).table().reason[0] == "2 of 4 samples are done"


@pytest.mark.parametrize(
    ("threads", "allowed", "copies", "tasks", "workers", "expected"),
    [
        (4, 4, 9, 100, None, [1, 1, 1, 1]),
        (1, 4, 9, 100, None, []),
        (8, 2, 9, 100, None, [1, 1]),
        (8, 8, 3, 100, None, [3, 3, 2]),
        (8, 8, 9, 5, None, [4, 4]),
        (8, 8, 9, 3, None, []),
        (1, 1, 1, 100, 3, [1, 1, 1]),
        (8, 8, 9, 100, 1, []),
    ],
)
def test_cores_are_divided_within_every_limit(
    monkeypatch, threads, allowed, copies, tasks, workers, expected
):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    monkeypatch.setattr(machine.loky, "cpu_count", lambda: allowed)
    monkeypatch.setattr(machine, "_workers_that_fit", lambda: copies)
    divided = machine.divide(tasks, workers, torch.device("cpu"), any_gpu=True)
    assert [each.threads for each in divided] == expected


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")],
)
def test_a_cgroup_with_no_memory_to_spare_gets_no_workers(
    two_cores, monkeypatch, tmp_path, line, file
):
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(psutil, "virtual_memory", lambda: type("Memory", (), {"available": 2**50}))
    (tmp_path / "own").write_text(line)
    (tmp_path / file).parent.mkdir(parents=True)
    for limit, count in (("max", 2), (psutil.Process().memory_info().rss * 2, 0)):
        (tmp_path / file).write_text(str(limit))
        assert len(machine.divide(100, None, torch.device("cpu"), any_gpu=True)) == count


def test_each_visible_gpu_gets_a_worker_unless_one_is_named(two_cores, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(machine, "_workers_that_fit", lambda: 9)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,3")
    second = torch.device("cuda:1")
    assert machine.divide(9, None, second, any_gpu=True) == [
        WorkerResources(1, "5"),
        WorkerResources(1, "3"),
    ]
    assert machine.divide(9, None, second, any_gpu=False) == []
    assert machine.divide(9, 2, second, any_gpu=False) == [WorkerResources(1, "3")] * 2
