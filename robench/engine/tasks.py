"""Cutting jobs into blocks of samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from robench.engine.plan import Job
from robench.store.blocks import Store
from robench.store.memory import MemoryStore


@dataclass(frozen=True, slots=True)
class Task:
    """One job, on one block of samples."""

    job: Job
    ids: Sequence[str]

    def is_unfinished(self, store: Store) -> bool:
        job = self.job
        keys = [job.referee.dataset.fingerprint, job.key, *(cell.record.key for cell in job.cells)]
        return any(store.missing(key, self.ids) for key in keys)

    def stored_results(self, store: Store) -> MemoryStore:
        """A copy of all that a worker needs from the store for this task."""
        copy = MemoryStore()
        copy.fill(store, self.job.key, self.ids)
        for cell in self.job.cells:
            copy.fill(store, cell.clean_key, self.ids)
            copy.fill(store, cell.record.key, self.ids, content=False)
        for key in {key for cell in self.job.cells for key in cell.record.observations}:
            copy.fill(store, key, store.ids(key))
        return copy


def tasks_of(jobs: Sequence[Job], size: int) -> list[Task]:
    """The blocks, cut by position so that a resumed run cuts them alike.

    Every job's first block comes first: failures show early, and the time left is soon known.
    """
    by_job = [
        [Task(job, job.ids[start : start + size]) for start in range(0, len(job.ids), size)]
        for job in jobs
    ]
    return [task for tasks in zip_longest(*by_job) for task in tasks if task]
