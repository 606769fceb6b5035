"""Workers on this machine."""

import logging
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import torch

from robench.base.words import counted
from robench.workers.team import Death, Work
from robench.workers.worker import Brief
from robench.workers.worker_process import WorkerProcess

logger = logging.getLogger("robench")

_THREAD_COUNTS = ("OMP", "MKL", "OPENBLAS", "NUMBA")


@dataclass(frozen=True)
class Seat:
    """What one worker may use: threads, and a GPU as `CUDA_VISIBLE_DEVICES` names it."""

    threads: int
    gpu: str | None = None

    @property
    def variables(self) -> dict[str, str]:
        counts = {f"{library}_NUM_THREADS": str(self.threads) for library in _THREAD_COUNTS}
        return counts if self.gpu is None else counts | {"CUDA_VISIBLE_DEVICES": self.gpu}


class Processes:
    """A team of processes, which gets smaller when the system kills one for lack of memory."""

    def __init__(self, seats: Sequence[Seat], brief: Brief, jobs: bytes) -> None:
        self._brief, self._jobs = brief, jobs
        self._seats = {f"worker {number}": seat for number, seat in enumerate(seats, 1)}
        self._processes = {name: WorkerProcess(s.variables) for name, s in self._seats.items()}
        self._members = list(self._seats)
        self._worked_alone = False
        self._threads = ThreadPoolExecutor(len(seats))
        torch.cuda.empty_cache()

    def members(self) -> Collection[str]:
        return tuple(self._members)

    def submit(self, member: str, work: Work) -> Future[bytes | Death]:
        self._worked_alone = len(self._members) == 1
        serve, threads = self._processes[member].serve, self._seats[member].threads
        return self._threads.submit(serve, self._brief, self._jobs, work, threads)

    def is_lost(self, done: Future[bytes | Death]) -> bool:
        return False

    def retries(self, member: str, death: Death, losses: int) -> bool:
        if not (death.exit.was_killed or death.exit.was_stopped):
            return False
        if self._worked_alone:
            # This block is too large by itself, so the number of workers was not the cause.
            self._members, self._worked_alone = list(self._seats), False
            return False
        if len(self._members) > 1:
            self._members.remove(member)
        logger.warning(
            "%s: %s; going on with %s", member, death, counted(len(self._members), "worker")
        )
        return True

    def close(self) -> None:
        for process in self._processes.values():
            process.close()
        self._threads.shutdown()
