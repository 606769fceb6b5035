"""How long a plan will take, from trying each job on a few samples. Nothing is stored."""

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
from robench.reports.forecast import Forecast, Outlook
from robench.reports.rows import cells_of
from robench.store.blocks import Blocks
from robench.store.claim import manifest_in
from robench.store.memory import MemoryStore
from robench.workers import machine
from robench.workers.execution import SECONDS_WORTH_WORKERS, Means

_SECONDS_FOR_A_TRIAL = 2.0
_LONGEST_TRIAL = 30.0
_LARGEST_SHARE_TRIED = 4
_SECONDS_TO_START_WORKERS = 4.0


class _TimeIsUp(BaseException):
    """Ends a trial. No `except Exception` of a plugin can catch it."""


class _Stopwatch(MemoryStore):
    """What is written under a key took the time since the last write."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds: dict[str, float] = {}
        self.last = time.perf_counter()

    def write(
        self, key: str, ids: Sequence[str], columns: Mapping[str, Any], *, complete: bool = True
    ) -> None:
        super().write(key, ids, columns, complete=complete)
        self.charge(key)

    def charge(self, key: str) -> None:
        self.last, before = time.perf_counter(), self.last
        self.seconds[key] = self.seconds.get(key, 0.0) + self.last - before


def forecast(plan: Plan, folder: Path, means: Means, progress: Progress) -> Forecast:
    """Each cell's stored samples, and the time for the rest on this machine."""
    manifest_in(folder)  # A folder that the run would refuse.
    blocks, size = Blocks(folder), block_size(means.batch_size, plan.device.type)
    tasks = [task for task in tasks_of(plan.jobs, size) if task.is_unfinished(blocks)]
    jobs, seats = list(dict.fromkeys(task.job for task in tasks)), means.seats(plan, len(tasks))
    runner = Runner(plan.failures, Batching(means.batch_size))
    outlooks: dict[int, Outlook] = {}
    counted: dict[str, set[str]] = {}

    def left(key: str, job: Job) -> int:
        """The samples to do under a key, but for those that another cell is charged with."""
        before = counted.get(key, set())
        counted[key] = before | set(blocks.missing(key, job.ids))
        return len(counted[key]) - len(before)

    if jobs:
        progress.say("Timing each attack and its defenses on a few samples")
    with machine.using_threads(seats[-1].threads if seats else machine.cores()):
        for job in plan.jobs:
            paces, cut_short = _paces(job, blocks, runner, size) if job in jobs else ({}, False)
            for cell in job.cells:
                keys = () if cell in runner.stopped else (job.key, cell.clean_key, cell.record.key)
                outlooks[id(cell.record)] = Outlook(
                    samples=len(job.ids),
                    stored=len(job.ids) - len(blocks.missing(cell.record.key, job.ids)),
                    seconds=sum(paces.get(key, 0.0) * left(key, job) for key in keys),
                    at_least=cut_short,
                )
    work = sum(outlook.seconds for outlook in outlooks.values())
    seconds = work / max(len(seats), 1)
    if seats and (means.workers or seconds > SECONDS_WORTH_WORKERS):
        seconds += _SECONDS_TO_START_WORKERS
    cells = zip(cells_of(folder, plan.manifest), plan.manifest.cells, strict=True)
    found = {cell: outlooks.get(id(record), Outlook()) for cell, record in cells}
    return Forecast(found, seconds, len(seats), plan.shard)


def _paces(job: Job, blocks: Blocks, runner: Runner, block: int) -> tuple[dict[str, float], bool]:
    """The seconds for one sample under each of the job's keys, and whether time ran out.

    The first trial also warms up. The next takes more samples, as far as that is quick.
    """
    unmade = set(blocks.missing(job.key, job.ids))
    made = [name for name in job.ids if name not in unmade]
    pool, size = made or job.ids, 1
    paces: dict[str, float] = {}
    largest = min(block, len(pool), max(2, len(job.ids) // _LARGEST_SHARE_TRIED))
    while True:
        watch, cut_short = _Stopwatch(), True
        watch.fill(blocks, job.key, pool[:size])
        with suppress(_TimeIsUp), _deadline(job):
            runner.do(Task(job, pool[:size]), watch)
            cut_short = False
        if cut_short:
            keys = [job.key, *(key for c in job.cells for key in (c.clean_key, c.record.key))]
            watch.charge(next((key for key in keys if watch.missing(key, pool[:size])), job.key))
        warm, paces = bool(paces), {key: spent / size for key, spent in watch.seconds.items()}
        pace = sum(paces.values())
        if cut_short or not paces or pace > _SECONDS_FOR_A_TRIAL * 2:
            break
        affordable = min(largest, max(2, int(_SECONDS_FOR_A_TRIAL / pace)))
        if warm and affordable < 2 * size:
            break
        size = affordable
    if made:
        stored = blocks.read(job.key, made[: block * _LARGEST_SHARE_TRIED], ["points", "mask"])
        paces[job.key] = float(np.median(stored["attack_seconds"]))
    return paces, cut_short


@contextmanager
def _deadline(job: Job) -> Iterator[None]:
    """Ends the trial at a call of a victim. An attack's copy of the victim has the hook too."""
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
