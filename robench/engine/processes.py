"""Workers on this machine."""

import os
from collections.abc import Collection, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

import torch
from loky import ProcessPoolExecutor
from loky.backend import get_context

from robench.engine import worker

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
    """A team of fresh interpreters. Unlike `multiprocessing`'s, they do not run the main script."""

    def __init__(self, seats: Sequence[Seat], brief: worker.Brief, jobs: bytes) -> None:
        self._brief, self._jobs = brief, jobs
        self._seats = {f"worker {number}": seat for number, seat in enumerate(seats, 1)}
        self._pools: dict[str, ProcessPoolExecutor] = {}
        torch.cuda.empty_cache()

    def members(self) -> Collection[str]:
        return self._seats

    def submit(self, member: str, order: bytes) -> Future[bytes]:
        seat, jobs = self._seats[member], b""
        if member not in self._pools:
            jobs = self._jobs
            # A pool for each, as each has variables of its own.
            self._pools[member] = ProcessPoolExecutor(
                max_workers=1,
                context=get_context("loky"),
                initializer=worker.attach,
                initargs=(os.getpid(),),
                env=seat.variables,
            )
        return self._pools[member].submit(worker.serve, self._brief, jobs, order, seat.threads)

    def is_lost(self, done: Future[bytes]) -> bool:
        """A death here is an error: most likely memory is short, and fewer processes will do."""
        return False

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(kill_workers=True)
