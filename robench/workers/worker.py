"""The work inside a worker process, and the messages that go to it and come back."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from robench.base import crashes
from robench.base.data import Dataset
from robench.base.errors import RobenchError
from robench.engine.batching import Batching
from robench.engine.environment import Environment, differences, environment
from robench.engine.failures import Failures
from robench.engine.plan import Job
from robench.engine.referee import Referee
from robench.engine.runner import Runner
from robench.engine.tasks import Task
from robench.store.blocks import Columns, Store
from robench.store.memory import MemoryStore
from robench.tensors.devices import find_device, host_of, name_of
from robench.workers.packing import unpack
from robench.workers.pool import WorkerConfig


@dataclass(frozen=True)
class TaskRequest:
    """All that a worker needs for one task, apart from the jobs, which are sent only once.

    Attributes:
        job: The job's index in the plan.
        cells: The indices of the job's cells that have not failed.
        referee: The job's referee, with only the task's samples in its dataset.
        store: The results for those samples that are stored already.
        crashes: The calls that are known to crash a process, and must not be made.
    """

    job: int
    cells: list[int]
    referee: Referee
    store: MemoryStore
    crashes: dict[str, str]

    @classmethod
    def of(cls, task: Task, job: int, runner: Runner, store: Store) -> "TaskRequest":
        referee = task.job.referee
        return cls(
            job=job,
            cells=[at for at, cell in enumerate(task.job.cells) if cell not in runner.stopped],
            referee=replace(referee, dataset=_subset(referee.dataset, task.ids)),
            store=task.stored_results(store),
            crashes=runner.failures.crashes,
        )


@dataclass(frozen=True)
class TaskResult:
    """What a worker did. Cells are given by their index in the job.

    Attributes:
        written: The arguments of each write to the store, for the main process to repeat.
        messages: The level and text of each message for the user, by topic.
        errors: The error of each cell that failed.
        stopped: The failed cells whose other tasks need not be done.
    """

    written: list[tuple[str, Sequence[str], Columns, bool]]
    messages: dict[str, tuple[int, str]]
    errors: dict[int, str]
    stopped: list[int]


class Worker:
    """Does tasks for one command. It loads the jobs and their victims once, for all tasks."""

    def __init__(self, config: WorkerConfig) -> None:
        self._config, self._batching = config, Batching(config.batch_size)
        self._jobs: list[Job] = []

    def describe(self) -> tuple[Environment, str, str]:
        """Its environment, and the type and name of the device that it would use."""
        device = find_device(self._config.device)
        return environment(self._config.libraries), device.type, name_of(device)

    def run(self, packed_jobs: bytes, request: bytes, threads: int) -> bytes:
        """Do a pickled `TaskRequest`, and return a pickled `TaskResult`."""
        torch.set_num_threads(threads)
        if not self._jobs:
            self._load(packed_jobs)
        return pickle.dumps(self._run(pickle.loads(request)))

    def _load(self, packed_jobs: bytes) -> None:
        config = self._config
        if different := differences(environment(config.libraries), config.environment):
            raise RobenchError(different)
        self._device = find_device(config.device)
        with crashes.running("the code that loads the components in a worker"):
            self._jobs = unpack(packed_jobs, self._device)

    def _run(self, request: TaskRequest) -> TaskResult:
        job = self._jobs[request.job]
        # Copies without errors, so that only this task's errors are reported.
        cells = {
            at: replace(job.cells[at], record=job.cells[at].record.model_copy(update={"error": ""}))
            for at in request.cells
        }
        referee = replace(request.referee, device=host_of(self._device))
        job = replace(job, referee=referee, cells=list(cells.values()))
        failures = Failures(silent=True)
        failures.crashes.update(request.crashes)
        runner = Runner(failures, self._batching)
        runner.do(Task(job, referee.dataset.ids), request.store)
        return TaskResult(
            written=request.store.written,
            messages=failures.logged,
            errors={at: cell.record.error for at, cell in cells.items() if cell.record.error},
            stopped=[at for at, cell in cells.items() if cell in runner.stopped],
        )


def _subset(data: Dataset, ids: Sequence[str]) -> Dataset:
    rows = data.select(ids=ids)
    normals = None if data.normals is None else data.normals[rows]
    return Dataset(data.name, data.points[rows], data.labels[rows], data.classes, ids, normals)
