"""Workers on a Dask cluster."""

import logging
import time
import warnings
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from robench.base.errors import RobenchError
from robench.base.tracebacks import one_line
from robench.engine.environment import differences
from robench.workers import dask_worker
from robench.workers.pool import MAX_ATTEMPTS, TaskFuture, WorkerConfig, WorkerDied

logger = logging.getLogger("robench")

# The memory for one worker, in bytes, that holds any block of the standard suite.
WORKER_MEMORY = 3 << 30

_POLL_SECONDS = 0.2


@contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """A Dask client for an address or a cluster object. The caller's own client stays open."""
    try:
        from distributed import Client
    except ImportError:
        raise RobenchError(
            "--scheduler needs Dask: in robench's clone, pip install '.[cluster]'"
        ) from None
    with ExitStack() as stack:
        client = scheduler
        if not isinstance(client, Client):
            try:
                client = Client(scheduler, set_as_default=False)
            except (OSError, ValueError, TypeError) as error:
                raise RobenchError(f"no Dask scheduler at {scheduler}: {error}") from None
            stack.callback(client.close)
        yield client


class DaskPool:
    """A `Pool` of the scheduler's workers that have this process's code. They may come and go."""

    def __init__(
        self, client: Any, config: WorkerConfig, jobs: bytes, say: Callable[[str], None]
    ) -> None:
        self._client, self._config, self._say = client, config, say
        self._threads: dict[str, int] = {}
        self._refused: dict[str, str] = {}
        self._accepted: set[str] = set()
        self._memory_limits: dict[str, int | None] = {}
        self._futures: dict[str, TaskFuture] = {}
        self.devices: dict[str, str] = {}
        with warnings.catch_warnings(action="ignore"):  # Dask warns that the weights are large.
            # As a task, which the scheduler can repeat if the workers that hold it are lost.
            self._jobs = client.submit(bytes, jobs, key=f"robench-jobs-{config.command_id}")

    def workers(self) -> Collection[str]:
        """Waits until there is at least one."""
        if not self._refresh():
            self._say("Waiting for a worker")
            while not self._refresh():
                time.sleep(_POLL_SECONDS)
        return sorted(self._accepted)

    def submit(self, worker: str, request: bytes) -> TaskFuture:
        executor = self._client.get_executor(workers=[worker], pure=False)
        with warnings.catch_warnings(action="ignore"):
            threads = self._threads[worker]
            future = executor.submit(dask_worker.run, self._config, self._jobs, request, threads)
        self._futures[worker] = future
        return future

    def is_lost(self, done: TaskFuture) -> bool:
        from distributed import KilledWorker

        return done.cancelled() or isinstance(done.exception(), KilledWorker)

    def should_retry(self, worker: str, died: WorkerDied, attempts: int) -> bool:
        limit = self._memory_limits[worker]
        if died.exit.was_killed and limit and limit < WORKER_MEMORY:
            self._accepted.discard(worker)
            self._refuse({worker: f"{died}; give each worker {WORKER_MEMORY >> 30} GiB"})
            return True
        if retry := died.by_outside_signal and attempts < MAX_ATTEMPTS:
            logger.warning("worker %s: %s; the block is tried again", worker, died)
        return retry

    def close(self) -> None:
        """End this command's work, and leave the cluster running."""
        for future in self._futures.values():
            future.cancel()
        self._jobs.release()
        if self._client.status == "running":
            with suppress(OSError, RuntimeError, CancelledError):
                self._client.run(dask_worker.close, self._config, on_error="ignore")

    def _refresh(self) -> bool:
        """Check the workers that have joined, forget those that left, and say if any is usable."""
        try:
            self._threads = self._client.nthreads()
            new = list(self._threads.keys() - self._accepted - self._refused.keys())
            answers = new and self._client.run(
                dask_worker.describe, self._config, workers=new, on_error="return"
            )
        except (OSError, RuntimeError, CancelledError) as error:
            raise RobenchError(
                f"lost the Dask scheduler ({one_line(error)}); finished blocks are kept"
            ) from None
        self._accepted &= self._threads.keys()
        self._refused = {name: why for name, why in self._refused.items() if name in self._threads}
        self._refuse({name: why for name in new if (why := self._admit(name, answers[name]))})
        return bool(self._accepted)

    def _refuse(self, refusals: dict[str, str]) -> None:
        """The run goes on without these workers, and stops if it has no others."""
        self._refused |= refusals
        if self._refused and not self._accepted:
            lines = [f"worker {name} is refused: {why}" for name, why in self._refused.items()]
            raise RobenchError("\n".join([*lines, "no worker is left; finished blocks are kept"]))
        for name, why in refusals.items():
            logger.warning("worker %s is refused: %s", name, why)

    def _admit(self, name: str, answer: Any) -> str:
        """Accept a new worker, or return the reason to refuse it."""
        if isinstance(answer, OSError):
            return ""  # It cannot be reached: it is leaving, or will be asked again.
        if isinstance(answer, BaseException):
            return one_line(answer)
        description, self._memory_limits[name] = answer
        if isinstance(description, WorkerDied):
            return str(description)
        theirs, device_type, device_name = description
        if different := differences(theirs, self._config.environment):
            return f"{different}; install the same robench, plugins and libraries there"
        self._accepted.add(name)
        self.devices[device_name] = device_type
        return ""
