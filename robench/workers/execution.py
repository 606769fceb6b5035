"""Running a plan into a run folder, on this machine or on Dask."""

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
from robench.workers.dask_pool import DaskPool
from robench.workers.dispatch import Dispatcher, WorkerError
from robench.workers.local_pool import LocalPool
from robench.workers.packing import pack
from robench.workers.pool import WorkerConfig

logger = logging.getLogger("robench")

_RECORDED_PACKAGES = ("robench", "torch", "numpy", "numba", "h5py")
# Workers take some seconds to start, so they are only worth it with this much work left.
SECONDS_WORTH_WORKERS = 30
# The first block may wait for kernels to compile, so a time below this predicts nothing.
_LONGEST_WARM_UP = 60


@dataclass(frozen=True)
class Resources:
    """What a command may compute with. `device` is as the user named it."""

    device: str
    batch_size: int | None
    workers: int | None
    client: Any = None

    def for_workers(self, plan: Plan, tasks: int) -> list[machine.WorkerResources]:
        """The resources of each local worker to start for this many tasks."""
        any_gpu = self.device in ("auto", "cuda")
        return machine.divide(tasks, self.workers, plan.device, any_gpu=any_gpu)


def execute(plan: Plan, folder: Path, resources: Resources, progress: Progress) -> None:
    """Fill the plan's cells, and add them to the folder's manifest."""
    plan.manifest.invocations.append(_invocation(plan))
    _announce_inapplicable(plan)
    remember_code()
    with claimed(folder) as earlier:
        earlier.updated(plan.manifest, finished=False).write(folder)
        execution = _Execution(plan, Blocks(folder), resources, progress)
        if resources.client:
            execution.on_dask()
        else:
            execution.on_this_machine()
        # A shard finishes no cell, so it replaces none.
        earlier.updated(plan.manifest, finished=not plan.shard).write(folder)


@dataclass(frozen=True)
class _Execution:
    plan: Plan
    blocks: Blocks
    resources: Resources
    progress: Progress

    def on_this_machine(self) -> None:
        """Begin in this process, and start workers once it is clear that the run is long."""
        plan, resources = self.plan, self.resources
        with self._dispatching(plan.device.type) as (dispatcher, tracker):
            with machine.using_threads(machine.cores()):
                dispatcher.run_here(until=lambda: resources.workers or _is_long(tracker))
            if workers := resources.for_workers(plan, len(dispatcher.waiting)):
                # A worker sees only its own GPU.
                config = self._config(plan.device.type)
                try:
                    jobs = self._packed(with_files=False)
                    self.progress.say(f"Starting {counted(len(workers), 'worker')}")
                    with closing(LocalPool(workers, config, jobs)) as pool:
                        dispatcher.run_in(pool, confirm_errors=True)
                except WorkerError as error:
                    logger.warning("going on without workers: %s", error)
            with machine.using_threads(machine.cores()):
                dispatcher.run_here()

    def on_dask(self) -> None:
        plan, resources = self.plan, self.resources
        if not any(task.is_unfinished(self.blocks) for task in tasks_of(plan.jobs, sys.maxsize)):
            return self.on_this_machine()
        jobs = self._packed(with_files=True)
        config = self._config(resources.device)
        with closing(DaskPool(resources.client, config, jobs, self.progress.say)) as pool:
            pool.workers()
            on_gpus = set(pool.devices.values()) == {"cuda"}
            with self._dispatching("cuda" if on_gpus else "cpu") as (dispatcher, _):
                dispatcher.run_in(pool, confirm_errors=False)
        plan.manifest.invocations[-1].device = f"Dask: {', '.join(pool.devices)}"

    @contextmanager
    def _dispatching(self, device_type: str) -> Iterator[tuple[Dispatcher, Tracker]]:
        plan, batch_size = self.plan, self.resources.batch_size
        every = tasks_of(plan.jobs, block_size(batch_size, device_type))
        tasks = [task for task in every if task.is_unfinished(self.blocks)]
        shard = f", shard {plan.shard}" if plan.shard else ""
        cells = counted(len(plan.manifest.cells), "cell") + shard
        self.progress.say(f"{cells}: {len(tasks):,} of {counted(len(every), 'block')} to do")
        runner = Runner(plan.failures, Batching(batch_size))
        with self.progress.tracking([(t.job, t.job.name, len(t.ids)) for t in tasks]) as tracker:
            yield Dispatcher(plan.jobs, tasks, self.blocks, runner, tracker), tracker

    def _config(self, device: str) -> WorkerConfig:
        libraries = list(self.plan.libraries)
        return WorkerConfig(
            self.plan.invocation,
            environment(libraries),
            libraries,
            device,
            self.resources.batch_size,
        )

    def _packed(self, *, with_files: bool) -> bytes:
        try:
            return pack(self.plan.jobs, with_files=with_files)
        except Exception as error:
            raise WorkerError(
                f"{self._find_unpicklable()} cannot be sent: {one_line(error)}"
            ) from None

    def _find_unpicklable(self) -> str:
        for job in self.plan.jobs:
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
