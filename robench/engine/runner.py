"""The work on one block of samples, in whichever process it is done."""

import copy
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from robench.base.errors import RobenchError
from robench.base.verdicts import Verdicts
from robench.components.component import Configured
from robench.engine import provenance
from robench.engine.batching import Batching, is_out_of_memory
from robench.engine.failures import Failures
from robench.engine.plan import Job, PlannedCell
from robench.engine.tasks import Task
from robench.store.blocks import Columns, Store
from robench.tensors.clouds import Clouds
from robench.tensors.draws import derive_seed
from robench.tensors.isolation import isolated

T = TypeVar("T")

_COPIED_TO_CELLS = (
    "violation",
    "forward_passes",
    "backward_passes",
    "blind_passes",
    "attack_seconds",
    "invocation",
)


class _BatchTooLargeError(Exception):
    """Memory ran out on more than one sample."""


class Runner:
    """Computes and stores the results that a task still lacks. Failed cells are in `stopped`."""

    def __init__(self, failures: Failures, batching: Batching) -> None:
        self.failures, self._batching = failures, batching
        self.stopped: set[PlannedCell] = set()

    def do(self, task: Task, store: Store) -> None:
        job, ids = task.job, task.ids
        while ids and not self.stopped.issuperset(job.cells):
            batch = ids[: self._batching.size(job, ids)]
            with suppress(_BatchTooLargeError):
                self._do_batch(job, batch, store)
                ids = ids[len(batch) :]
                continue
            # Only now is the traceback gone, and the tensors that its frames held.
            self._batching.halve(job, len(batch), self.failures)

    def stop(self, error: BaseException, culprit: str, cells: Sequence[PlannedCell]) -> None:
        self.stopped.update(cells)
        self.failures.record(error, culprit, [cell.record for cell in cells])

    def _do_batch(self, job: Job, ids: Sequence[str], store: Store) -> None:
        cells = [cell for cell in job.cells if cell not in self.stopped]
        if fresh := store.missing(job.key, ids):
            try:
                with self.failures.running(_attack_of(job)):
                    attacked = job.referee.attack(
                        job.attack, job.attacked_model, job.threat, fresh, trace=job.trace
                    )
                provenance.record(job.observations, store)
            except (Exception, SystemExit) as error:
                _raise_if_out_of_memory(error, fresh)
                self.stop(error, f"attack {cells[0].record.attack}", cells)
                return
            store.write(job.key, fresh, attacked | {"invocation": [job.invocation] * len(fresh)})
            if broken := next(filter(None, attacked["violation"]), ""):
                text = f"{job.name} breaks the threat {job.threat} ({broken})"
                self.failures.log_once(logging.WARNING, text, job.key)
        for cell in cells:
            unjudged = {*fresh, *store.missing(cell.record.key, ids)}
            if wanted := [name for name in ids if name in unjudged]:
                self._judge(job, cell, wanted, store)

    def _call_pipeline(
        self, cell: PlannedCell, ids: Sequence[str], clouds: str, call: Callable[[], T]
    ) -> T | None:
        """The result of a call of the cell's pipeline on these `clouds`; None if it fails."""
        pipeline = f"{cell.record.victim} behind {cell.record.defense}"
        try:
            with self.failures.running(f"{pipeline}, on {clouds}"):
                return call()
        except (Exception, SystemExit) as error:
            _raise_if_out_of_memory(error, ids)
            self.stop(error, pipeline, [cell])
            return None

    def _judge(self, job: Job, cell: PlannedCell, ids: Sequence[str], store: Store) -> None:
        referee, record = job.referee, cell.record
        attacked = f"the clouds of {_attack_of(job)}"
        if unjudged := store.missing(cell.clean_key, ids):
            originals = Clouds.of(referee.clean(unjudged))
            vote = partial(referee.votes, cell.pipeline, originals, unjudged, record.draws)
            if (votes := self._call_pipeline(cell, unjudged, "clean clouds", vote)) is None:
                return
            self._store(cell, store, cell.clean_key, unjudged, {"votes": votes})
        if cell in self.stopped:
            return
        stored, clean_votes = store.read(job.key, ids), store.read(cell.clean_key, ids)["votes"]
        clouds = Clouds(
            *(torch.from_numpy(stored[n]).to(referee.device) for n in ("points", "mask"))
        )
        judge = partial(_judgement, job, cell, ids, clouds, clean_votes)
        if (judgement := self._call_pipeline(cell, ids, attacked, judge)) is None:
            return
        columns: Columns = {
            **{name: stored[name] for name in _COPIED_TO_CELLS},
            "label": referee.labels(cell.pipeline.victim, ids),
            "clean_votes": clean_votes,
            **judgement,
        }
        if job.threat.targeted:
            columns["target"] = referee.targets(cell.pipeline.victim, ids)
        verdicts = Verdicts.stored(columns)
        for metric in job.metrics:
            try:
                with self.failures.running(f"metric {metric.label}, on {attacked}"):
                    values = _measure(metric, job, ids, clouds, verdicts)
            except (Exception, SystemExit) as error:
                _raise_if_out_of_memory(error, ids)
                self.failures.record(error, f"metric {metric.label}", [record])
                values = np.full(len(ids), np.nan)
            columns[f"metric.{metric.label}"] = values
        self._store(cell, store, record.key, ids, columns, complete=not record.error)

    def _store(
        self,
        cell: PlannedCell,
        store: Store,
        key: str,
        ids: Sequence[str],
        columns: Columns,
        complete: bool = True,
    ) -> None:
        """Store a cell's block, unless a file that it was made from has changed."""
        try:
            provenance.record(cell.observations, store)
        except RobenchError as error:
            self.stop(error, f"{cell.record.victim} behind {cell.record.defense}", [cell])
        else:
            store.write(key, ids, columns, complete=complete)


def _attack_of(job: Job) -> str:
    return f"attack {job.name} under {job.threat}"


def _raise_if_out_of_memory(error: BaseException, ids: Sequence[str]) -> None:
    if len(ids) > 1 and is_out_of_memory(error):
        raise _BatchTooLargeError from None


def _judgement(
    job: Job, cell: PlannedCell, ids: Sequence[str], clouds: Clouds, clean_votes: NDArray[np.int64]
) -> Columns:
    """A cloud that the attack left as it was keeps its clean votes."""
    referee, started = job.referee, time.perf_counter()
    pairs = zip(clouds.unbind(), referee.clean(ids), strict=True)
    changed = [row for row, pair in enumerate(pairs) if not torch.equal(*pair)]
    votes, changed_ids = clean_votes.copy(), [ids[row] for row in changed]
    votes[changed] = referee.votes(cell.pipeline, clouds[changed], changed_ids, cell.record.draws)
    return {
        "attacked_votes": votes,
        "judge_seconds": np.full(len(ids), (time.perf_counter() - started) / len(ids)),
        **referee.certificates(cell.pipeline, job.threat, ids),
    }


def _measure(
    metric: Configured, job: Job, ids: Sequence[str], clouds: Clouds, verdicts: Verdicts
) -> NDArray[np.float64]:
    referee = job.referee
    with isolated(derive_seed(referee.seed, *ids, "metric"), referee.device, gradients=False):
        result = metric(referee.clean(ids), clouds.clone(), copy.deepcopy(verdicts))
    values = torch.as_tensor(result).detach().cpu().double().numpy()
    if values.shape != (len(ids),):
        raise RobenchError(f"it returned shape {list(values.shape)}, not one value for each sample")
    if metric.about.summary == "rate" and not np.isin(values[~np.isnan(values)], (0, 1)).all():
        raise RobenchError("a rate's values must be 0, 1 or NaN")
    return values
