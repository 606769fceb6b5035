"""Worker processes that die."""

import ctypes
import os
import pickle
import signal
from concurrent.futures import Future

import pytest
import torch

from robench.base.crashes import Exit
from robench.workers import execution
from robench.workers.local_pool import LocalPool
from robench.workers.pool import WorkerDied
from robench.workers.worker import Worker
from robench.workers.worker_process import WorkerProcess
from tests.toys import push, run

HOME = os.getpid()


def aborts(model, batch, threat):
    assert os.getpid() != HOME, "it was tried again in the main process"
    os.abort()


def segfaults(points):
    if os.getpid() != HOME:
        ctypes.string_at(0)
    return points


@pytest.mark.slow
def test_a_crash_in_a_worker_fails_only_the_cells_of_its_component():
    results = run(attacks=[aborts, push], defenses=[segfaults, "none"], workers=2)
    table = results.table().set_index(["attack", "defense"])
    assert table.reason.to_dict() == {
        ("aborts", "segfaults"): "attack aborts: its process ended with SIGABRT",
        ("aborts", "none"): "attack aborts: its process ended with SIGABRT",
        ("push", "segfaults"): "SignOfX behind segfaults: its process ended with SIGSEGV",
        ("push", "none"): "",
    }
    assert table.success_rate["push", "none"] == 0.5


class Now:
    def submit(self, function, *arguments):
        (future := Future()).set_result(function(*arguments))
        return future

    def shutdown(self):
        pass


@pytest.fixture
def kills(monkeypatch):
    """Workers in this process. If `when(pool, request)` names an activity, one is killed in it."""

    class Pool(LocalPool):
        def __init__(self, resources, config, jobs):
            super().__init__(resources, config, jobs)
            self._threads, self.worker, Pool.last = Now(), Worker(config), self

    def run_here(self, jobs, request, threads):
        if activity := Pool.when(Pool.last, pickle.loads(request)):
            return WorkerDied(Exit(-signal.SIGKILL, activity, skippable=True))
        return Pool.last.worker.run(jobs, request, torch.get_num_threads())

    monkeypatch.setattr(execution, "LocalPool", Pool)
    monkeypatch.setattr(WorkerProcess, "run", run_here)
    return Pool


PUSH = "attack push on SignOfX under linf=0.1"


@pytest.mark.parametrize("room", [1, 2])
def test_a_run_that_lacks_memory_finishes_with_fewer_workers(kills, caplog, room):
    kills.when = lambda pool, request: len(pool.workers()) > room and PUSH
    table = run(batch_size=1, workers=4).table()
    assert table[["status", "success_rate"]].values.tolist() == [["ok", 0.5]]
    assert "lack of memory" in caplog.text and "going on with 3 workers" in caplog.text
    assert "without workers" not in caplog.text and len(kills.last.workers()) <= room


def test_an_attack_that_no_memory_holds_fails_alone_and_the_workers_return(kills):
    kills.when = lambda pool, request: PUSH not in request.crashes and PUSH
    table = run(attacks=[push, "random"], batch_size=2, workers=3).table()
    assert table.status.tolist() == ["failed", "ok"]
    assert table.reason[0].startswith("attack push: its process was killed by SIGKILL")
    assert len(kills.last.workers()) == 3
