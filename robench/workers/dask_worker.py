"""What runs in a Dask worker: it hands each command's blocks to a process of that command's own.

So a plugin's crash leaves the Dask worker alive, and no command meets another's imported modules.
"""

from typing import Any

from robench.workers.team import Death, Work
from robench.workers.worker import Brief
from robench.workers.worker_process import WorkerProcess

# A command that is killed cannot end its processes.
_IDLE_SECONDS = 300

# By command and address, since the workers of a threaded cluster share this module.
_processes: dict[tuple[str, str], WorkerProcess] = {}


def introduce(brief: Brief, dask_worker: Any) -> tuple[Any, int | None]:
    """The result of `worker.introduce`, and the worker's memory limit in bytes."""
    return _process(brief, dask_worker).introduce(brief), _memory_limit(dask_worker)


def serve(brief: Brief, jobs: bytes, work: Work, threads: int) -> bytes | Death:
    from distributed import get_worker

    return _process(brief, get_worker()).serve(brief, jobs, work, threads)


def close(brief: Brief, dask_worker: Any) -> None:
    if process := _processes.pop((brief.command, dask_worker.address), None):
        process.close()


def _process(brief: Brief, dask_worker: Any) -> WorkerProcess:
    # Dask measures only its own process, so the limit is applied here.
    new = WorkerProcess(memory_limit=_memory_limit(dask_worker), idle_seconds=_IDLE_SECONDS)
    return _processes.setdefault((brief.command, dask_worker.address), new)


def _memory_limit(dask_worker: Any) -> int | None:
    return dask_worker.memory_manager.memory_limit
