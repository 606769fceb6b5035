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
    """Shows work, and robench's log messages between its lines."""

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
        """Yield the position of each (kind, name, size). Work of one kind has the same speed."""
        with self.tracking(work) as tracker:
            for position in range(len(work)):
                tracker.start(position)
                yield position
                tracker.finish(position)

    @contextmanager
    def tracking(self, work: Sequence[Work]) -> Iterator["Tracker"]:
        """For work that is done in any order, or several pieces at once."""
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
    """What is done of some work, and how long the rest will take."""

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
        """`at_once` is how many pieces are worked on at a time."""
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

    def seconds_left(self, usual: Callable[[Iterable[float]], float] = mean) -> float:
        """Each kind of work at its measured speed; `usual` estimates those not yet measured."""
        paces = {kind: seconds / size for kind, (size, seconds) in self._spent.items()}
        unseen = usual(paces.values()) if paces else 0.0
        return sum(size * paces.get(kind, unseen) for kind, size in self._left.items())


class _TimeLeft(bars.ProgressColumn):
    def render(self, task: bars.Task) -> str:
        due = task.fields["due"]
        return "" if due is None else f"{clock(due - time.monotonic())} left"


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(max(seconds, 0))))
