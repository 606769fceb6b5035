"""Getting tasks done, in this process or by workers. Only this process writes to the store."""

import logging
import pickle
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait

from robench.base.errors import RobenchError
from robench.base.progress import Tracker
from robench.base.tracebacks import one_line
from robench.engine.plan import Job
from robench.engine.runner import Runner
from robench.engine.tasks import Task
from robench.store.blocks import Blocks
from robench.workers.orders import Order, Outcome
from robench.workers.team import MOST_LOSSES, Death, Team, Work

_SECONDS_BETWEEN_LOOKS = 0.5


class WorkerError(RobenchError):
    """A worker cannot do what it was given."""


class Dispatcher:
    """Holds the tasks that are left, as positions in `tasks`."""

    def __init__(
        self,
        jobs: Sequence[Job],
        tasks: Sequence[Task],
        blocks: Blocks,
        runner: Runner,
        tracker: Tracker,
    ) -> None:
        self._tasks, self._blocks, self._runner, self._tracker = tasks, blocks, runner, tracker
        self._numbers = {job: number for number, job in enumerate(jobs)}
        self._losses: Counter[int] = Counter()
        self.waiting = deque(range(len(tasks)))

    def work_here(self, until: Callable[[], object] = bool) -> None:
        while self.waiting and not until():
            self._runner.do(self._start(position := self.waiting.popleft()), self._blocks)
            self._tracker.finish(position)

    def hand_to(self, team: Team, *, recheck: bool) -> None:
        """Have the team do the rest. After a `WorkerError`, what it had not done is waiting again.

        With `recheck`, a component's failure counts only if it fails in this process too.
        """
        busy: dict[str, tuple[int, Future[bytes | Death]]] = {}
        try:
            while self.waiting or busy:
                members = team.members()
                for member, (position, future) in list(busy.items()):
                    if future.done() and not team.is_lost(future):
                        answer = self._answer(member, position, future)
                        if isinstance(answer, Death):
                            self._retry(team, member, position, answer)
                            members = team.members()
                        else:
                            self._receive(member, position, pickle.loads(answer), recheck)
                            self._tracker.finish(position, at_once=len(members))
                    elif future.done() or member not in members:
                        future.cancel()
                        self._lose(member, position)
                    else:
                        continue
                    del busy[member]
                for member in (each for each in members if each not in busy):
                    if (chosen := self._next(at for at, _ in busy.values())) is None:
                        break
                    busy[member] = chosen, self._submit(team, member, chosen)
                wait([each for _, each in busy.values()], _SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED)
        finally:
            self.waiting.extendleft(position for position, _ in busy.values())

    def _start(self, position: int) -> Task:
        self._tracker.start(position)
        task = self._tasks[position]
        data = task.job.referee.dataset
        if missing := self._blocks.missing(data.fingerprint, task.ids):
            rows = data.select(ids=missing)
            columns = {"points": data.points[rows], "label": data.labels[rows]}
            self._blocks.write(data.fingerprint, missing, columns)
        return task

    def _next(self, busy: Iterable[int]) -> int | None:
        """Best a task on other samples than those under way, whose clean votes it would repeat."""
        under_way = [self._tasks[position] for position in busy]
        samples = {name for task in under_way for name in task.ids}
        clouds = {(task.job.key, name) for task in under_way for name in task.ids}

        def free() -> Iterator[int]:
            """Two jobs can have the same clouds, and must judge the one set that is stored."""
            for position in self.waiting:
                task = self._tasks[position]
                if clouds.isdisjoint((task.job.key, name) for name in task.ids):
                    yield position

        apart = (at for at in self.waiting if samples.isdisjoint(self._tasks[at].ids))
        return next(apart, next(free(), None))

    def _submit(self, team: Team, member: str, position: int) -> Future[bytes | Death]:
        task = self._start(position)
        stopped = self._runner.stopped
        cells = [at for at, cell in enumerate(task.job.cells) if cell not in stopped]
        order = pickle.dumps(Order.of(task, self._numbers[task.job], cells, self._blocks))
        try:
            future = team.submit(member, Work(order, dict(self._runner.failures.crashes)))
        except Exception as error:
            raise WorkerError(f"{member} cannot be given work: {one_line(error)}") from None
        self.waiting.remove(position)
        return future

    def _answer(self, member: str, position: int, future: Future[bytes | Death]) -> bytes | Death:
        if error := future.exception():
            job = self._tasks[position].job
            raise WorkerError(f"{member} failed on {job.name}: {one_line(error)}")
        return future.result()

    def _receive(self, member: str, position: int, outcome: Outcome, recheck: bool) -> None:
        task = self._tasks[position]
        for key, ids, columns, complete in outcome.written:
            self._blocks.write(key, ids, columns, complete=complete)
        cells = task.job.cells
        if recheck and (new := [at for at in outcome.errors if not cells[at].record.error]):
            self._runner.do(task, self._blocks)
            if sound := [at for at in new if not cells[at].record.error]:
                raise WorkerError(f"only in {member}, {outcome.errors[sound[0]]}")
            return
        for topic, (level, text) in outcome.told.items():
            self._runner.failures.log_once(level, text, topic)
        for at, message in outcome.errors.items():
            cells[at].record.error = message
        self._runner.stopped.update(cells[at] for at in outcome.stopped)

    def _retry(self, team: Team, member: str, position: int, death: Death) -> None:
        """The block is done again. A component that crashed then fails as if it had raised."""
        self._losses[position] += 1
        if not team.retries(member, death, self._losses[position]):
            if not death.exit.skippable:
                raise WorkerError(f"{member} failed on {self._tasks[position].job.name}: {death}")
            self._runner.failures.crashes[death.exit.activity] = death.cause
            del self._losses[position]
        self.waiting.appendleft(position)

    def _lose(self, member: str, position: int) -> None:
        job, failures = self._tasks[position].job, self._runner.failures
        self._losses[position] += 1
        if self._losses[position] < MOST_LOSSES:
            failures.log_once(
                logging.WARNING, f"worker {member} is gone; another takes over its block"
            )
            self.waiting.appendleft(position)
        else:
            error = RobenchError(f"{MOST_LOSSES} workers were lost on one block")
            self._runner.stop(error, job.name, job.cells)
            self._tracker.finish(position)
