"""The functions that run in a Dask worker. They hand each command's tasks to a child process.

So a plugin's crash leaves the Dask worker alive, and no command sees the modules of an earlier one.
Dask passes the argument `dask_worker` to a function of `Client.run`.
"""

from typing import Any

from robench.workers.pool import WorkerConfig, WorkerDied
from robench.workers.worker_process import WorkerProcess

# A command that is killed cannot close its processes, so they end by themselves when idle.
_IDLE_SECONDS = 300

# By command and address, since the workers of a threaded cluster share this module.
_processes: dict[tuple[str, str], WorkerProcess] = {}


def describe(config: WorkerConfig, dask_worker: Any) -> tuple[Any, int | None]:
    """The result of `Worker.describe`, and the Dask worker's memory limit in bytes."""
    process = _process(config, dask_worker)
    return process.describe(), process.memory_limit


def run(config: WorkerConfig, jobs: bytes, request: bytes, threads: int) -> bytes | WorkerDied:
    from distributed import get_worker

    return _process(config, get_worker()).run(jobs, request, threads)


def close(config: WorkerConfig, dask_worker: Any) -> None:
    if process := _processes.pop((config.command_id, dask_worker.address), None):
        process.close()


def _process(config: WorkerConfig, dask_worker: Any) -> WorkerProcess:
    # Dask measures only its own process, so its limit has to be applied to the child here.
    limit = dask_worker.memory_manager.memory_limit
    new = WorkerProcess(config, memory_limit=limit, idle_seconds=_IDLE_SECONDS)
    return _processes.setdefault((config.command_id, dask_worker.address), new)
