"""Running tasks in this process or in a pool. Only this process writes to the store."""

import logging
import pickle
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, wait

from robench.base.errors import RobenchError
from robench.base.progress import Tracker
from robench.base.tracebacks import one_line
from robench.engine.plan import Job
from robench.engine.runner import Runner
from robench.engine.tasks import Task
from robench.store.blocks import Blocks
from robench.workers.pool import MAX_ATTEMPTS, Pool, TaskFuture, WorkerDied
from robench.workers.worker import TaskRequest, TaskResult

_POLL_SECONDS = 0.5


class WorkerError(RobenchError):
    """A worker cannot do tasks at all, whatever their components do."""


class Dispatcher:
    """Runs a list of tasks. `waiting` holds the indices of those that have not been started."""

    def __init__(
        self,
        jobs: Sequence[Job],
        tasks: Sequence[Task],
        blocks: Blocks,
        runner: Runner,
        tracker: Tracker,
    ) -> None:
        self._tasks, self._blocks, self._runner, self._tracker = tasks, blocks, runner, tracker
        self._job_indices = {job: index for index, job in enumerate(jobs)}
        self._attempts: Counter[int] = Counter()
        self.waiting = deque(range(len(tasks)))

    def run_here(self, until: Callable[[], object] = lambda: False) -> None:
        while self.waiting and not until():
            index = self.waiting.popleft()
            self._runner.do(self._start(index), self._blocks)
            self._tracker.finish(index)

    def run_in(self, pool: Pool, *, confirm_errors: bool) -> None:
        """Run the waiting tasks in a pool. After a `WorkerError`, unfinished tasks wait again.

        With `confirm_errors`, a component's error counts only if it is raised in this process too.
        """
        busy: dict[str, tuple[int, TaskFuture]] = {}
        try:
            while self.waiting or busy:
                workers = pool.workers()
                for worker, (index, future) in list(busy.items()):
                    if not future.done() and worker in workers:
                        continue
                    if not future.done() or pool.is_lost(future):
                        future.cancel()
                        self._on_worker_left(worker, index)
                    elif isinstance(answer := self._answer(worker, index, future), WorkerDied):
                        self._on_worker_died(pool, worker, index, answer)
                        workers = pool.workers()
                    else:
                        self._store_result(worker, index, pickle.loads(answer), confirm_errors)
                        self._tracker.finish(index, at_once=len(workers))
                    del busy[worker]
                for worker in (each for each in workers if each not in busy):
                    if (chosen := self._choose_task(at for at, _ in busy.values())) is None:
                        break
                    busy[worker] = chosen, self._submit(pool, worker, chosen)
                wait([future for _, future in busy.values()], _POLL_SECONDS, FIRST_COMPLETED)
        finally:
            self.waiting.extendleft(index for index, _ in busy.values())

    def _start(self, index: int) -> Task:
        """Start the task's timer, and store its clean clouds."""
        self._tracker.start(index)
        task = self._tasks[index]
        data = task.job.referee.dataset
        if missing := self._blocks.missing(data.fingerprint, task.ids):
            rows = data.select(ids=missing)
            columns = {"points": data.points[rows], "label": data.labels[rows]}
            self._blocks.write(data.fingerprint, missing, columns)
        return task

    def _choose_task(self, running: Iterable[int]) -> int | None:
        """A waiting task that can run beside the running ones, if there is one."""
        tasks = [self._tasks[index] for index in running]
        # Two tasks on the same samples would both classify the clean clouds, which wastes time.
        samples = {name for task in tasks for name in task.ids}
        for index in self.waiting:
            if samples.isdisjoint(self._tasks[index].ids):
                return index
        # Two jobs with one key share their attacked clouds, which must be made only once.
        clouds = {(task.job.key, name) for task in tasks for name in task.ids}
        for index in self.waiting:
            task = self._tasks[index]
            if clouds.isdisjoint((task.job.key, name) for name in task.ids):
                return index
        return None

    def _submit(self, pool: Pool, worker: str, index: int) -> TaskFuture:
        task = self._start(index)
        request = TaskRequest.of(task, self._job_indices[task.job], self._runner, self._blocks)
        try:
            future = pool.submit(worker, pickle.dumps(request))
        except Exception as error:
            raise WorkerError(f"{worker} cannot be given work: {one_line(error)}") from None
        self.waiting.remove(index)
        self._attempts[index] += 1
        return future

    def _answer(self, worker: str, index: int, future: TaskFuture) -> bytes | WorkerDied:
        if error := future.exception():
            job = self._tasks[index].job
            raise WorkerError(f"{worker} failed on {job.name}: {one_line(error)}")
        return future.result()

    def _store_result(
        self, worker: str, index: int, result: TaskResult, confirm_errors: bool
    ) -> None:
        task = self._tasks[index]
        for key, ids, columns, complete in result.written:
            self._blocks.write(key, ids, columns, complete=complete)
        cells = task.job.cells
        newly_failed = [at for at in result.errors if not cells[at].record.error]
        if confirm_errors and newly_failed:
            self._runner.do(task, self._blocks)
            if unconfirmed := [at for at in newly_failed if not cells[at].record.error]:
                raise WorkerError(f"only in {worker}, {result.errors[unconfirmed[0]]}")
            return
        for topic, (level, text) in result.messages.items():
            self._runner.failures.log_once(level, text, topic)
        for at, message in result.errors.items():
            cells[at].record.error = message
        self._runner.stopped.update(cells[at] for at in result.stopped)

    def _on_worker_died(self, pool: Pool, worker: str, index: int, died: WorkerDied) -> None:
        """The task is run again. A call that crashed then raises an ordinary error in its place."""
        if not pool.should_retry(worker, died, self._attempts[index]):
            if not died.exit.skippable:
                raise WorkerError(f"{worker} failed on {self._tasks[index].job.name}: {died}")
            self._runner.failures.crashes[died.exit.activity] = died.cause
            del self._attempts[index]
        self.waiting.appendleft(index)

    def _on_worker_left(self, worker: str, index: int) -> None:
        job, failures = self._tasks[index].job, self._runner.failures
        if self._attempts[index] < MAX_ATTEMPTS:
            failures.log_once(
                logging.WARNING, f"worker {worker} is gone; another takes over its block"
            )
            self.waiting.appendleft(index)
        else:
            error = RobenchError(f"{MAX_ATTEMPTS} workers were lost on one block")
            self._runner.stop(error, job.name, job.cells)
            self._tracker.finish(index)
