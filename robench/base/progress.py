"""Progress on standard error: a live bar on a terminal, plain lines otherwise."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from statistics import mean

from rich import progress as bars
from rich.console import Console
from rich.table import Column

from robench.base.escaping import printable

Work = tuple[Hashable, str, int]

_SECONDS_BETWEEN_LINES = 3

logger = logging.getLogger("robench")


class Progress(logging.Handler):
    """Shows the progress of a list of tasks, and prints robench's log messages above it."""

    def __init__(self, shown: bool = True) -> None:
        super().__init__()
        self._shown = shown
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)

    def __enter__(self) -> "Progress":
        logger.addHandler(self)
        return self

    def __exit__(self, *_: object) -> None:
        logger.removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        self._print(record.getMessage(), "red" if record.levelno >= logging.ERROR else "yellow")

    def say(self, text: str) -> None:
        if self._shown:
            self._print(text, "dim")

    def _print(self, text: str, style: str) -> None:
        for line in text.splitlines():
            self._console.print(printable(line), style=style, soft_wrap=True)

    def track(self, work: Sequence[Work]) -> Iterator[int]:
        """Yield the index of each task (kind, name, samples), and show progress as they finish."""
        with self.tracking(work) as tracker:
            for position in range(len(work)):
                tracker.start(position)
                yield position
                tracker.finish(position)

    @contextmanager
    def tracking(self, work: Sequence[Work]) -> Iterator["Tracker"]:
        """Yield a `Tracker`, for tasks that finish in any order or run in parallel."""
        live = self._shown and self._console.is_terminal
        bar = bars.Progress(
            bars.SpinnerColumn(),
            bars.TextColumn("{task.description}", markup=False, table_column=Column(max_width=30)),
            bars.BarColumn(bar_width=None),
            bars.TextColumn("{task.fields[count]}"),
            bars.TimeElapsedColumn(),
            _TimeLeft(),
            console=self._console,
            transient=True,
            disable=not live,
            refresh_per_second=4,
        )
        with bar if live else nullcontext():
            yield Tracker(work, bar, None if live else self.say)


class Tracker:
    """Times the tasks, and estimates the time left. Tasks of one kind are taken as equally fast."""

    def __init__(
        self, work: Sequence[Work], bar: bars.Progress, say: Callable[[str], None] | None
    ) -> None:
        self._work, self._bar, self._say = work, bar, say
        self._task = bar.add_task("", total=1, count="", due=None)
        self._began = self._next_line = time.monotonic()
        self._started: dict[int, float] = {}
        self._left: Counter[Hashable] = Counter()
        self._spent: dict[Hashable, tuple[int, float]] = {}
        self.finished = 0
        for kind, _, size in work:
            self._left[kind] += size

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def start(self, position: int) -> None:
        self._started[position] = time.monotonic()
        name, count = self._work[position][1], f"{self.finished + 1}/{len(self._work)}"
        self._bar.update(self._task, description=printable(name), count=count)

    def finish(self, position: int, at_once: int = 1) -> None:
        """Mark a task as finished. `at_once` is the number of tasks that run in parallel."""
        kind, name, size = self._work[position]
        now = time.monotonic()
        seconds = now - self._started.pop(position)
        earlier_size, earlier_seconds = self._spent.get(kind, (0, 0.0))
        self._spent[kind] = earlier_size + size, earlier_seconds + seconds
        self._left[kind] -= size
        self.finished += 1
        left = self.seconds_left() / at_once
        share = self.elapsed / (self.elapsed + left + 1e-9)
        self._bar.update(self._task, completed=share, due=now + left)
        if self._say and (now >= self._next_line or self.finished == len(self._work)):
            self._next_line = now + _SECONDS_BETWEEN_LINES
            count, took = f"{self.finished}/{len(self._work)}", f"{size} samples in {seconds:.1f} s"
            self._say(f"[{count}] {name}: {took}, about {clock(left)} left")

    def seconds_left(self, average: Callable[[Iterable[float]], float] = mean) -> float:
        """Estimate the time left. A kind not yet timed gets the `average` speed of the others."""
        seconds_per_sample = {kind: seconds / size for kind, (size, seconds) in self._spent.items()}
        default = average(seconds_per_sample.values()) if seconds_per_sample else 0.0
        return sum(
            size * seconds_per_sample.get(kind, default) for kind, size in self._left.items()
        )


class _TimeLeft(bars.ProgressColumn):
    def render(self, task: bars.Task) -> str:
        due = task.fields["due"]
        return "" if due is None else f"{clock(due - time.monotonic())} left"


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(max(seconds, 0))))
