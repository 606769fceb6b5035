"""One command's work in a run folder."""

import logging
import platform
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from statistics import median_low
from typing import Any

from robench.base.progress import Progress, Tracker
from robench.base.tracebacks import one_line
from robench.base.words import counted
from robench.components.fingerprint import core_fingerprint
from robench.engine.batching import Batching, block_size
from robench.engine.environment import environment, remember_code
from robench.engine.plan import Plan
from robench.engine.runner import Runner
from robench.engine.tasks import tasks_of
from robench.store.blocks import Blocks
from robench.store.claim import claimed
from robench.store.manifest import Invocation
from robench.tensors.devices import name_of
from robench.workers import machine
from robench.workers.cluster import Cluster
from robench.workers.dispatch import Dispatcher, WorkerError
from robench.workers.packing import pack
from robench.workers.processes import Processes, Seat
from robench.workers.worker import Brief

logger = logging.getLogger("robench")

_RECORDED_PACKAGES = ("robench", "torch", "numpy", "numba", "h5py")
# Workers take some seconds to start, and must win those back.
SECONDS_WORTH_WORKERS = 30
# A first block may wait for kernels to compile, so it alone is believed only if it is this long.
_LONGEST_WARM_UP = 60


@dataclass(frozen=True)
class Means:
    """What a command may compute with. `device` is as the user named it."""

    device: str
    batch_size: int | None
    workers: int | None
    client: Any = None

    def seats(self, plan: Plan, tasks: int) -> list[Seat]:
        any_gpu = self.device in ("auto", "cuda")
        return machine.seats_for(tasks, self.workers, plan.device, any_gpu=any_gpu)


def execute(plan: Plan, folder: Path, means: Means, progress: Progress) -> None:
    """Fill the plan's cells, and add them to the folder's manifest."""
    plan.manifest.invocations.append(_invocation(plan))
    _announce_inapplicable(plan)
    remember_code()
    with claimed(folder) as earlier:
        earlier.updated(plan.manifest, finished=False).write(folder)
        work = _Work(plan, Blocks(folder), means, progress)
        if means.client:
            work.on_the_cluster()
        else:
            work.on_this_machine()
        # A shard finishes no cell, so it replaces none.
        earlier.updated(plan.manifest, finished=not plan.shard).write(folder)


class _Work:
    def __init__(self, plan: Plan, blocks: Blocks, means: Means, progress: Progress) -> None:
        self._plan, self._blocks, self._means, self._progress = plan, blocks, means, progress

    def on_this_machine(self) -> None:
        """Begin alone, and start workers once it is clear that they pay."""
        plan, means = self._plan, self._means
        with self._dispatching(plan.device.type) as (dispatcher, tracker):
            with machine.using_threads(machine.cores()):
                dispatcher.work_here(until=lambda: means.workers or _is_long(tracker))
            if seats := means.seats(plan, len(dispatcher.waiting)):
                # A worker sees only its own GPU.
                brief = self._brief(plan.device.type)
                try:
                    jobs = self._packed(with_files=False)
                    self._progress.say(f"Starting {counted(len(seats), 'worker')}")
                    with closing(Processes(seats, brief, jobs)) as team:
                        dispatcher.hand_to(team, recheck=True)
                except WorkerError as error:
                    logger.warning("going on without workers: %s", error)
            with machine.using_threads(machine.cores()):
                dispatcher.work_here()

    def on_the_cluster(self) -> None:
        plan, means = self._plan, self._means
        if not any(task.is_unfinished(self._blocks) for task in tasks_of(plan.jobs, sys.maxsize)):
            return self.on_this_machine()
        jobs = self._packed(with_files=True)
        brief = self._brief(means.device)
        with closing(Cluster(means.client, brief, jobs, self._progress.say)) as cluster:
            cluster.members()
            on_gpus = set(cluster.devices.values()) == {"cuda"}
            with self._dispatching("cuda" if on_gpus else "cpu") as (dispatcher, _):
                dispatcher.hand_to(cluster, recheck=False)
        plan.manifest.invocations[-1].device = f"Dask: {', '.join(cluster.devices)}"

    @contextmanager
    def _dispatching(self, device_type: str) -> Iterator[tuple[Dispatcher, Tracker]]:
        plan, batch_size = self._plan, self._means.batch_size
        every = tasks_of(plan.jobs, block_size(batch_size, device_type))
        tasks = [task for task in every if task.is_unfinished(self._blocks)]
        shard = f", shard {plan.shard}" if plan.shard else ""
        cells = counted(len(plan.manifest.cells), "cell") + shard
        self._progress.say(f"{cells}: {len(tasks):,} of {counted(len(every), 'block')} to do")
        runner = Runner(plan.failures, Batching(batch_size))
        with self._progress.tracking([(t.job, t.job.name, len(t.ids)) for t in tasks]) as tracker:
            yield Dispatcher(plan.jobs, tasks, self._blocks, runner, tracker), tracker

    def _brief(self, device: str) -> Brief:
        libraries = list(self._plan.libraries)
        return Brief(
            self._plan.invocation, environment(libraries), libraries, device, self._means.batch_size
        )

    def _packed(self, *, with_files: bool) -> bytes:
        try:
            return pack(self._plan.jobs, with_files=with_files)
        except Exception as error:
            raise WorkerError(f"{self._unpackable()} cannot be sent: {one_line(error)}") from None

    def _unpackable(self) -> str:
        for job in self._plan.jobs:
            try:
                pack([job], with_files=False)
            except Exception:
                return f"{job.name}, or one of its defenses or metrics,"
        return "a file that an option names"


def _is_long(tracker: Tracker) -> bool:
    known = tracker.finished > 1 or tracker.elapsed > _LONGEST_WARM_UP
    return known and tracker.seconds_left(median_low) > SECONDS_WORTH_WORKERS


def _announce_inapplicable(plan: Plan) -> None:
    attacks: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for cell in plan.manifest.cells:
        if cell.not_applicable:
            attacks[cell.threat, cell.not_applicable][cell.attack] = None
    for (threat, reason), names in attacks.items():
        verb = "is" if len(names) == 1 else "are"
        logger.warning("%s %s not applicable under %s: %s", ", ".join(names), verb, threat, reason)


def _invocation(plan: Plan) -> Invocation:
    versions = {name: version(name) for name in _RECORDED_PACKAGES}
    return Invocation(
        id=plan.invocation,
        command=[Path(sys.argv[0]).name, *sys.argv[1:]],
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        device=name_of(plan.device),
        versions=versions | {"python": platform.python_version()},
        code=core_fingerprint()[:12],
        libraries=plan.libraries,
        shard=plan.shard,
    )
