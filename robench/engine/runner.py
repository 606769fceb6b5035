"""Working through a plan, one block of samples at a time."""

import copy
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import torch
from numpy.typing import NDArray

from robench.clouds import Clouds
from robench.components.component import Configured
from robench.draws import derive_seed
from robench.engine.failures import Failures
from robench.engine.isolation import isolated
from robench.engine.plan import Job, Judging
from robench.errors import RobenchError
from robench.store.blocks import Blocks, Columns
from robench.verdicts import Verdicts

logger = logging.getLogger("robench")

_COPIED_TO_CELLS = (
    "violation",
    "forward_passes",
    "backward_passes",
    "blind_passes",
    "attack_seconds",
)


@dataclass(frozen=True)
class Task:
    """One job, on one block of samples."""

    job: Job
    ids: Sequence[str]


class Runner:
    """Does what the store lacks, and stores it."""

    def __init__(self, blocks: Blocks, failures: Failures) -> None:
        self._blocks, self._failures = blocks, failures
        self._stopped: set[int] = set()
        self._warned: set[str] = set()

    def tasks(self, jobs: Sequence[Job], block_size: int) -> list[Task]:
        """The unfinished blocks, cut by position so that a resumed run cuts them alike.

        Every job's first block comes first: failures show early, and the time left is soon known.
        """
        by_job = [
            [
                Task(job, ids)
                for start in range(0, len(job.ids), block_size)
                if self._is_unfinished(job, ids := job.ids[start : start + block_size])
            ]
            for job in jobs
        ]
        return [task for tasks in zip_longest(*by_job) for task in tasks if task]

    def _is_unfinished(self, job: Job, ids: Sequence[str]) -> bool:
        keys = [job.referee.dataset.fingerprint, job.key, *(cell.record.key for cell in job.cells)]
        return any(self._blocks.missing(key, ids) for key in keys)

    def do(self, task: Task) -> None:
        job = task.job
        cells = [cell for cell in job.cells if id(cell) not in self._stopped]
        if not cells:
            return
        self._store_clean_clouds(job, task.ids)
        if fresh := self._blocks.missing(job.key, task.ids):
            try:
                attacked = job.referee.attack(
                    job.attack, job.opponent, job.threat, fresh, trace=job.trace
                )
            except (Exception, SystemExit) as error:
                self._stop(error, f"attack {cells[0].record.attack}", cells)
                return
            self._blocks.write(job.key, fresh, attacked)
            broken = [text for text in attacked["violation"] if text]
            if broken and job.key not in self._warned:
                self._warned.add(job.key)
                logger.warning("%s breaks the threat %s (%s)", job.name, job.threat, broken[0])
        for cell in cells:
            unjudged = {*fresh, *self._blocks.missing(cell.record.key, task.ids)}
            if ids := [name for name in task.ids if name in unjudged]:
                self._judge(job, cell, ids)

    def _stop(self, error: BaseException, culprit: str, cells: Sequence[Judging]) -> None:
        self._stopped.update(map(id, cells))
        self._failures.record(error, culprit, [cell.record for cell in cells])

    def _store_clean_clouds(self, job: Job, ids: Sequence[str]) -> None:
        data = job.referee.dataset
        if missing := self._blocks.missing(data.fingerprint, ids):
            rows = data.select(ids=missing)
            columns = {"points": data.points[rows], "label": data.labels[rows]}
            self._blocks.write(data.fingerprint, missing, columns)

    def _judge(self, job: Job, cell: Judging, ids: Sequence[str]) -> None:
        referee, record = job.referee, cell.record
        stored = self._blocks.read(job.key, ids)
        clouds = Clouds(
            *(torch.from_numpy(stored[n]).to(referee.device) for n in ("points", "mask"))
        )
        clean = referee.clean(ids)
        unjudged = self._blocks.missing(cell.clean_key, ids)
        try:
            if unjudged:
                originals = Clouds.of(referee.clean(unjudged))
                new_votes = referee.votes(cell.pipeline, originals, unjudged, record.draws)
            started = time.perf_counter()
            pairs = zip(clouds.unbind(), clean, strict=True)
            changed = [row for row, pair in enumerate(pairs) if not torch.equal(*pair)]
            changed_ids = [ids[row] for row in changed]
            changed_votes = referee.votes(cell.pipeline, clouds[changed], changed_ids, record.draws)
            seconds = time.perf_counter() - started
            certificates = referee.certificates(cell.pipeline, job.threat, ids)
        except (Exception, SystemExit) as error:
            self._stop(error, f"{record.victim} behind {record.defense}", [cell])
            return
        if unjudged:
            self._blocks.write(cell.clean_key, unjudged, {"votes": new_votes})
        clean_votes = self._blocks.read(cell.clean_key, ids)["votes"]
        attacked_votes = clean_votes.copy()
        attacked_votes[changed] = changed_votes
        columns: Columns = {
            **{name: stored[name] for name in _COPIED_TO_CELLS},
            "label": referee.labels(cell.pipeline.victim, ids),
            "clean_votes": clean_votes,
            "attacked_votes": attacked_votes,
            "judge_seconds": np.full(len(ids), seconds / len(ids)),
            **certificates,
        }
        if job.threat.targeted:
            columns["target"] = referee.targets(cell.pipeline.victim, ids)
        verdicts = Verdicts.stored(columns)
        for metric in job.metrics:
            columns[f"metric.{metric.label}"] = np.full(len(ids), np.nan)
            with self._failures.contained(f"metric {metric.label}", [record]):
                columns[f"metric.{metric.label}"] = _measure(metric, job, ids, clouds, verdicts)
        self._blocks.write(record.key, ids, columns, complete=not record.error)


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
