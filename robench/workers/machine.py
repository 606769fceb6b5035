"""How much of this machine a command may use, and how to divide that among workers."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import loky
import psutil
import torch

# With fewer tasks, much of a run is spent waiting for the last worker.
_MIN_TASKS_PER_WORKER = 2
_SHARE_OF_MEMORY = 0.75
_THREADED_LIBRARIES = ("OMP", "MKL", "OPENBLAS", "NUMBA")
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


@dataclass(frozen=True)
class WorkerResources:
    """What one worker may use: threads, and a GPU as `CUDA_VISIBLE_DEVICES` names it."""

    threads: int
    gpu: str | None = None

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables that keep a process within these."""
        counts = {f"{library}_NUM_THREADS": str(self.threads) for library in _THREADED_LIBRARIES}
        return counts if self.gpu is None else counts | {"CUDA_VISIBLE_DEVICES": self.gpu}


def cores() -> int:
    """The usable cores, within `OMP_NUM_THREADS` (torch), CPU affinity and cgroups (loky)."""
    return min(torch.get_num_threads(), loky.cpu_count())


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    if count != before:
        torch.set_num_threads(count)
    try:
        yield
    finally:
        if torch.get_num_threads() != before:
            torch.set_num_threads(before)


def divide(
    tasks: int, workers: int | None, device: torch.device, *, any_gpu: bool
) -> list[WorkerResources]:
    """The workers to start: as many as asked for, or as there is room for."""
    gpus: list[str | None] = [None]
    if device.type == "cuda":
        gpus = [*_visible_gpus()] if any_gpu else [_visible_gpus()[device.index]]
    if workers:
        count = min(workers, tasks)
    elif device.type == "cpu":
        count = min(cores(), tasks // _MIN_TASKS_PER_WORKER, _workers_that_fit())
    else:
        count = min(len(gpus), tasks, _workers_that_fit())
    # One worker is no faster than this process. Where workers were asked for, it contains a crash.
    if count < (1 if workers and workers > 1 else 2):
        return []
    threads, spare = divmod(max(cores(), count), count)
    return [WorkerResources(threads + (at < spare), gpus[at % len(gpus)]) for at in range(count)]


def _visible_gpus() -> list[str]:
    count, named = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else [str(index) for index in range(count)]


def _workers_that_fit() -> int:
    """How many workers the free memory holds, if each takes this process's peak."""
    taken = psutil.Process().memory_info().rss
    free = min([psutil.virtual_memory().available, *(limit - taken for limit in _memory_limits())])
    if sys.platform == "linux":
        import resource

        taken = max(taken, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    return int(_SHARE_OF_MEMORY * free / taken)


def _memory_limits() -> Iterator[int]:
    """The limits of a container or a SLURM job: those of our cgroup and of its parents."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controllers, own = line.split(":", 2)
        if controllers in ("", "memory"):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for group in (path := Path(own.lstrip("/")), *path.parents):
                with suppress(OSError, ValueError):
                    yield int((_CGROUPS / controllers / group / name).read_text())
