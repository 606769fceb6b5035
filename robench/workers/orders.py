"""A task on its way to a worker, and what comes back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from robench.base.data import Dataset
from robench.engine.batching import Batching
from robench.engine.failures import Failures
from robench.engine.referee import Referee
from robench.engine.runner import Runner
from robench.engine.tasks import Task
from robench.store.blocks import Columns, Store
from robench.store.memory import MemoryStore
from robench.tensors.devices import find_device, host_of
from robench.workers.packing import unpack


@dataclass(frozen=True)
class Order:
    """A job and some of its cells, by position, with the block's samples and stored results."""

    job: int
    cells: list[int]
    referee: Referee
    parcel: MemoryStore

    @classmethod
    def of(cls, task: Task, job: int, cells: list[int], store: Store) -> "Order":
        referee = task.job.referee
        narrowed = replace(referee, dataset=_samples_of(referee.dataset, task.ids))
        return cls(job, cells, narrowed, task.stored_results(store))


@dataclass(frozen=True)
class Outcome:
    """The blocks to store, what to tell the user, and the cells that failed or cannot go on."""

    written: list[tuple[str, Sequence[str], Columns, bool]]
    told: dict[str, tuple[int, str]]
    errors: dict[int, str]
    stopped: list[int]


class Workshop:
    """A worker's copy of a command's jobs. Their victims are loaded once, for all orders."""

    def __init__(self, packed: bytes, device: str, batch_size: int | None) -> None:
        found = find_device(device)
        self._jobs, self._host = unpack(packed, found), host_of(found)
        self._batching = Batching(batch_size)

    def do(self, order: Order, threads: int) -> Outcome:
        torch.set_num_threads(threads)
        job = self._jobs[order.job]
        cells = {
            at: replace(job.cells[at], record=job.cells[at].record.model_copy(update={"error": ""}))
            for at in order.cells
        }
        referee = replace(order.referee, device=self._host)
        job = replace(job, referee=referee, cells=list(cells.values()))
        runner = Runner(failures := Failures(silent=True), self._batching)
        runner.do(Task(job, referee.dataset.ids), order.parcel)
        return Outcome(
            written=order.parcel.written,
            told=failures.logged,
            errors={at: cell.record.error for at, cell in cells.items() if cell.record.error},
            stopped=[at for at, cell in cells.items() if cell in runner.stopped],
        )


def _samples_of(data: Dataset, ids: Sequence[str]) -> Dataset:
    rows = data.select(ids=ids)
    normals = None if data.normals is None else data.normals[rows]
    return Dataset(data.name, data.points[rows], data.labels[rows], data.classes, ids, normals)
