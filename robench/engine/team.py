"""Worker processes, as the dispatcher sees them."""

from collections.abc import Collection
from concurrent.futures import Future
from typing import Protocol


class Team(Protocol):
    """Workers that each take one order at a time."""

    def members(self) -> Collection[str]:
        """Who is there now. The order of one that has left will not be answered."""

    def submit(self, member: str, order: bytes) -> Future[bytes]:
        """Have `worker.serve` called on the order."""

    def is_lost(self, done: Future[bytes]) -> bool:
        """Whether an order ended with its worker, and another worker should have it."""
