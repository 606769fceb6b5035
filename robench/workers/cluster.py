"""Workers on a Dask cluster."""

import logging
import time
import warnings
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from robench.base.errors import RobenchError
from robench.base.tracebacks import one_line
from robench.engine.environment import differences
from robench.workers import dask_worker, worker
from robench.workers.team import MOST_LOSSES, Death, Work

logger = logging.getLogger("robench")

# The memory for one worker, in bytes, that holds any block of the standard suite.
WORKER_MEMORY = 3 << 30

_SECONDS_BETWEEN_LOOKS = 0.2


@contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """A client for an address or a cluster object. The caller's own client stays open."""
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


class Cluster:
    """A team of the scheduler's workers that compute as this process does. They come and go."""

    def __init__(
        self, client: Any, brief: worker.Brief, jobs: bytes, say: Callable[[str], None]
    ) -> None:
        self._client, self._brief, self._say = client, brief, say
        self._threads: dict[str, int] = {}
        self._refused: dict[str, str] = {}
        self._accepted: set[str] = set()
        self._memory_limits: dict[str, int | None] = {}
        self._latest: dict[str, Future[bytes | Death]] = {}
        self.devices: dict[str, str] = {}
        with warnings.catch_warnings(action="ignore"):  # That the weights make a large graph.
            # As a task, which the scheduler can repeat if the workers that hold it are lost.
            self._jobs = client.submit(bytes, jobs, key=f"robench-jobs-{brief.command}")

    def members(self) -> Collection[str]:
        """It waits for at least one."""
        if not self._look():
            self._say("Waiting for a worker")
            while not self._look():
                time.sleep(_SECONDS_BETWEEN_LOOKS)
        return sorted(self._accepted)

    def submit(self, member: str, work: Work) -> Future[bytes | Death]:
        executor = self._client.get_executor(workers=[member], pure=False)
        with warnings.catch_warnings(action="ignore"):
            threads = self._threads[member]
            future = executor.submit(dask_worker.serve, self._brief, self._jobs, work, threads)
        self._latest[member] = future
        return future

    def is_lost(self, done: Future[bytes | Death]) -> bool:
        from distributed import KilledWorker

        return done.cancelled() or isinstance(done.exception(), KilledWorker)

    def retries(self, member: str, death: Death, losses: int) -> bool:
        limit = self._memory_limits[member]
        if death.exit.was_killed and limit and limit < WORKER_MEMORY:
            self._accepted.discard(member)
            self._refuse({member: f"{death}; give each worker {WORKER_MEMORY >> 30} GiB"})
            return True
        from_outside = (death.exit.was_killed or death.exit.was_stopped) and not death.exceeded
        if retried := from_outside and losses < MOST_LOSSES:
            logger.warning("worker %s: %s; the block is tried again", member, death)
        return retried

    def close(self) -> None:
        """The cluster outlives the command."""
        for future in self._latest.values():
            future.cancel()
        self._jobs.release()
        if self._client.status == "running":
            with suppress(OSError, RuntimeError, CancelledError):
                self._client.run(dask_worker.close, self._brief, on_error="ignore")

    def _look(self) -> bool:
        try:
            self._threads = self._client.nthreads()
            new = list(self._threads.keys() - self._accepted - self._refused.keys())
            answers = new and self._client.run(
                dask_worker.introduce, self._brief, workers=new, on_error="return"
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
        """Why not, if not."""
        if isinstance(answer, OSError):
            return ""  # It is leaving, or is asked again.
        if isinstance(answer, BaseException):
            return one_line(answer)
        introduction, self._memory_limits[name] = answer
        if isinstance(introduction, Death):
            return str(introduction)
        theirs, device_type, device_name = introduction
        if different := differences(theirs, self._brief.environment):
            return f"{different}; install the same robench, plugins and libraries there"
        self._accepted.add(name)
        self.devices[device_name] = device_type
        return ""
