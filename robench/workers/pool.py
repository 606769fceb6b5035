"""What the local pool and the Dask pool have in common. It imports no torch."""

from collections.abc import Collection
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Protocol

from robench.base.crashes import Exit

# A task is given up once it has lost its worker this many times.
MAX_ATTEMPTS = 3


@dataclass(frozen=True)
class WorkerConfig:
    """The settings that all workers of one command share.

    Attributes:
        command_id: Tells this command from others on the same cluster.
        environment: The versions of the command's code and libraries, which a worker must match.
        libraries: The libraries that the components use.
    """

    command_id: str
    environment: dict[str, str]
    libraries: list[str]
    device: str
    batch_size: int | None


@dataclass(frozen=True)
class WorkerDied:
    """Returned in place of a task's result if the worker's process ended first.

    Attributes:
        exit: Its exit status, and what it was running.
        exceeded_limit: The memory limit in bytes, if it was killed for exceeding it.
    """

    exit: Exit
    exceeded_limit: int = 0

    @property
    def cause(self) -> str:
        if self.exceeded_limit:
            return (
                f"needed more than the worker's memory limit of {self.exceeded_limit >> 20:,} MiB"
            )
        return self.exit.cause

    @property
    def by_outside_signal(self) -> bool:
        """Whether the system, a job scheduler or a person ended it."""
        return (self.exit.was_killed or self.exit.was_stopped) and not self.exceeded_limit

    def __str__(self) -> str:
        during = f" while running {self.exit.activity}" if self.exit.activity else ""
        return f"its process {self.cause}{during}"


# It holds a pickled `worker.TaskResult`, unless the worker died.
TaskFuture = Future[bytes | WorkerDied]


class Pool(Protocol):
    """Named workers that each do one task at a time."""

    def workers(self) -> Collection[str]:
        """The workers that are available now. The task of one that has left will never finish."""

    def submit(self, worker: str, request: bytes) -> TaskFuture:
        """Send a pickled `worker.TaskRequest` to a worker."""

    def is_lost(self, done: TaskFuture) -> bool:
        """Whether a task ended because its worker left the pool."""

    def should_retry(self, worker: str, died: WorkerDied, attempts: int) -> bool:
        """Whether a task may succeed next time, or else the component that was running is at fault.

        `attempts` is how often the task has been tried. The pool may remove the worker.
        """
