"""Worker processes on this machine."""

import logging
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch

from robench.base.words import counted
from robench.workers.machine import WorkerResources
from robench.workers.pool import TaskFuture, WorkerConfig, WorkerDied
from robench.workers.worker_process import WorkerProcess

logger = logging.getLogger("robench")


class LocalPool:
    """A `Pool` that gets smaller when the system kills a worker for lack of memory."""

    def __init__(
        self, resources: Sequence[WorkerResources], config: WorkerConfig, jobs: bytes
    ) -> None:
        self._jobs = jobs
        self._resources = {f"worker {number}": each for number, each in enumerate(resources, 1)}
        self._processes = {
            name: WorkerProcess(config, each.variables) for name, each in self._resources.items()
        }
        self._active = list(self._resources)
        self._last_task_ran_alone = False
        # Each thread only waits for one process.
        self._threads = ThreadPoolExecutor(len(resources))
        torch.cuda.empty_cache()

    def workers(self) -> Collection[str]:
        return tuple(self._active)

    def submit(self, worker: str, request: bytes) -> TaskFuture:
        self._last_task_ran_alone = len(self._active) == 1
        process, threads = self._processes[worker], self._resources[worker].threads
        return self._threads.submit(process.run, self._jobs, request, threads)

    def is_lost(self, done: TaskFuture) -> bool:
        return False

    def should_retry(self, worker: str, died: WorkerDied, attempts: int) -> bool:
        if not died.by_outside_signal:
            return False
        if self._last_task_ran_alone:
            # This task is too large by itself, so the removed workers can come back.
            self._active, self._last_task_ran_alone = list(self._resources), False
            return False
        if len(self._active) > 1:
            self._active.remove(worker)
        logger.warning(
            "%s: %s; going on with %s", worker, died, counted(len(self._active), "worker")
        )
        return True

    def close(self) -> None:
        for process in self._processes.values():
            process.close()
        self._threads.shutdown()
