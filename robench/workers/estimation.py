"""The dry run: how long a plan will take, from trying each job on a few samples."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from robench.base.progress import Progress
from robench.engine.batching import Batching, block_size
from robench.engine.plan import Job, Plan
from robench.engine.runner import Runner
from robench.engine.tasks import Task, tasks_of
from robench.results.cells import cells_of
from robench.store.blocks import Blocks
from robench.store.claim import manifest_in
from robench.store.memory import MemoryStore
from robench.workers import machine
from robench.workers.execution import SECONDS_WORTH_WORKERS, Resources
from robench.workers.forecast import Estimate, Forecast

_SECONDS_FOR_A_TRIAL = 2.0
_LONGEST_TRIAL = 30.0
_LARGEST_SHARE_TRIED = 4
_SECONDS_TO_START_WORKERS = 4.0


class _TimeIsUp(BaseException):
    """Ends a trial. No `except Exception` of a plugin can catch it."""


class _Stopwatch(MemoryStore):
    """A store that measures time: each result's key gets the seconds since the last result."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        # In the order in which the runner writes them.
        self.keys = [job.key, *(key for c in job.cells for key in (c.clean_key, c.record.key))]
        self.seconds: dict[str, float] = {}
        self.last = time.perf_counter()

    def write(
        self, key: str, ids: Sequence[str], columns: Mapping[str, Any], *, complete: bool = True
    ) -> None:
        super().write(key, ids, columns, complete=complete)
        if key in self.keys:
            self.record(key)

    def record(self, key: str) -> None:
        self.last, before = time.perf_counter(), self.last
        self.seconds[key] = self.seconds.get(key, 0.0) + self.last - before


def forecast(plan: Plan, folder: Path, resources: Resources, progress: Progress) -> Forecast:
    """Each cell's stored samples, and the time for the rest on this machine."""
    manifest_in(folder)  # It raises an error for a folder that the run would refuse.
    blocks, size = Blocks(folder), block_size(resources.batch_size, plan.device.type)
    tasks = [task for task in tasks_of(plan.jobs, size) if task.is_unfinished(blocks)]
    jobs = {task.job for task in tasks}
    workers = resources.for_workers(plan, len(tasks))
    runner = Runner(plan.failures, Batching(resources.batch_size))
    estimates: dict[int, Estimate] = {}
    counted: dict[str, set[str]] = {}

    def remaining(key: str, job: Job) -> int:
        """The number of samples to do under a key, less those counted for an earlier cell."""
        before = counted.get(key, set())
        counted[key] = before | set(blocks.missing(key, job.ids))
        return len(counted[key]) - len(before)

    if jobs:
        progress.say("Timing each attack and its defenses on a few samples")
    with machine.using_threads(workers[-1].threads if workers else machine.cores()):
        for job in plan.jobs:
            sample_seconds, timed_out = (
                _time_job(job, blocks, runner, size) if job in jobs else ({}, False)
            )
            for cell in job.cells:
                keys = () if cell in runner.stopped else (job.key, cell.clean_key, cell.record.key)
                estimates[id(cell.record)] = Estimate(
                    samples=len(job.ids),
                    stored=len(job.ids) - len(blocks.missing(cell.record.key, job.ids)),
                    seconds=sum(sample_seconds.get(key, 0.0) * remaining(key, job) for key in keys),
                    at_least=timed_out,
                )
    work = sum(estimate.seconds for estimate in estimates.values())
    seconds = work / max(len(workers), 1)
    if workers and (resources.workers or seconds > SECONDS_WORTH_WORKERS):
        seconds += _SECONDS_TO_START_WORKERS
    cells = zip(cells_of(folder, plan.manifest), plan.manifest.cells, strict=True)
    found = {cell: estimates.get(id(record), Estimate()) for cell, record in cells}
    return Forecast(found, seconds, len(workers), plan.shard)


def _time_job(
    job: Job, blocks: Blocks, runner: Runner, block: int
) -> tuple[dict[str, float], bool]:
    """The seconds for one sample under each of the job's keys, and whether time ran out.

    The first trial also warms up. The next takes more samples, as far as that is quick.
    """
    missing = set(blocks.missing(job.key, job.ids))
    attacked = [name for name in job.ids if name not in missing]
    ids, size = attacked or job.ids, 1
    sample_seconds: dict[str, float] = {}
    largest = min(block, len(ids), max(2, len(job.ids) // _LARGEST_SHARE_TRIED))
    while True:
        watch, timed_out = _Stopwatch(job), True
        watch.fill(blocks, job.key, ids[:size])
        with suppress(_TimeIsUp), _deadline(job):
            runner.do(Task(job, ids[:size]), watch)
            timed_out = False
        if timed_out:
            unfinished = (key for key in watch.keys if watch.missing(key, ids[:size]))
            watch.record(next(unfinished, job.key))
        warm = bool(sample_seconds)
        sample_seconds = {key: spent / size for key, spent in watch.seconds.items()}
        total = sum(sample_seconds.values())
        if timed_out or not sample_seconds or total > _SECONDS_FOR_A_TRIAL * 2:
            break
        affordable = min(largest, max(2, int(_SECONDS_FOR_A_TRIAL / total)))
        if warm and affordable < 2 * size:
            break
        size = affordable
    if attacked:
        stored = blocks.read(job.key, attacked[: block * _LARGEST_SHARE_TRIED], ["points", "mask"])
        sample_seconds[job.key] = float(np.median(stored["attack_seconds"]))
    return sample_seconds, timed_out


@contextmanager
def _deadline(job: Job) -> Iterator[None]:
    """End an overlong trial at the next call of a victim, or of an attack's copy of it."""
    due = time.perf_counter() + _LONGEST_TRIAL

    def check(*_: object) -> None:
        if time.perf_counter() > due:
            raise _TimeIsUp

    victims = {job.attacked_model.victim, *(cell.pipeline.victim for cell in job.cells)}
    hooks = []
    for victim in victims:
        with suppress(RuntimeError):  # TorchScript takes no hooks.
            hooks.append(victim.network.register_forward_pre_hook(check))
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()
