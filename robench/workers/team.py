"""Worker processes, as the dispatcher sees them."""

from collections.abc import Collection
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Protocol

from robench.base.crashes import Exit

# After this many workers were lost on one block, the block is taken to be the cause.
MOST_LOSSES = 3


@dataclass(frozen=True)
class Work:
    """A pickled order, and the activities that are known to crash a process."""

    order: bytes
    crashes: dict[str, str]


@dataclass(frozen=True)
class Death:
    """A worker's process ended during a block. It may have `exceeded` a limit of so many bytes."""

    exit: Exit
    exceeded: int = 0

    @property
    def cause(self) -> str:
        if self.exceeded:
            return f"needed more than the worker's memory limit of {self.exceeded >> 20:,} MiB"
        return self.exit.cause

    def __str__(self) -> str:
        during = f" while running {self.exit.activity}" if self.exit.activity else ""
        return f"its process {self.cause}{during}"


class Team(Protocol):
    """Workers that each take one order at a time."""

    def members(self) -> Collection[str]:
        """Who is there now. The order of one that has left will not be answered."""

    def submit(self, member: str, work: Work) -> Future[bytes | Death]:
        """Have `worker.serve` called on the work."""

    def is_lost(self, done: Future[bytes | Death]) -> bool:
        """Whether an order ended with its worker, and another worker should have it."""

    def retries(self, member: str, death: Death, losses: int) -> bool:
        """Whether the cause may lie with the worker and not with the component that was running.

        `losses` counts the workers that this block has lost. The member may leave the team.
        """
